from itertools import product

import numpy as np
import pytest

from manyarms.aggregates import comparisons
from manyarms.aggregates.batch import Batch
from manyarms.domain.basis import Basis
from manyarms.domain.tallies import Entry, Rewards, Tally
from manyarms.models.stats.comparison import Comparison, Verdict, compared_arms
from manyarms.models.stats.evidence import Evidence
from manyarms.models.stats.guardrails import Guardrail
from manyarms.models.stats.lifts import Lift
from manyarms.models.stats.sequential import error_rate
from manyarms.models.strategies.best import find_best
from manyarms.models.strategies.summary import Summary
from manyarms.sums import Sums

HOUR, WEEK = 3600, 7 * 86400
START = 1_800_000_000


def plays(*groups, chances=(0.5, 0.5), time=START, delay=0, positions=None, deferred=False):
    """Each group is the place of an arm, a count and a reward."""
    header = [-1 - position for position in positions or ()]
    vector, positions = np.array([*header, *chances], "<f4").tobytes(), positions or range(200)
    return [
        Tally(count, time, positions[arm], vector, deferred=deferred, rewards=rewards)
        for arm, count, reward in groups
        for rewards in [Rewards(reward, [(delay, reward)], delay, False) if reward else None]
    ]


def sums_of(tallies, wait_seconds):
    basis = Basis(binary=False, wait_seconds=wait_seconds)
    return comparisons.compare(Batch([Entry(tallies)], basis, START))


def clicks(*counts, each=10_000, wait=0, arms=None, **options):
    arms = arms or range(len(counts))
    options.setdefault("chances", [1 / len(counts)] * len(counts))
    groups = [g for a, n in zip(arms, counts, strict=True) for g in [(a, n, 1), (a, each - n, 0)]]
    return sums_of(plays(*groups, **options), wait)


def compare(sums, arms=2, now=START, wait_seconds=0, wins=frozenset(), **options):
    unarchived = options.pop("unarchived", np.ones(arms, bool))
    return Comparison(
        Evidence(sums, compared_arms(unarchived), now, wait_seconds),
        options.pop("binary", True),
        np.array(options.pop("values", np.ones(arms)), float),
        np.array(options.pop("contending", np.ones(arms)), bool),
        error_rate(arms, arms - unarchived.sum()),
        **{"margin": 0.02, "earlier_wins": wins} | options,
    )


def test_a_leader_shows_at_once_and_wins_when_its_plays_have_matured():
    sums = clicks(1000, 1300, wait=WEEK)
    early = compare(sums, wait_seconds=WEEK)
    assert (early.leader, early.verdict) == (1, Verdict("collecting"))
    assert (early.trailing.tolist(), early.beaten.any()) == ([True, False], False)
    assert 0 < early.lead.least_lift == early.lifts[1].interval[0] < 0.3
    due = early.confirmable_at
    assert START + WEEK < due < START + WEEK + 6 * 3600
    assert not compare(sums, wait_seconds=WEEK, now=due - 1).wins
    pruned = sums.between(0, 1) + sums.between(due - WEEK)
    assert compare(pruned, wait_seconds=WEEK, now=due).verdict == Verdict("winner", 1)


def test_two_weekends_do_not_outweigh_the_week_between_them():
    days = [(0, 1000, 1500), (3, 1500, 900), (7, 1000, 1500)]
    parts = [clicks(a, b, wait=WEEK, time=START + day * 86400) for day, a, b in days]
    sunday = compare(sum(parts[1:], parts[0]), wait_seconds=WEEK, now=START + 8 * 86400)
    assert (sunday.leader, sunday.wins) == (1, frozenset())
    assert sunday.confirmable_at > START + 2 * WEEK


def test_rewards_that_came_after_the_wait_make_no_winner():
    sums = clicks(1000, 1300, wait=WEEK, delay=WEEK + 1)
    assert not compare(sums, wait_seconds=WEEK, now=START + 2 * WEEK).wins


