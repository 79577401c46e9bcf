"""Simulated experiments with a known truth, many at once, each booked in its own Contest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from manyarms.stats import Contest
from manyarms.stats.arrays import Floats
from manyarms.strategies import Strategy, Summary

DAYS = 7
HOUR = 3600
MEAN_ORDER = 50.0
REPEAT_SHARE = REFUND_SHARE = 0.25

# One row for each change of a decision's total; `due` is the batch after which it is reported.
CHANGE = np.dtype([("run", "i4"), ("arm", "i4"), ("audience", "i4"), ("drawn", "i4"),
                   ("due", "i4"), ("hours", "f8"), ("old", "f8"), ("new", "f8")])  # fmt: skip


@dataclass(frozen=True)
class World:
    """Everything but how the arms differ. The newest arm is the last."""

    season: Callable[[float], float] = lambda progress: 1.0
    delay_hours: float = 0.0
    last_arm_haste: float = 1.0
    """The last arm's rewards arrive this many times sooner."""
    revenue: bool = False
    revisions: bool = False
    """Whether some buyers order again and some get their money back, each a day later or so."""
    last_arm_order_size: float = 1.0
    """The last arm sells this many times less often, and this many times as much when it does."""
    eager_audience: bool = False
    """Whether half of the visitors convert three times as often, and may not see the control."""
    last_arm_joins: float = 0.0


def doubling(progress: float) -> float:
    return 1 + progress


def daily(progress: float) -> float:
    return 1 + 0.3 * float(np.sin(2 * np.pi * DAYS * progress))


WORLDS = {
    "flat": World(),
    "doubling": World(doubling),
    "daily": World(daily),
    "late": World(doubling, delay_hours=12),
    "revenue": World(doubling, revenue=True),
    "refunds": World(doubling, revenue=True, revisions=True),
    "big-orders": World(revenue=True, last_arm_order_size=3),
    "eligibility": World(eager_audience=True),
    "added-arm": World(doubling, last_arm_joins=0.5),
    "sooner": World(delay_hours=12, last_arm_haste=2),
    "much-sooner": World(delay_hours=12, last_arm_haste=12),
}


