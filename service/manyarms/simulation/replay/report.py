"""A replay's findings, as JSON or as a table for the terminal."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict

from manyarms.client.arguments import Better
from manyarms.models.stats.sequential import CONFIDENCE
from manyarms.simulation.replay.estimates import Estimator, Finding
from manyarms.simulation.replay.learning import Replayed
from manyarms.simulation.replay.log import Log
from manyarms.simulation.report import console, table_of_strategies

_MOST_ARMS_SHOWN = 10


def json_of(log: Log, runs: Mapping[str, Replayed], better: Better, seed: int) -> str:
    estimator = Estimator(log)
    figures = {
        "decisions": len(log),
        "logged": float(log.rewards.mean()),
        "better": better,
        "context": list(log.context),
        "features": list(log.features),
        "strategies": {
            name: {**asdict(estimator.policy(run.chances)), "learned_from": run.learned_from}
            for name, run in runs.items()
        },
        "even_split": estimator.even_split(),
        "arms": dict(sorted(estimator.fixed_arms().items())),
        "seed": seed,
    }
    return json.dumps(figures, indent=2, default=asdict)


def print_findings(log: Log, runs: Mapping[str, Replayed], better: Better) -> None:
    estimator, style = Estimator(log), ".2%" if log.is_binary else ",.4g"
    arms = estimator.fixed_arms()
    best = sorted(arms, key=lambda key: -_at_worst(arms[key].interval, better))[:_MOST_ARMS_SHOWN]
    rows = {name: estimator.policy(run.chances) for name, run in runs.items()}
    rows["an even split"] = estimator.even_split()
    rows |= {f"always {key!r}": arms[key] for key in best}
    title = f"{len(log):,} decisions, which earned {log.rewards.mean():{style}} each"
    headers = "Would earn", f"{CONFIDENCE:.0%} interval", "Against the log", "Learned from"
    table = table_of_strategies(title, *headers)
    for name, finding in rows.items():
        plays = f"{runs[name].learned_from:,}" if name in runs else ""
        table.add_row(name, *_cells(finding, style, better), plays)
    console.print(table)
    if len(arms) > len(best):
        console.print(f"--json has all {len(arms):,} arms.")
    for title, names in {"Context": log.context, "Features": log.features}.items():
        if names:
            console.print(f"{title}: {', '.join(names)}.")
    for name, finding in rows.items():
        if finding.message:
            console.print(f"Cannot tell for {name}. {finding.message}")


def _at_worst(interval: tuple[float, float] | None, better: Better) -> float:
    """The interval's worse end, with the sign that makes more better."""
    if interval is None:
        return -math.inf
    return interval[0] if better == "higher" else -interval[1]


def _cells(finding: Finding, style: str, better: Better) -> tuple[str, str, str]:
    if finding.interval is None or finding.gain_interval is None:
        return "cannot tell", "", ""
    (low, high), (least, most) = finding.interval, finding.gain_interval
    side = "higher" if least > 0 else "lower" if most < 0 else None
    verdict = "unclear" if side is None else "better" if side == better else "worse"
    return f"{finding.estimate:{style}}", f"{low:{style}} to {high:{style}}", verdict
