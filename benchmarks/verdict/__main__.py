"""How often the verdict is wrong, and how soon it comes.

python -m benchmarks.verdict speed
"""

from copy import deepcopy
from itertools import product
from pathlib import Path

import numpy as np
import typer

from benchmarks.verdict import guardrails, past, planned, planning, ratios, worlds
from benchmarks.verdict.planned import World
from benchmarks.verdict.worlds import delays
from manyarms.models.stats.planning import visitors_needed

SEED = 2027

app = typer.Typer(help=__doc__, add_completion=False)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def percent(flags) -> str:
    return f"{np.mean(flags):.1%}"


@app.command()
def speed(runs: int = 1000, seed: int = SEED) -> None:
    """Median visitors until a leader shows: ours, GrowthBook's, and their ratio."""
    random = np.random.default_rng(seed)
    for rate, lift, visitors in [
        (0.1, 0.5, 4000),
        (0.1, 0.1, 60_000),
        (0.03, 0.1, 240_000),
        (0.03, 0.02, 6_000_000),
        (0.19, -0.043, 120_000),
        (0.45, 0.03, 80_000),
        (0.8, 0.02, 32_000),
        (0.95, 0.01, 28_000),
    ]:
        ours, theirs = worlds.visitors_to_leader(rate, lift, visitors, runs, random)
        row(f"{rate:.0%}, {lift:+.1%}", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}")


@app.command()
def plan(runs: int = 2000, seed: int = SEED) -> None:
    """The plan's visitors for half of the tests and for four in five, each beside simulation."""
    random = np.random.default_rng(seed)
    for rate, lift, arms in [
        (0.002, 0.5, 2),
        (0.03, 0.1, 2),
        (0.03, 0.02, 2),
        (0.1, 1, 2),
        (0.9, 0.02, 2),
        (0.05, 0.2, 5),
    ]:
        simulated = planning.visitors_to_leader(rate, lift, arms, runs, random)
        pairs = zip(visitors_needed(rate, lift, arms), simulated, strict=True)
        row(
            f"{rate:.1%}, {lift:+.0%}, {arms} arms",
            *(f"{a:,} ({a / b - 1:+.0%})" for a, b in pairs),
        )


@app.command("planned")
def planned_end(runs: int = 10_000, seed: int = SEED) -> None:
    """Power, visitors planned and used, false winners, and the advice that a gain is unlikely."""
    random = np.random.default_rng(seed)
    for name, world in {
        "Two arms": World(),
        "Five arms": World((1,) * 5),
        "Orders": World(orders=True),
        "Five arms, orders": World((1,) * 5, orders=True),
        "90 to 10": World((9, 1)),
        "90 to 10, and even from a quarter on": World((1, 1), (9, 1), 0.25),
        "99 to 1, and even for the last fifth": World((1, 1), (99, 1), 0.8),
        "An arm added for the last fifth": World((1, 1), (1, 0), 0.8),
        "Late rewards": World(wait=10),
    }.items():
        count = runs // (len(world.weights) - 1)
        power, plan, used, discouraged = planned.with_a_gain(world, count, random)
        *wrong, told = planned.among_equals(world, 4, count, random)
        advice = f"{told:.0%} / {discouraged:.0%}"
        row(name, f"{plan:.2f}", percent(power), f"{used:.2f}", *map(percent, wrong), advice)


@app.command()
def rare(runs: int = 4000, seed: int = SEED) -> None:
    """Runs in which a, and b, ever wins: with real rewards, and with binary ones and values."""
    random = np.random.default_rng(seed)
    for rate, size in (0.012, 100), (0.01, 100), (0.005, 200), (0.002, 500), (0.001, 1000):
        wins = (
            planned.rare_rewards([0.1, rate], [10, size], runs, random, as_values=as_values)
            for as_values in (False, True)
        )
        row(f"{size} at {rate:.1%}", *(" / ".join(map(percent, each)) for each in wins))


