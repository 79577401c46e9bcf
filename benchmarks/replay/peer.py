"""The estimates beside those of the Open Bandit Pipeline, on the same logs.

obp pins old libraries, so it runs in a Python of its own: python -m benchmarks.replay.peer PYTHON
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.replay.worlds import ARMS, WORLDS
from manyarms.models.strategies.auto import Auto
from manyarms.simulation.replay.estimates import Estimator
from manyarms.simulation.replay.learning import replay

_WITH_OBP = """
import json, sys
import numpy as np
from obp.ope import SelfNormalizedInverseProbabilityWeighting

found = []
for path in sys.argv[1:]:
    given, estimator = dict(np.load(path)), SelfNormalizedInverseProbabilityWeighting()
    found.append(estimator.estimate_policy_value(**given))
print(json.dumps(found))
"""


def main(python: str) -> None:
    ours: dict[str, float] = {}
    with TemporaryDirectory() as folder:
        for world in WORLDS.values():
            log = world.sample(20_000, np.random.default_rng(0)).log
            estimator, by_auto = Estimator(log), np.empty((len(log), len(ARMS)))
            chances = replay(Auto(), log, 0, watch=by_auto.__setitem__).chances
            policies = [by_auto, np.full(len(ARMS), 1 / len(ARMS)), *np.eye(len(ARMS))]
            findings = [
                estimator.policy(chances),
                estimator.even_split(),
                *estimator.fixed_arms().values(),
            ]
            logged = {"action": log.arms.codes, "pscore": log.probabilities, "reward": log.rewards}
            for policy, finding in zip(policies, findings, strict=True):
                if finding.estimate is not None:
                    ours[path := str(Path(folder, f"{len(ours)}.npz"))] = finding.estimate
                    each_row = np.broadcast_to(policy, by_auto.shape)[..., None]
                    np.savez(path, action_dist=each_row, **logged)
        theirs = json.loads(subprocess.check_output([python, "-c", _WITH_OBP, *ours]))
    gap = np.abs(np.subtract(theirs, list(ours.values()))).max()
    print(f"{len(ours)} estimates differ from obp's by at most {gap:.1e}")


if __name__ == "__main__":
    main(sys.argv[1])
