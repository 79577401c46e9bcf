import numpy as np
import pytest

from benchmarks.verdict.worlds import WORLDS, Runs
from manyarms.stats import Contest, Verdict
from manyarms.strategies import STRATEGIES
from tests.stats.contests import TWO

HOUR = 3600


def arrive(contest, arm, count, delay, now, vector=(0.5, 0.5)):
    arms, vectors, ones = [arm] * count, [vector] * count, np.ones(count)
    contest.credit(arms, vectors, 0 * ones, ones)
    contest.time(arms, vectors, delay * ones, now * ones)


def lead(quick_delay, slow_delay, slow_count=100):
    """Arm 1 has 300 rewards, all of which have just come."""
    contest = Contest(2, binary=True)
    arrive(contest, 0, slow_count, slow_delay, now=0)
    arrive(contest, 1, 300, quick_delay, now=0)
    contest.judge(TWO)
    return contest


@pytest.mark.parametrize(
    ("quick_delay", "slow_delay", "slow_count", "wins"),
    [
        (HOUR, 2 * HOUR, 100, False),
        (HOUR, HOUR, 0, False),
        (HOUR, HOUR, 100, True),
        (2 * HOUR, HOUR, 100, True),
        (1, 50, 100, True),
        (50, 50, 0, True),
    ],
)
def test_a_lead_waits_only_if_a_head_start_may_explain_it(
    quick_delay, slow_delay, slow_count, wins
):
    contest = lead(quick_delay, slow_delay, slow_count)
    assert contest.verdict(TWO) == (Verdict("winner", 1) if wins else Verdict("collecting"))
    assert contest.leader_so_far(TWO) == 1


def test_a_handicap_fades_even_if_only_the_rival_earns():
    contest = lead(HOUR, 2 * HOUR)
    assert contest.lifts(TWO)[1].interval[0] == -1
    arrive(contest, 0, 1, 2 * HOUR, now=24 * HOUR)
    contest.judge(TWO)
    assert contest.verdict(TWO) == Verdict("winner", 1)


def test_an_arm_that_gains_traffic_does_not_look_quick():
    contest = Contest(2, binary=True)
    arrive(contest, 0, 100, 9 * HOUR, now=0)
    arrive(contest, 1, 200, 9 * HOUR, now=0)
    arrive(contest, 0, 20, HOUR, now=0, vector=(0.1, 0.9))
    arrive(contest, 1, 360, HOUR, now=0, vector=(0.1, 0.9))
    contest.judge(TWO)
    assert contest.verdict(TWO) == Verdict("winner", 1)


def play(world, rates, runs, **options):
    return Runs(
        WORLDS[world], STRATEGIES["split"](), rates,
        runs=runs, visitors=100_000, batches=30, seed=0, **options,
    )  # fmt: skip


@pytest.mark.parametrize("world", ["sooner", "much-sooner"])
def test_equal_arms_rarely_have_a_winner_though_one_is_quicker(world):
    def winners(handicap):
        played = play(world, [0.03, 0.03], runs=40, handicap=handicap)
        list(played)
        return played.summary.beaten.any(axis=1).sum()

    assert winners(handicap=True) <= 2
    assert winners(handicap=False) >= 15


def test_the_interval_agrees_with_the_verdict_at_every_look():
    played, states = play("much-sooner", [0.03, 0.045], runs=5), set()
    for contending in played:
        for contest in played.contests:
            state, interval = contest.verdict(contending).state, contest.lifts(TWO)[1].interval
            if interval:
                assert (interval[0] > 0) == (state == "winner")
                assert (interval[0] > -0.1 - 1e-6) == (state != "collecting")
                states.add(state)
    assert states == {"collecting", "good_enough", "winner"}