class Runs:
    """Independent runs of one experiment. Iterating plays one batch of visitors at a time."""

    def __init__(
        self,
        world: World,
        strategy: Strategy,
        rates: list[float],
        *,
        runs: int,
        visitors: int,
        batches: int,
        seed: int,
        handicap: bool = True,
    ) -> None:
        self.timed = handicap and world.delay_hours > 0
        self.world, self.strategy, self.batches = world, strategy, batches
        self.batch_size = visitors // batches
        self.random = np.random.default_rng(seed)
        self.order_sizes = np.r_[np.ones(len(rates) - 1), world.last_arm_order_size]
        self.rates = np.array(rates) / self.order_sizes
        self.eagerness = np.array([1.0, 3.0] if world.eager_audience else [1.0])
        first_arms = len(rates) - (world.last_arm_joins > 0)
        self.contests = [Contest(first_arms, not world.revenue) for _ in range(runs)]
        self.watched = np.ones(runs, np.bool_)
        """Runs whose answer is known can be switched off here, which saves time."""
        self.earnings = np.zeros((runs, 2))
        """The true expected gain so far, over an even split and over the control."""
        self.summary = Summary.of(np.zeros((4, runs, len(rates))), binary=not world.revenue)
        self.vectors = np.full((batches, runs, len(self.eagerness), len(rates)), np.nan, np.float32)
        self.pending = np.empty(0, CHANGE)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yields the mask of contending arms. The last batch brings every outstanding reward."""
        for batch in range(self.batches):
            progress = batch / self.batches
            arm_count = len(self.rates) - (progress < self.world.last_arm_joins)
            for audience in range(len(self.eagerness)):
                self._play(batch, audience, np.arange(audience, arm_count))
            contending = np.ones(arm_count, np.bool_)
            self._report(batch, contending)
            yield contending

    def _play(self, batch: int, audience: int, eligible: np.ndarray) -> None:
        chances = self.strategy.probabilities(self.summary.select(eligible))
        self.vectors[batch, :, audience][:, eligible] = chances
        visitors = self.batch_size // len(self.eagerness)
        season = self.world.season(batch / self.batches)
        rates = self.rates[eligible] * self.eagerness[audience] * season
        plays = self.random.multinomial(visitors * self.watched, chances)
        self.summary.plays[:, eligible] += plays

        means = visitors * rates * self._mean_totals()[eligible]
        self.earnings[:, 0] += chances @ means - means.mean()
        if eligible[0] == 0:
            self.earnings[:, 1] += chances @ means - means[0]

        cells = np.repeat(np.arange(plays.size), self.random.binomial(plays, rates).ravel())
        changes = np.zeros(len(cells), CHANGE)
        changes["run"], changes["arm"] = cells // len(eligible), eligible[cells % len(eligible)]
        changes["audience"], changes["drawn"], changes["due"] = audience, batch, batch
        changes["new"] = self._amounts(changes)
        self._postpone(changes, self.world.delay_hours)
        self.pending = np.concatenate([self.pending, changes, self._revisions(changes)])

    def _mean_totals(self) -> Floats:
        revised = 1 + self.world.revisions * (REPEAT_SHARE - REFUND_SHARE)
        return self.order_sizes * revised * (MEAN_ORDER if self.world.revenue else 1.0)

    def _amounts(self, changes: np.ndarray) -> Floats:
        if not self.world.revenue:
            return np.ones(len(changes))
        sizes = MEAN_ORDER * self.order_sizes[changes["arm"]]
        return sizes * self.random.lognormal(-0.5, 1.0, len(changes))

    def _revisions(self, orders: np.ndarray) -> np.ndarray:
        if not self.world.revisions:
            return orders[:0]
        changes = orders[self.random.random(len(orders)) < REPEAT_SHARE + REFUND_SHARE]
        repeats = self.random.random(len(changes)) < REPEAT_SHARE / (REPEAT_SHARE + REFUND_SHARE)
        changes["old"] = changes["new"]
        changes["new"] = repeats * (changes["old"] + self._amounts(changes))
        self._postpone(changes, 24)
        return changes

    def _postpone(self, changes: np.ndarray, median_hours: float) -> None:
        if median_hours:
            hours = median_hours * self.random.lognormal(0.0, 1.5, len(changes))
            hours[changes["arm"] == len(self.rates) - 1] /= self.world.last_arm_haste
            changes["hours"] += hours
            due = changes["due"] + hours / (24 * DAYS) * self.batches
            changes["due"] = np.minimum(due, self.batches - 1)

    def _report(self, batch: int, contending: np.ndarray) -> None:
        arrived = self.pending["due"] <= batch
        changes, self.pending = self.pending[arrived], self.pending[~arrived]
        changes = changes[np.argsort(changes["run"], kind="stable")]
        run, arm, old, new = changes["run"], changes["arm"], changes["old"], changes["new"]
        np.add.at(self.summary.total, (run, arm), new - old)
        np.add.at(self.summary.squares, (run, arm), new**2 - old**2)
        np.add.at(self.summary.successes, (run, arm), np.sign(new) - np.sign(old))

        vectors = self.vectors[changes["drawn"], run, changes["audience"], : len(contending)]
        delays = changes["hours"] * HOUR
        arrivals = changes["drawn"] / self.batches * DAYS * 24 * HOUR + delays
        starts = np.searchsorted(run, np.arange(len(self.contests) + 1))
        for index in self.watched.nonzero()[0]:
            contest, rows = self.contests[index], slice(starts[index], starts[index + 1])
            contest.grow(len(contending))
            contest.credit(arm[rows], vectors[rows], old[rows], new[rows])
            if self.timed:
                firsts = starts[index] + np.flatnonzero(old[rows] == 0)
                contest.time(arm[firsts], vectors[firsts], delays[firsts], arrivals[firsts])
            contest.judge(contending)
            self.summary.beaten[index, : len(contending)] = contest.beaten(contending)
