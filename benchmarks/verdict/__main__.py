"""How often the verdict and the intervals are wrong, how soon a winner comes, and at what cost.

python -m benchmarks.verdict false-winners --world doubling --strategy thompson
"""

import timeit
from collections.abc import Callable
from typing import Annotated

import numpy as np
import typer

from benchmarks.verdict.worlds import WORLDS, Runs, World
from manyarms.stats import Contest, Estimate, Lift
from manyarms.strategies import STRATEGIES

RANDOMISED = ["split", "race", "auto", "thompson"]
RATE = 0.03
INTERVAL_LOOKS = 5

Names = Annotated[list[str] | None, typer.Option(help="Repeat for several; all by default.")]
Handicap = Annotated[bool, typer.Option(help="Whether the verdict is told the rewards' delays.")]

app = typer.Typer(help=__doc__, add_completion=False)


def print_table(
    worlds: list[str] | None, strategies: list[str] | None, cell: Callable[[World, str, int], str]
) -> None:
    """A cell's seed depends on its place in the full table, so that a slice gives the same."""
    columns = strategies or RANDOMISED
    print("| World |", " | ".join(columns), "|")
    for name in worlds or WORLDS:
        row = list(WORLDS).index(name) * len(STRATEGIES)
        cells = [cell(WORLDS[name], each, row + sorted(STRATEGIES).index(each)) for each in columns]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


@app.command()
def false_winners(
    world: Names = None,
    strategy: Names = None,
    arms: int = 2,
    runs: int = 1000,
    visitors: int = 100_000,
    batches: int = 50,
    handicap: Handicap = True,
) -> None:
    """The share of runs with equal arms that name a winner after any batch."""

    def cell(world: World, strategy: str, seed: int) -> str:
        rates = [RATE] * (arms + (world.last_arm_joins > 0))
        played = Runs(
            world, STRATEGIES[strategy](), rates,
            runs=runs, visitors=visitors, batches=batches, seed=seed, handicap=handicap,
        )  # fmt: skip
        for contending in played:
            # Without a beaten arm there is no winner, and asking takes time.
            for run in (played.watched & played.summary.beaten.any(axis=1)).nonzero()[0]:
                played.watched[run] = played.contests[run].verdict(contending).state != "winner"
        return f"{1 - played.watched.mean():.1%}"

    print_table(world, strategy, cell)


def holds(found: Lift | Estimate | None, truth: float) -> float:
    """1 if the interval holds the truth up to rounding, 0 if not, and NaN without an interval."""
    if found is None or found.interval is None:
        return np.nan
    low, high = found.interval
    return float(low - 1e-6 <= truth <= high + 1e-6)


@app.command()
def coverage(
    world: Names = None,
    strategy: Names = None,
    lift: Annotated[list[float] | None, typer.Option(help="Of each arm but the control.")] = None,
    runs: int = 400,
    visitors: int = 100_000,
    batches: int = 25,
) -> None:
    """The share of intervals that hold the truth: lifts / over an even split / over the control.

    A lift's interval must hold at each of five looks; earnings are read at the end.
    In brackets is the share of all these that had an interval to check.
    """
    truths = [0.0, *(lift or [0.15, -0.2])]

    def cell(world: World, strategy: str, seed: int) -> str:
        played = Runs(
            world, STRATEGIES[strategy](), [RATE * (1 + each) for each in truths],
            runs=runs, visitors=visitors, batches=batches, seed=seed,
        )  # fmt: skip
        lifts = np.full((runs, len(truths)), np.nan)
        for batch, contending in enumerate(played, 1):
            if batch % (batches // INTERVAL_LOOKS) == 0:
                for held, contest in zip(lifts, played.contests, strict=True):
                    for arm, found in enumerate(contest.lifts(contending)):
                        held[arm] = np.fmin(held[arm], holds(found, truths[arm]))
        earnings = [contest.earnings() for contest in played.contests]
        even = list(map(holds, (e.over_even_split for e in earnings), played.earnings[:, 0]))
        control = list(map(holds, (e.over_control for e in earnings), played.earnings[:, 1]))
        kinds = [lifts[:, 1:].ravel(), np.array(even), np.array(control)]
        shares = " / ".join(f"{100 * np.nanmean(kind):.1f}" for kind in kinds)
        return f"{shares} ({np.isfinite(np.concatenate(kinds)).mean():.0%})"

    print_table(world, strategy, cell)


@app.command()
def speed(
    lift: float = 0.1,
    world: str = "flat",
    strategy: str = "race",
    runs: int = 1000,
    visitors: int = 50_000,
    batches: int = 200,
    handicap: Handicap = True,
) -> None:
    """The median number of visitors until a verdict, for a 10% rate against a lifted one."""
    played = Runs(
        WORLDS[world], STRATEGIES[strategy](), [0.1, 0.1 * (1 + lift)],
        runs=runs, visitors=visitors, batches=batches, seed=0, handicap=handicap,
    )  # fmt: skip
    good_enough, winner = np.full((2, runs), np.inf)
    wrong = 0
    for batch, contending in enumerate(played, 1):
        for run in played.watched.nonzero()[0]:
            verdict = played.contests[run].verdict(contending)
            if verdict.state != "collecting":
                good_enough[run] = min(good_enough[run], batch * played.batch_size)
            if verdict.state == "winner":
                winner[run], played.watched[run] = batch * played.batch_size, False
                wrong += verdict.arm == 0
    print(f"good enough by {np.median(good_enough):,.0f}, a winner by {np.median(winner):,.0f}")
    print(f"{np.isfinite(winner).mean():.1%} of runs had a winner, and {wrong} the wrong one")


@app.command()
def cost(arms: int = 10, batch: int = 30) -> None:
    """Microseconds for each call, the best of five rounds, on equal arms."""
    random = np.random.default_rng(0)
    contest, contending = Contest(arms, binary=True), np.ones(arms, np.bool_)
    vectors = np.full((batch, arms), 1 / arms, np.float32)
    shown, old, new = random.integers(arms, size=batch), np.zeros(batch), np.ones(batch)
    for _ in range(100):
        contest.credit(random.integers(arms, size=batch), vectors, old, new)
    calls: dict[str, Callable[[], object]] = {
        "judge": lambda: contest.judge(contending),
        "verdict": lambda: contest.verdict(contending),
        "lifts": lambda: contest.lifts(contending),
        "earnings": contest.earnings,
        "to_bytes": contest.to_bytes,
        "credit": lambda: contest.credit(shown, vectors, old, new),
        "time": lambda: contest.time(shown, vectors, new, new),
    }
    for name, call in calls.items():
        print(f"{name}: {min(timeit.repeat(call, number=50, repeat=5)) / 50 * 1e6:.0f} µs")
    print(f"stored: {len(contest.to_bytes()):,} bytes")


if __name__ == "__main__":
    app()