def test_intervals_and_verdict_agree_at_every_look():
    random, states = np.random.default_rng(1), set()
    for _ in range(12):
        sums, wins, rates = Sums(), frozenset(), random.uniform(130, 170, 3)
        for _ in range(20):
            sums += clicks(*random.poisson(rates), each=2000)
            look = compare(sums, 3, margin=0.1, wins=wins)
            verdict, wins = look.verdict, look.wins
            states.add(verdict.state)
            for arm, lift in enumerate(look.lifts[1:], start=1):
                low, high = lift.interval
                assert low <= 0 or look.beaten[0]
                assert high >= 0 or look.beaten[arm]
                assert verdict != Verdict("winner", arm) or low >= 0
                assert verdict != Verdict("winner", 0) or high <= 0
                assert verdict != Verdict("good_enough", arm) or low >= -0.1
    assert states == {"collecting", "good_enough", "winner"}


def test_a_win_outlasts_its_evidence_but_not_its_estimate():
    faded = compare(clicks(1000, 1010), wins={(1, 0)})
    assert (faded.verdict, faded.lifts[1].interval[0]) == (Verdict("winner", 1), 0)
    turned = compare(clicks(1000, 990), wins={(1, 0)})
    assert (turned.verdict, turned.overturned) == (Verdict("collecting"), True)


def test_a_winner_whose_orders_are_all_refunded_loses_its_win():
    changes = [(1, 100, 0.1), (1, 200, 0.7), (1, 9700, 0), (0, 10_000, 0)]
    sums = sums_of(plays(*changes), 0)
    assert compare(sums, binary=False).wins == {(1, 0)}
    for refund in [(1, -100, 0.1), (1, -200, 0.7), (1, 300, 0)]:
        sums += sums_of(plays(refund), 0)
    assert not compare(sums, binary=False, wins={(1, 0)}).wins


def test_a_huge_reward_and_its_refund_cancel():
    sums = sums_of(plays((0, 10, 1), (1, 1, 1e10), (1, 20, 1.5)), WEEK)
    sums += sums_of(plays((1, -1, 1e10)), WEEK)
    expected = sums_of(plays((0, 10, 1), (1, 20, 1.5)), WEEK)
    assert np.array_equal(sums.by_index(20), expected.by_index(20))


@pytest.mark.parametrize("challenger", [499_000, 501_000, 480_000])
def test_the_control_is_kept_unless_a_challenger_is_shown_to_be_better(challenger):
    assert compare(clicks(500_000, challenger, each=10**6)).verdict.arm == 0


def test_equal_challengers_that_beat_the_control_are_good_enough():
    sums = clicks(400_000, 500_000, 500_100, each=10**6)
    assert compare(sums, 3).verdict == Verdict("good_enough", 2)


def test_an_arm_added_later_wins_by_way_of_a_third():
    sums = clicks(1000, 1300) + clicks(1300, 1700, arms=[1, 2], chances=[np.nan, 0.5, 0.5])
    comparison = compare(sums, 3)
    assert (comparison.verdict, comparison.lifts[2]) == (Verdict("winner", 2), Lift())
    assert compare(sums, 3, contending=[1, 1, 0]).verdict == Verdict("winner", 1)


def test_an_arm_past_the_limit_matters_only_while_it_contends():
    sums = clicks(2000, *[1000] * 100)
    assert not compare(sums, 101).covers_contenders
    assert compare(sums, 101).verdict == Verdict("collecting")
    paused = compare(sums, 101, contending=np.arange(101) < 100)
    assert (paused.verdict, len(paused.lifts)) == (Verdict("winner", 0), 101)


def test_values_and_negative_rewards_count():
    assert compare(clicks(1000, 1300), values=[2, 1]).verdict == Verdict("winner", 0)
    costs = plays((0, 500, -3), (0, 500, -1), (1, 500, -2), (1, 500, -1))
    comparison = compare(sums_of(costs, 0), binary=False)
    assert (comparison.verdict, comparison.lifts[1]) == (Verdict("winner", 1), Lift())


def test_an_interval_without_an_upper_end_gives_its_lower_end():
    lower, upper = compare(clicks(1, 200)).lifts[1].interval
    assert (lower > 1, upper) == (True, None)