@app.command()
def late(runs: int = 1000, seed: int = SEED) -> None:
    """False winners under `split`, under `race` and by GrowthBook, with delays and weekends."""
    random = np.random.default_rng(seed)

    def measure(rates, arrivals, visitors):
        return [
            worlds.four_weeks(rates, arrivals, visitors, runs, random, race=race)
            for race in (False, True)
        ]

    for name, other in [
        ("Equal delays", delays(12)),
        ("12 h against 9 h", delays(9)),
        ("12 h against 6 h", delays(6)),
        ("A late wave", delays(12, 0.2)),
    ]:
        for visitors in 10**6, 10**7:
            both = measure(lambda day: [0.03, 0.03], [delays(12), other], visitors)
            wrong = [percent(np.isfinite(won).any(axis=1)) for _, won, _ in both]
            row(name, f"{visitors:,}", *wrong, percent(both[0][2]))

    at_once = [np.eye(worlds.WEEK)[0]] * 2
    for visitors in 42_000, 10**6, 10**7:
        both = measure(
            lambda day: [0.04, 0.06] if day % 7 < 2 else [0.045, 0.03], at_once, visitors
        )
        wrong = [percent(np.isfinite(won[:, 1])) for _, won, _ in both]
        row("A Saturday start", f"{visitors:,}", *wrong)

    _, (led, won, _) = measure(lambda day: [0.03, 0.033], [delays(12)] * 2, 10**6)
    print(f"+10% under race: leads on day {np.median(led[:, 1]):.1f},", end=" ")
    print(f"wins on day {np.median(won[:, 1]):.1f}")


@app.command()
def shifting(runs: int = 1000, seed: int = SEED) -> None:
    """False winners while traffic and the base rate shift: clicks, and orders of unequal size."""
    random = np.random.default_rng(seed)
    for strategy in "split", "auto", "thompson", "99 to 1":
        cases = (0.03, [1, 1]), (0.45, [1, 1]), (0.03, [1, 3])
        row(
            strategy, *(percent(worlds.shifting_traffic(strategy, *c, runs, random)) for c in cases)
        )


@app.command()
def visitors(runs: int = 300, seed: int = SEED) -> None:
    """Runs with a leader among repeat visitors: cluster-robust, plain, and by GrowthBook."""
    random = np.random.default_rng(seed)
    for case in [
        (0.5, 0.15, 0, 5000, 54),
        (1.0, 0.15, 0, 5000, 54),
        (0.5, 0.05, 0.15, 15_000, 3),
    ]:
        shown = np.array([worlds.repeat_visitors(*case, random) for _ in range(runs)])
        row(*case, *map(percent, shown.T))
    lifts = np.array([worlds.fading_novelty(1000, random) for _ in range(runs)])
    covered = (lifts[:, 1] <= -0.2) & (lifts[:, 2] >= -0.2)
    row("Fading novelty: lift, interval, coverage", *lifts.mean(0).round(3), percent(covered))
    for before in 1000, 20_000:
        gains = [worlds.keen_clicker(before, runs, random, weighted=w) for w in (True, False)]
        row(f"Points gained by 300 clicks after {before:,} visitors", *np.round(gains, 1))


@app.command("past")
def past_events(cdnow: Path | None = None, runs: int = 1000, seed: int = SEED) -> None:
    """Visitors with earlier orders and without, and error rates. `cdnow` is CDNOW_master.txt."""
    random = np.random.default_rng(seed)
    regulars = past.regulars(random)
    cases = [("Regulars", regulars, 0.05, 50_000), ("Regulars", regulars, 0.1, 12_000)]
    if cdnow:
        cases.append(("CDNOW", past.cdnow(cdnow), 0.25, 40_000))
    for name, shop, lift, size in cases:
        without, _ = past.run(shop, lift, size, runs, deepcopy(random), adjusts=False)
        won_at, missed = past.run(shop, lift, size, runs, random)
        medians = np.median(without), np.median(won_at)
        errors = [missed]
        for more in {}, {"race": True, "lag": 10}:
            errors.append(np.isfinite(past.run(shop, 0, size, runs, random, **more)[0]))
        errors.append(past.run(shop, lift, size, runs, random, race=True, lag=10)[1])
        row(name, lift, *medians, f"{medians[1] / medians[0]:.2f}", *map(percent, errors))


