"""Simulated experiments with two arms and a known truth, judged by the service's statistics."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np
from scipy.stats import lognorm

from benchmarks.verdict import growthbook
from manyarms.aggregates.batch import Batch
from manyarms.aggregates.comparisons import compare
from manyarms.arrays import Flags, Floats, Integers
from manyarms.domain.basis import Basis
from manyarms.domain.tallies import Entry, Rewards, Tally
from manyarms.models.stats import clusters
from manyarms.models.stats.comparison import Comparison, Verdict
from manyarms.models.stats.evidence import Evidence
from manyarms.models.stats.lifts import lifts_of
from manyarms.models.stats.moments import pair_moments
from manyarms.models.stats.outliers import keen_visitor_weight, reward_clip
from manyarms.models.stats.sequential import error_rate
from manyarms.models.stats.standings import Standings
from manyarms.models.strategies.race import TRAILING_WEIGHT
from manyarms.models.strategies.registry import STRATEGIES
from manyarms.models.strategies.summary import Summary
from manyarms.sums import Sums

STEP_HOURS = 4
DAY = 24 // STEP_HOURS
WEEK = 7 * DAY
EVEN = np.full(2, 0.5)
Random = np.random.Generator


def look(
    moments: Floats, matured=None, wins=None, maturing=tuple, *, binary: bool = True
) -> Standings:
    wins = np.zeros(moments.shape[2:], np.bool_) if wins is None else wins
    return Standings(moments, matured, wins, np.ones(2), np.ones(2, np.bool_), binary, maturing)


def clicks(plays: Floats, conversions: Floats) -> Floats:
    return np.array(np.broadcast_arrays(plays, conversions, conversions, conversions), np.float64)


def even_looks(totals: Floats, *, binary: bool = True) -> Flags:
    """Who trails after each batch of an even split, from totals shaped (4, batches, ..., 2)."""
    return look(pair_moments(EVEN, totals.cumsum(axis=1)), binary=binary).trailing


def visitors_to_leader(
    rate: float, lift: float, visitors: int, runs: int, random: Random
) -> tuple[float, float]:
    """Our median and GrowthBook's, on the same visitors and with 400 looks."""
    batch = visitors // 400
    plays = random.multinomial(batch, EVEN, (400, runs))
    totals = clicks(plays, random.binomial(plays, [rate, rate * (1 + lift)]))
    shown = even_looks(totals)[..., int(lift < 0)], growthbook.significant(*totals[:2].cumsum(1))
    ours, theirs = (np.where(each.any(0), each.argmax(0) + 1, np.inf) for each in shown)
    return batch * np.median(ours), batch * np.median(theirs)


