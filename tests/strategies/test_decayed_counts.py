import pickle

import numpy as np
import pytest
from scipy.stats import lognorm

from manyarms.models.strategies.auto import Auto
from manyarms.models.strategies.daily_cycle import hourly_factors
from manyarms.models.strategies.decayed_counts import DecayedCounts
from manyarms.models.strategies.delays import DELAY_BUCKETS, delay_bucket
from manyarms.models.strategies.thompson import Thompson

START, HOUR, DAY = 1_800_000_000, 3600, 86_400
WINDOW = 30 * DAY
DELAYS = lognorm(1.5, scale=12 * HOUR)


def book(counts, time, arm, plays, clicks=0, settled=False, now=None):
    sums = np.array([[plays, clicks, clicks, clicks]], float)
    now = START + (time if now is None else now)
    counts.record(
        np.array([START + time], float),
        np.array([arm]),
        sums.T,
        now=now,
        settled=np.array([settled]),
    )


def histogram(delays):
    return np.bincount([delay_bucket(delay) for delay in delays], minlength=DELAY_BUCKETS)


def with_late_clicks(strategy, period):
    """Three days of arm 0, and six hours of arm 1, both at 10%, recorded by period."""
    rng, now = np.random.default_rng(0), 3 * DAY
    counts = DecayedCounts(strategy, 2, WINDOW)
    arms = [rng.uniform(since, now, 300_000) for since in (0, now - 6 * HOUR)]
    edges, by_period = np.arange(0, now + 1, period), []
    for times in arms:
        clicked = times[:30_000]
        delays = DELAYS.rvs(len(clicked), random_state=rng)
        arrived = clicked + delays < now
        counts.record_delays(histogram(delays[arrived]))
        by_period.append([np.histogram(events, edges)[0] for events in (times, clicked[arrived])])
    for index, start in enumerate(edges[:-1]):
        for arm, (plays, clicks) in enumerate(by_period):
            book(counts, start + period / 2, arm, plays[index], clicks[index])
    return counts.at(START + now)


def test_with_nothing_to_weigh_the_sums_are_plain_sums():
    counts = DecayedCounts(Auto(), 1, WINDOW)
    book(counts, 0, 0, plays=3)
    counts.grow(2)
    book(counts, 5, 1, plays=2, clicks=2, settled=True)
    book(counts, 0, 0, plays=0, clicks=1)
    assert counts.at(START + 9).tolist() == [[3, 2], [1, 2], [1, 2], [1, 2]]


def test_a_late_reward_fades_with_its_play():
    counts = DecayedCounts(Thompson(half_life_seconds=2), 1, WINDOW)
    book(counts, 0, 0, plays=8)
    book(counts, 4, 0, plays=2)
    book(counts, 0, 0, plays=0, clicks=4)
    assert counts.at(START + 6)[:2, 0] == pytest.approx([8 / 8 + 2 / 2, 4 / 8])


def test_a_short_half_life_survives_years():
    counts = DecayedCounts(Auto(half_life_seconds=1), 2, WINDOW)
    counts.record_delays(histogram([0.1, 0.1, 3]))
    book(counts, 0, 0, plays=1e12, clicks=1e6)
    assert not counts.at(START + 1000 * DAY).any()
    book(counts, 1000 * DAY, 1, plays=4, settled=True)
    book(counts, 0, 0, plays=0, clicks=1)
    assert counts.at(START + 1000 * DAY + 1)[0].tolist() == [0, 2]


@pytest.mark.parametrize("period", [60, HOUR])
def test_delay_weights_give_a_young_arm_the_rate_of_its_older_twin(period):
    plays, total, *_ = with_late_clicks(Auto(), period)
    old, young = total / plays
    assert young / old == pytest.approx(1, abs=0.1)


def test_textbook_strategies_get_no_delay_weights():
    assert with_late_clicks(Thompson(), HOUR)[0].tolist() == [300_000, 300_000]


def test_settled_plays_count_in_full_at_once():
    counts = DecayedCounts(Auto(), 2, WINDOW)
    book(counts, 0, 0, plays=100, clicks=5)
    counts.record_delays(histogram([HOUR] * 5))
    book(counts, DAY, 0, plays=100)
    book(counts, DAY, 1, plays=100, settled=True)
    assert counts.at(START + DAY + 1)[0] == pytest.approx([100, 100])