@app.command()
def orders(runs: int = 300, seed: int = SEED) -> None:
    """Runs in which b leads and trails, with the clip and without, and changes of the clip."""
    random = np.random.default_rng(seed)
    for name, *case in [
        ("+20%", [0.03, 0.036], [1, 1], None),
        ("+20%, the first order is huge", [0.03, 0.036], [1, 1], 0),
        ("+20%, the 300th order is huge", [0.03, 0.036], [1, 1], 299),
        ("A third as often at three times the size", [0.03, 0.01], [1, 3], None),
        ("The same, and the first order is huge", [0.03, 0.01], [1, 3], 0),
    ]:
        results = [worlds.orders(*case, random) for _ in range(runs)]
        clipped, plain, changes = map(np.array, zip(*results, strict=True))
        row(name, *map(percent, [*clipped.T, *plain.T]), f"{changes.mean():.1f}")


@app.command()
def good_enough(runs: int = 200, seed: int = SEED) -> None:
    """How often finishing on the first verdict ships the challenger, at a rate of 10%."""
    random = np.random.default_rng(seed)
    for lift in -0.02, -0.01, 0.01, 0.02:
        arms = [worlds.first_verdict(0.1, lift, random).arm for _ in range(runs)]
        row(f"{lift:+.0%}", percent([arm == 1 for arm in arms]))


@app.command()
def turnover(runs: int = 1000, seed: int = SEED) -> None:
    """False winners while challengers are replaced, and what archived arms cost in visitors."""
    random = np.random.default_rng(seed)
    row("50 equal challengers", percent(worlds.replacements(50, 100_000, runs, random)))
    for archived in 0, 1, 100, 5_000:
        row(f"{archived:,} archived", f"{worlds.visitors_after(archived, runs, random):,.0f}")


@app.command("guardrails")
def guardrail_figures(runs: int = 1000, seed: int = SEED) -> None:
    """Runs in which five guardrails pause an equal arm, and how soon one stops a harmful arm."""
    random = np.random.default_rng(seed)
    for name, shares, arriving in [
        ("Two arms", [0.5, 0.5], 1),
        ("Two arms, late rewards", [0.5, 0.5], 0.05),
        ("90% to the control", [0.9, 0.1], 1),
        ("Four arms", [0.25] * 4, 1),
    ]:
        alarms = (
            guardrails.false_alarms(shares, tolerance, 300_000, runs, random, arriving)
            for tolerance in (0, 0.1)
        )
        row(name, *map(percent, alarms))
    for count in 1, 5:
        visitors = np.percentile(guardrails.visitors_to_pause(count, runs, random), [50, 90])
        row(f"3% to 9% errors, guardrails: {count}", *(f"{each:,.0f}" for each in visitors))


@app.command("ratios")
def ratio_figures(runs: int = 4000, seed: int = SEED) -> None:
    """Runs whose interval ever misses a ratio's lift, and whose guardrail pauses it falsely."""
    random = np.random.default_rng(seed)
    for name, world in ratios.WORLDS.items():
        equal, higher = (ratios.errors(world, runs, random, lift) for lift in (0, 0.2))
        row(name, *map(percent, [*equal, *higher]))


@app.command()
def harm(runs: int = 1000, seed: int = SEED) -> None:
    """Pauses of an equal arm with slower buyers, and the hours until one that sells less is paused.

    A cell has the figure were all rewards taken to be in, and the real one. The cells are for
    100,000 visitors a week, a million, and ten million.
    """
    random = np.random.default_rng(seed)

    def cells(rate, hours, figure):
        for visitors in 10**5, 10**6, 10**7:
            both = guardrails.hours_to_pause([0.03, rate], hours, visitors, runs, random)
            yield " / ".join(map(figure, both))

    for hours in (6, 12), (1, 12), (1, 48), (1 / 60, 1), (1 / 6, 12), (1 / 6, 48), (1 / 3600, 12):
        name = f"{hours[1]:.2g} h against {hours[0]:.2g} h"
        row(name, *cells(0.03, hours, lambda paused: percent(np.isfinite(paused))))
    for rate, hours in product((0, 0.0075), (1 / 3600, 1 / 6, 1, 12)):
        name = f"{rate:.2%} against 3%, after {hours:.2g} h"
        row(name, *cells(rate, (hours, hours), lambda paused: f"{np.median(paused):.3g}"))
    visitors = np.percentile(guardrails.visitors_to_warn(0.03, runs, random), [50, 90])
    row("Sells nothing, against 3%", *(f"{each:,.0f}" for each in visitors))


if __name__ == "__main__":
    app()