def replacements(rounds: int, visitors: int, runs: int, random: Random) -> Flags:
    """Whether any of a series of equal challengers beats the control, or loses to it."""
    wrong, rate = np.zeros(runs, np.bool_), 0.1
    for archived in range(rounds):
        plays = random.multinomial(visitors // 100, EVEN, (100, runs))
        totals = clicks(plays, random.binomial(plays, rate)).cumsum(axis=1)
        alpha = error_rate(archived + 2, archived)
        standings = replace(look(pair_moments(EVEN, totals)), error_rate=alpha)
        wrong |= standings.ahead.any(axis=(0, 2, 3))
    return wrong


def visitors_after(archived: int, runs: int, random: Random) -> float:
    """The median until a lift of 10% on 10% leads, once so many arms have been archived."""
    plays = random.multinomial(2_000, EVEN, (400, runs))
    totals = clicks(plays, random.binomial(plays, [0.1, 0.11])).cumsum(axis=1)
    alpha = error_rate(archived + 2, archived)
    leads = replace(look(pair_moments(EVEN, totals)), error_rate=alpha).ahead[..., 1, 0]
    return 2_000 * float(np.median(np.where(leads.any(0), leads.argmax(0) + 1, np.inf)))


def delays(median_hours: float, late_share: float = 0.0) -> Floats:
    """The share of rewards that comes in each step of the week after their decision."""
    hours = np.arange(WEEK + 1) * STEP_HOURS
    shares = np.diff(lognorm.cdf(hours, 1.5, scale=median_hours))
    wave = (hours[:-1] >= 48) & (hours[:-1] < 72)
    return (1 - late_share) * shares / shares.sum() + late_share * wave / wave.sum()


def four_weeks(
    rates: Callable[[int], list[float]],
    arrivals: list[Floats],
    weekly_visitors: int,
    runs: int,
    random: Random,
    *,
    race: bool,
) -> tuple[Floats, Floats, Flags]:
    """With a wait of a week: the day on which each arm first led, and won, and GrowthBook's calls.

    `rates` takes the day. GrowthBook's calls mean something only without `race`.
    """
    steps = 4 * WEEK
    arriving = np.zeros((steps + WEEK, 2, runs, 2, 2))
    arriving_counts = np.zeros((steps + WEEK, runs, 2))
    timely = np.zeros((steps + WEEK, 2, 4, runs, 2, 2))
    so_far = np.zeros((steps, *timely.shape[1:]))
    sent = np.zeros((steps, WEEK, runs, 2))
    weights_of = np.zeros((steps, 2, runs, 2, 2))
    moments, counts = np.zeros(timely.shape[1:]), np.zeros((2, runs, 2))
    led, won = np.full((2, runs, 2), np.inf)
    called = np.zeros(runs, np.bool_)
    standings = look(moments)
    for step in range(steps):
        weights = np.where(standings.trailing, TRAILING_WEIGHT, 1) * ~standings.beaten
        chances = weights / weights.sum(axis=1, keepdims=True) if race else np.tile(EVEN, (runs, 1))
        plays = random.multinomial(weekly_visitors // WEEK, chances)
        conversions = random.binomial(plays, rates(step // DAY))
        due = np.moveaxis(random.multinomial(conversions, arrivals), -1, 0)
        each = pair_moments(chances, np.ones((1, runs, 2)))[:, 0]
        arriving[step : step + WEEK] += each * due[:, None, :, :, None]
        arriving_counts[step : step + WEEK] += due
        moments[:, 0] += each * plays[..., None]
        moments[:, 1:] += arriving[step, :, None]
        counts += plays, arriving_counts[step]
        matured = timely[step]
        timely[step + WEEK] = timely[step + WEEK - 1] + pair_moments(
            chances, clicks(plays, conversions)
        )
        sent[step], weights_of[step], so_far[step, :, 0] = due, each, each * plays[..., None]
        young = np.arange(max(step - WEEK + 1, 0), step + 1)
        so_far[young, :, 1:] += (weights_of[young] * sent[young, step - young, None, ..., None])[
            :, :, None
        ]
        maturing = partial(accumulate, so_far[young], initial=matured)
        standings = look(moments, matured.copy, standings.wins, maturing)
        led = np.minimum(led, np.where(standings.trailing[:, ::-1], (step + 1) / DAY, np.inf))
        won = np.minimum(won, np.where(standings.beaten[:, ::-1], (step + 1) / DAY, np.inf))
        called |= growthbook.significant(*counts)
    return led, won, called


def by_user(users: Integers, arms: Integers, rewards: Floats, looks: int) -> tuple[Floats, Floats]:
    """The totals of each batch of an even split, and the cluster-robust moments after each."""
    batches = np.arange(len(users)) * looks // len(users)
    powers = np.ones(len(users)), rewards, rewards**2, rewards != 0
    totals = np.array([np.bincount(batches * 2 + arms, each).reshape(-1, 2) for each in powers])
    slots, table = (
        1 + users % clusters.MOST_BUCKETS,
        np.zeros((looks, 2, 1 + clusters.MOST_BUCKETS)),
    )
    for slot, terms in (slots, rewards / 2), (clusters.SQUARES, rewards**2 / 4):
        np.add.at(table, (batches, arms, slot), terms)
    places, sums = np.indices(table.shape).reshape(3, -1), table.cumsum(axis=0).ravel()
    row, moments = np.zeros((4, looks, 2, 2)), pair_moments(EVEN, totals.cumsum(axis=1))
    row[..., 0, 1], row[..., 1, 0] = clusters.products(*places, sums, looks, clusters.MOST_BUCKETS)
    return totals, clusters.with_products(moments, moments.swapaxes(-1, -2), row)


def repeat_visitors(
    sigma: float, rate: float, lift: float, people: int, visits: int, random: Random
) -> list[bool]:
    """Whether a leader ever shows in one run: cluster-robust, plain, and by GrowthBook."""
    size, hashes = people * visits, random.integers(2**32, size=people)
    tastes = rate * random.lognormal(-(sigma**2) / 2, sigma, (people, 2)) * [1, 1 + lift]
    users, arms = random.integers(people, size=size), random.integers(2, size=size)
    rewards = (random.random(size) < tastes[users, arms]) * 1.0
    plain, moments = by_user(hashes[users], arms, rewards, 50)
    calls = look(moments).trailing, even_looks(plain), growthbook.significant(*plain[:2].cumsum(1))
    return [bool(each.any()) for each in calls]


def fading_novelty(people: int, random: Random) -> tuple[float, float, float]:
    """The lift and its interval, where five visits pay 10 each on a, and 12 and then 7 on b."""
    users, arms = (
        np.tile(random.integers(2**32, size=people), 5),
        random.integers(2, size=5 * people),
    )
    rewards = np.where(arms, np.repeat([12.0, 7, 7, 7, 7], people), 10)
    sides = by_user(users, arms, rewards, 1)[1][..., 0, [[1], [0]], [[0], [1]]]
    [lift] = lifts_of(sides, np.ones((2, 1)), error_rate(2), binary=False)
    return lift.estimate, *lift.interval


def keen_clicker(before: int, runs: int, random: Random, *, weighted: bool) -> float:
    """The points of `auto`'s next 5,000 visitors that 300 clicks by one person gain a worse arm."""
    auto, totals = STRATEGIES["auto"](), np.zeros((4, runs, 2))

    def serve(totals: Floats, visitors: int) -> Floats:
        for _ in range(visitors // 100):
            plays = random.multinomial(100, auto.probabilities(Summary.of(totals, binary=True)))
            totals = totals + clicks(plays, random.binomial(plays, [0.05, 0.04]))
        return totals

    totals = serve(totals, before)
    clicked = totals.copy()
    for run, others in enumerate(totals[3].sum(axis=1).astype(int).tolist()):
        weights = [keen_visitor_weight(k, others + k, others + (k > 0)) for k in range(300)]
        clicked[0, run, 1] += 300
        clicked[1:, run, 1] += sum(weights) if weighted else 300
    shares = [(serve(each, 5000) - each)[0, :, 1].mean() / 50 for each in (clicked, totals)]
    return shares[0] - shares[1]


def orders(
    rates: list[float], sizes: list[float], outlier_at: int | None, random: Random
) -> tuple[Flags, Flags, int]:
    """One run of 200,000 visitors with log-normal orders, and maybe a huge one on the control.

    Returns which arms ever trailed, with the default clip and without, and how often it changed.
    """
    plays = random.multinomial(4000, EVEN, 50)
    cells = np.arange(100).repeat(random.binomial(plays, rates).ravel())
    amounts = 50 * np.take(sizes, cells % 2) * random.lognormal(-0.5, 1.0, len(cells))
    if outlier_at is not None:
        amounts[np.flatnonzero(cells % 2 == 0)[outlier_at]] = 50 * 1000
    bands = (np.frexp(amounts)[1] + 32) * 2 + cells % 2
    totals, clip, changes = np.zeros((4, 2, 50, 2)), None, 0
    for batch, end in enumerate(np.searchsorted(cells // 2, np.arange(50), "right")):
        counts, sums = np.bincount(bands[:end]), np.bincount(bands[:end], amounts[:end])
        previous, clip = clip, reward_clip(np.arange(len(counts)) % 2, counts, sums, clip)
        changes += clip != previous
        totals[0, :, batch] = plays[: batch + 1].sum(axis=0)
        for row, each in enumerate([amounts[:end].clip(max=clip), amounts[:end]]):
            totals[1:, row, batch] = [np.bincount(cells[:end] % 2, each**n, 2) for n in (1, 2, 0)]
    clipped, plain = look(pair_moments(EVEN, totals), binary=False).trailing.any(axis=1)
    return clipped, plain, changes


def shifting_traffic(
    strategy: str, rate: float, sizes: list[float], runs: int, random: Random
) -> float:
    """False winners among 100,000 visitors, with a look every 200, while the base rate doubles."""
    rule = None if strategy == "99 to 1" else STRATEGIES[strategy]()
    totals, moments = np.zeros((4, runs, 2)), np.zeros((2, 4, runs, 2, 2))
    wrong, size, binary = np.zeros(runs, np.bool_), np.array(sizes), sizes == [1, 1]
    for batch in range(500):
        summary = Summary.of(totals, binary=binary)
        chances = rule.probabilities(summary) if rule else np.tile([0.99, 0.01], (runs, 1))
        plays = random.multinomial(200, chances)
        sales = random.binomial(plays, rate * (1 + batch / 500) / size)
        new = np.array([plays, sales * size, sales * size**2, sales])
        totals += new
        moments += pair_moments(chances, new)
        wrong |= look(moments, binary=binary).beaten.any(axis=1)
    return wrong.mean()


def first_verdict(rate: float, lift: float, random: Random) -> Verdict:
    """With the default margin and no wait, looking after every 20,000 visitors."""
    sums, chances, sale = Sums(), EVEN.astype("<f4").tobytes(), Rewards(1, [], None, False)
    for _ in range(500):
        plays = random.multinomial(20_000, EVEN)
        sales = random.binomial(plays, [rate, rate * (1 + lift)])
        tallies = [Tally(sales[arm], 0, arm, chances, rewards=sale) for arm in (0, 1)]
        tallies += [Tally(plays[arm] - sales[arm], 0, arm, chances) for arm in (0, 1)]
        sums += compare(Batch([Entry(tallies)], Basis(), 0))
        evidence, ones = Evidence(sums, np.arange(2), now=0, wait=0), np.ones(2)
        verdict = Comparison(evidence, True, ones, ones > 0, error_rate(2), margin=0.02).verdict
        if verdict.arm is not None:
            break
    return verdict