def test_lifts_and_earnings_cover_the_truth_under_an_uneven_split():
    random = np.random.default_rng(1)
    covered = []
    for _ in range(200):
        shown = random.multinomial(20_000, [0.1, 0.9])
        a, b = random.binomial(shown, [0.1, 0.12])
        groups = (0, a, 1), (0, shown[0] - a, 0), (1, b, 1), (1, shown[1] - b, 0)
        look = compare(sums_of(plays(*groups, chances=[0.1, 0.9]), 0))
        found = look.lifts[1], look.earnings.over_even_split, look.earnings.over_control
        pairs = zip(found, [0.2, 160, 360], strict=True)
        covered.append([each.interval[0] < truth < each.interval[1] for each, truth in pairs])
    assert (np.mean(covered, axis=0) >= 0.95).all()


@pytest.mark.parametrize(("seen", "mismatch"), [(5050, False), (4000, True)])
def test_deferred_plays_must_fit_their_propensities(seen, mismatch):
    batch = plays((0, 5000, 0), (1, seen, 0), deferred=True)
    assert compare(sums_of(batch, 0)).sample_ratio_mismatch == mismatch


@pytest.mark.parametrize("chances", [[np.nan, np.nan], [1, 0]])
def test_arms_that_never_met_show_nothing(chances):
    look = compare(clicks(10, 900, chances=chances))
    assert (look.compared, look.leader, look.lifts[1]) == (False, None, Lift())


@pytest.mark.parametrize("last", [101, 5_180, 5_181, 999_999])
def test_live_arms_are_compared_at_any_position(last):
    live = np.isin(np.arange(last + 1), [0, last - 1, last])
    sums = clicks(1000, 1000, 1600, wait=WEEK, positions=[0, last - 1, last])
    options = {"wait_seconds": WEEK, "contending": live, "unarchived": live}
    early = compare(sums, last + 1, **options)
    assert (early.leader, early.verdict) == (last, Verdict("collecting"))
    assert early.lifts[last].estimate == pytest.approx(0.6)
    assert START + WEEK < early.confirmable_at < START + WEEK + 17 * 3600
    late = compare(sums, last + 1, now=early.confirmable_at, **options)
    assert (late.verdict, late.wins) == (Verdict("winner", last), {(last, 0), (last, last - 1)})
    assert late.beaten.nonzero()[0].tolist() == [0, last - 1]


def after_hours(hours, rates, mean_hours):
    """10,000 visitors an hour to each arm, whose rewards come after exponential delays."""
    tallies = []
    for hour, (arm, rate) in product(range(hours), enumerate(rates)):
        time, ends = START + hour * HOUR, np.geomspace(0.01, hours - hour - 0.5, 20)
        sales = np.diff(np.round(-10_000 * rate * np.expm1(-ends / mean_hours[arm])), prepend=0)
        tallies += plays((arm, 10_000 - sales.sum(), 0), time=time + HOUR // 2)
        for count, end in zip(sales, ends, strict=True):
            tallies += plays((arm, count, 1), time=time + HOUR // 2, delay=0.9 * end * HOUR)
    return compare(sums_of(tallies, WEEK), now=START + hours * HOUR, wait_seconds=WEEK)


@pytest.mark.parametrize(
    ("rate", "mean_hours", "is_breached"),
    [(0.03, 24, False), (0.01, 0.2, True), (0, 24, True), (0.02, 0.2, False)],
)
def test_a_grave_harm_counts_early_unless_rewards_are_still_coming(rate, mean_hours, is_breached):
    look = after_hours(8, [0.03, rate], [0.2, mean_hours])
    assert look.lifts[1].interval[1] < -0.2
    assert look.judge(Guardrail(0.05, False, True, 1)).breached[1] == is_breached


def best_of(look):
    return find_best(Summary.of(look.arm_sums(), binary=True), np.ones(2, bool))


@pytest.mark.parametrize("hours", [8, 24])
def test_an_equal_arm_with_slower_buyers_keeps_its_chance_of_being_best(hours):
    look = after_hours(hours, [0.03, 0.03], [1, 12])
    assert (look.leader, 0.2 < best_of(look).chances[1] < 0.8) == (0, True)


@pytest.mark.parametrize("mean_hours", [(12, 12), (1, 3)])
def test_a_worse_arm_does_not_hide_behind_its_delays(mean_hours):
    assert best_of(after_hours(24, [0.03, 0.02], mean_hours)).chances[0] > 0.85
