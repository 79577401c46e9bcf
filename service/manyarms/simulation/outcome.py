"""What a strategy achieved over a number of runs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from manyarms.arrays import Floats, Indices
from manyarms.simulation.workloads import Traffic


class Outcome(NamedTuple):
    """Arrays have a row for each run and a column for each checkpoint."""

    visitors: Indices
    """The number served at each checkpoint."""
    regret: Floats
    """Expected reward lost so far, against always showing the best arm."""
    best_share: Floats
    """The probability given to the best arm in the checkpoint's last batch."""

    @classmethod
    def of(cls, traffic: Traffic, serve: Callable[[int, int], Sequence[Floats | float]]) -> Self:
        """`serve` plays a batch, and gives each run's loss and its best arm's share."""
        regret, checkpoints = np.zeros(1), []
        for start, end, is_checkpoint in traffic.batches():
            lost, best_share = serve(start, end)
            regret = regret + lost
            if is_checkpoint:
                checkpoints.append((end, regret, np.atleast_1d(best_share)))
        visitors, regrets, shares = map(np.array, zip(*checkpoints, strict=True))
        return cls(visitors, regrets.T, shares.T)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        visitors, regrets, shares = zip(*parts, strict=True)
        return cls(visitors[0], np.concatenate(regrets), np.concatenate(shares))

    @property
    def final_regret(self) -> Floats:
        return self.regret[:, -1]

    def figures(self) -> dict[str, float | None]:
        """The headline numbers at the end. One run has no standard error."""
        regret, share = self.final_regret, self.best_share[:, -1]
        return {
            "regret_mean": float(regret.mean()),
            "regret_se": _standard_error(regret),
            "regret_p99": float(np.percentile(regret, 99)),
            "best_arm_share": float(share.mean()),
            "best_arm_share_se": _standard_error(share),
        }


def _standard_error(values: Floats) -> float | None:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
