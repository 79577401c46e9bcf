"""Recounts the log against the arms' counters, and against the periods behind the time series."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from manyarms.engine.experiment import read_settings
from manyarms.store import Database, history, pruning, recounting
from manyarms.store.history import DAY, SPANS
from manyarms.store.records import MICROSECONDS, ArmRecord, ExperimentRecord, Tally
from manyarms.store.recounting import SUMS

# Sums of real rewards depend a little on the order in which they were added.
_ROUNDING = 1e-9
# What rounding may leave in a total of a huge order and its refund.
_LEFT_BY_A_REFUND = 1e-3


class Mismatch(NamedTuple):
    stored: ArmRecord
    recounted: ArmRecord
    counters: list[str]
    """The names of those that differ."""


class Finding(NamedTuple):
    experiment: ExperimentRecord
    mismatches: list[Mismatch]
    corrections: list[tuple[int, Tally]]
    """For each period that is wrong, its span and what must be added to it."""


def check(database: Database, experiment_id: int, advance: Callable[[int], None]) -> Finding | None:
    """None if all is well. It reads a snapshot, so traffic can go on. `advance` counts plays."""
    with database.read() as connection:
        record = recounting.experiment(connection, experiment_id)
        if record is None:
            return None
        run, settings = record.run, read_settings(record.settings)
        ignores = settings.reward.missing == "ignore"
        stored = recounting.arms_of(connection, experiment_id)
        recounted = [replace(arm, n=0, total=0.0, squares=0.0, successes=0) for arm in stored]
        corrections: list[tuple[int, Tally]] = []
        unfolded = history.coarsen(history.unfolded_tallies(connection, run), min(SPANS))
        whole_from = pruning.pruned_to(connection, run) / MICROSECONDS
        for day in sorted(recounting.days(connection, run) | set(map(_day_of, unfolded))):
            logged = recounting.pruned_on(connection, run, day)
            logged += recounting.logged_on(connection, run, day, rewarded_only=ignores)
            fresh = [tally for tally in unfolded if _day_of(tally) == day]
            for span in SPANS:
                logged = history.coarsen(logged, span)
                kept = history.coarsen(
                    fresh + recounting.periods_on(connection, run, day, span), span
                )
                corrections += [
                    (span, shortfall)
                    for shortfall in _shortfalls(kept, logged)
                    # Of pruned decisions, only sums by the day are left to compare with.
                    if span == DAY or shortfall.time >= whole_from
                ]
            _count(recounted, logged)
            advance(sum(tally.n for tally in logged))
    for arm in recounted:
        arm.derive_counters(settings.strategy.prior)
    compared = (Mismatch(*pair, _differing(*pair)) for pair in zip(stored, recounted, strict=True))
    mismatches = [each for each in compared if each.counters]
    return Finding(record, mismatches, corrections) if mismatches or corrections else None


def _day_of(tally: Tally) -> int:
    return tally.time // DAY * DAY


def _count(arms: Sequence[ArmRecord], tallies: Iterable[Tally]) -> None:
    for tally in tallies:
        arm = arms[tally.arm]
        arm.n += tally.n
        arm.total += tally.total
        arm.squares += tally.squares
        arm.successes += tally.successes


def _shortfalls(kept: Iterable[Tally], logged: Sequence[Tally]) -> Iterator[Tally]:
    """What the periods lack. A refund can blur their squares, so those alone prove no fault."""
    taken_out = (
        Tally(time, arm, observed, -n, -total, -squares, -successes)
        for time, arm, observed, n, total, squares, successes in kept
    )
    sizes = {tally[:3]: math.sqrt(tally.squares * tally.n) for tally in logged}
    for gap in history.coarsen([*logged, *taken_out], 1):
        allowed = _LEFT_BY_A_REFUND + _ROUNDING * sizes.get(gap[:3], 0)
        if gap.n or gap.successes or abs(gap.total) > allowed:
            yield gap


def _differing(stored: ArmRecord, recounted: ArmRecord) -> list[str]:
    # Gains and losses may cancel, so a total's rounding goes by the size of its terms.
    size = 1 + math.sqrt(recounted.squares / max(recounted.n, 1))
    allowed = {
        "total": _ROUNDING * size * recounted.n + _LEFT_BY_A_REFUND,
        "q": _ROUNDING * size + _LEFT_BY_A_REFUND / max(recounted.n, 1),
        "squares": _ROUNDING * size**2 * recounted.n,
    }
    return [
        name
        for name in (*SUMS, "q", "alpha", "beta")
        if not abs(getattr(stored, name) - getattr(recounted, name)) <= allowed.get(name, 0)
    ]