def test_its_size_stops_growing():
    counts, sizes = DecayedCounts(Auto(), 10, WINDOW), []
    for step in range(20_000):
        book(counts, step * 600, step % 10, plays=1)
        if step in (5000, 19_999):
            sizes.append(len(pickle.dumps(counts)))
    assert sizes[1] < 1.1 * sizes[0]
    assert counts.at(START + 20_000 * 600)[0].tolist() == [2000] * 10


def rate_recalled(strategy, rate_at):
    counts = DecayedCounts(strategy, 1, WINDOW)
    for hour in range(5 * 24):
        book(counts, hour * HOUR, 0, plays=10_000, clicks=10_000 * rate_at(hour))
    plays, total, *_ = counts.at(START + 5 * DAY - 1)[:, 0]
    return total / plays, plays


def test_auto_alone_forgets_the_good_past_of_an_arm_that_declines():
    def halved_for_a_day(hour):
        return 0.04 if hour < 96 else 0.02

    assert rate_recalled(Auto(), halved_for_a_day)[0] == pytest.approx(0.02, rel=0.01)
    assert rate_recalled(Thompson(), halved_for_a_day)[0] == pytest.approx(0.036)


@pytest.mark.parametrize(("other_rate", "recalled"), [(0.04, 0.02), (0.02, 0.036)])
def test_a_fall_that_the_other_arms_share_is_no_decline(other_rate, recalled):
    counts = DecayedCounts(Auto(), 2, WINDOW)
    for hour in range(5 * 24):
        for arm, rate in enumerate((0.04, 0.04) if hour < 96 else (0.02, other_rate)):
            book(counts, hour * HOUR, arm, plays=10_000, clicks=10_000 * rate)
    plays, total, *_ = counts.at(START + 5 * DAY - 1)[:, 0]
    assert total / plays == pytest.approx(recalled, rel=0.01)


@pytest.mark.parametrize("phase", range(0, 24, 6))
def test_a_deep_daily_cycle_is_no_decline(phase):
    _, plays = rate_recalled(
        Auto(), lambda hour: 0.04 + 0.035 * np.sin((hour + phase) * np.pi / 12)
    )
    assert plays == pytest.approx(1_200_000)


def test_early_successes_among_plays_that_are_all_pending_make_no_daily_cycle():
    ripe, successes = np.array([[0.0, 0], [4, 1]]).reshape(2, 1, 2, 1)
    assert hourly_factors(ripe, successes) == pytest.approx(1)


def test_the_remaining_share_follows_the_traffic_and_not_an_early_trial():
    counts = DecayedCounts(Auto(), 1, WINDOW)
    assert counts.remaining_share(START, START + DAY) == 1
    book(counts, -20 * DAY, 0, plays=1)
    for hour in range(24):
        book(counts, (hour + 0.5) * HOUR, 0, plays=1000)
    assert counts.remaining_share(START + DAY, START + 4 * DAY) == pytest.approx(0.75, abs=0.001)
    assert counts.remaining_share(START + DAY, START) == 0
    assert counts.remaining_share(START + DAY, None) is None


def test_arms_that_are_set_aside_keep_their_sums_and_the_others_their_weights():
    rng, now = np.random.default_rng(5), 1.8e9
    plain, compact = (DecayedCounts(Auto(), 6, 86_400) for _ in range(2))
    compact.grow(6, np.arange(6) == 1)
    for aside in ([1, 2], [2, 4]):
        times, arms = now - rng.uniform(0, 600, 5_000), rng.choice([0, 2, 3, 4, 5], 5_000)
        won = rng.random(5_000) < 0.1
        for counts in (plain, compact):
            sums = np.array([np.ones(5_000), won, won, won])
            counts.record(times, arms, sums, now=now, settled=np.zeros(5_000, bool))
            counts.record_delays(np.bincount([7] * won.sum(), minlength=DELAY_BUCKETS))
        plain.grow(8)
        compact.grow(8, np.isin(np.arange(8), aside))
    kept, expected = [0, 1, 3, 5, 6, 7], plain.at(now)
    assert compact.at(now)[:, kept] == pytest.approx(expected[:, kept])
    assert compact.at(now)[1:] == pytest.approx(expected[1:])
    assert (compact.at(now)[0, [2, 4]] > expected[0, [2, 4]]).all()
