import numpy as np
import pytest

from benchmarks.regret.workloads import Changing, halves, past_tests
from manyarms.models.strategies.auto import Auto
from manyarms.models.strategies.epsilon_greedy import EpsilonGreedy
from manyarms.models.strategies.race import Race
from manyarms.models.strategies.split import Split
from manyarms.models.strategies.thompson import Thompson
from manyarms.models.strategies.ucb1 import Ucb1
from manyarms.simulation import workloads
from manyarms.simulation.compare import compare
from manyarms.simulation.play import play
from manyarms.simulation.workloads import Population, Traffic, Workload


def outcome(strategy, workload):
    return compare({"it": strategy}, workload, seed=0, workers=1)["it"]


def regret(strategy, workload):
    return outcome(strategy, workload).final_regret.mean()


def repeated(first_half, second_half, runs, traffic):
    return Changing([halves(first_half, second_half)] * runs, traffic)


def steady(rates, runs, traffic):
    return Workload([Population.alike(np.array(rates))] * runs, traffic)


def best_arm_share_on_the_testbed(epsilon, runs, steps):
    workload = workloads.testbed(runs, Traffic(steps, batch=1), np.random.default_rng(0))
    result = play(EpsilonGreedy(epsilon=epsilon), workload, np.random.SeedSequence(0))
    return result.figures()["best_arm_share"]


def test_epsilon_greedy_reaches_the_80_percent_of_sutton_and_bartos_figure_2_2():
    assert best_arm_share_on_the_testbed(0.1, runs=500, steps=1000) == pytest.approx(0.8, abs=0.04)


def test_pure_greedy_stalls_where_the_books_own_algorithm_does():
    runs, steps, rng = 5000, 40, np.random.default_rng(1)
    truth, run = rng.normal(size=(runs, 10)), np.arange(runs)
    q, n = np.zeros((2, runs, 10))
    for _ in range(steps):
        arm = q.argmax(axis=1)
        n[run, arm] += 1
        q[run, arm] += (rng.normal(truth[run, arm]) - q[run, arm]) / n[run, arm]
    by_the_book = (arm == truth.argmax(axis=1)).mean()

    assert 0.3 < by_the_book < 0.4
    assert best_arm_share_on_the_testbed(0, runs, steps) == pytest.approx(by_the_book, abs=0.025)


def test_a_split_loses_what_the_binomial_law_says():
    figures = outcome(Split(), steady([0.1, 0.3], 2000, Traffic(1050))).figures()
    deviation = 0.2 * np.sqrt(1050 / 4)
    assert figures["regret_mean"] == pytest.approx(0.2 * 525, abs=0.25)
    assert figures["regret_se"] == pytest.approx(deviation / np.sqrt(2000), rel=0.05)
    assert figures["regret_p99"] == pytest.approx(0.2 * 525 + 2.33 * deviation, abs=0.8)


def test_feedback_waits_for_the_end_of_the_batch():
    lost = regret(EpsilonGreedy(epsilon=0), steady([0.0, 1.0], 200, Traffic(3000, batch=1000)))
    assert lost == pytest.approx(500, abs=4)


def test_ucb1_sees_each_play_of_a_batch_as_in_the_server():
    result = outcome(Ucb1(), steady([0.0, 0.5, 1.0], 20, Traffic(99, batch=99)))
    assert result.final_regret.tolist() == [33 * 1.5] * 20


def test_clicks_that_never_arrive_teach_nothing():
    workload = steady([0.0, 0.2], 10, Traffic(1000, median_delay=1e12))
    assert regret(EpsilonGreedy(), workload) == pytest.approx(100, abs=4)


def test_race_stops_showing_a_beaten_arm():
    result = outcome(Race(), steady([0.05, 0.2], 10, Traffic(3000)))
    assert result.best_share[:, [0, -1]].tolist() == [[0.5, 1]] * 10


def test_every_past_test_runs_before_any_repeats():
    tests = [np.array([0, rate]) for rate in (0.1, 0.2, 0.3)]
    workload = past_tests(tests, 6, Traffic(), np.random.default_rng(0))
    assert sorted(run.rates[0, 1] for run in workload.runs) == [0.1, 0.1, 0.2, 0.2, 0.3, 0.3]


def test_the_number_of_workers_does_not_change_the_outcome():
    workload = steady([0.1, 0.2], 150, Traffic(500))
    shared = compare({"split": Split(), "it": Auto()}, workload, seed=0, workers=2)["it"]
    assert shared.regret.tolist() == outcome(Auto(), workload).regret.tolist()


def test_auto_loses_less_than_thompson_among_many_ads():
    rates = 0.01 * np.random.default_rng(0).lognormal(0, 0.35, (20, 50))
    workload = past_tests(rates, 20, Traffic(100_000, batch=1000), np.random.default_rng(0))
    assert regret(Auto(), workload) < 0.65 * regret(Thompson(), workload)


def test_auto_finds_a_new_arm_whose_clicks_come_late():
    class Unweighted(Auto):
        weighs_delays = False

    traffic = Traffic(50_000, batch=500, median_delay=12 * 3600)
    workload = repeated([0.01, 0.02], [0.01, 0.02, 0.03], 8, traffic)
    assert regret(Auto(), workload) < 0.5 * regret(Unweighted(), workload)


def test_a_half_life_follows_a_change_of_leader():
    workload = repeated([0.2, 0.1], [0.1, 0.2], 50, Traffic(20_000))
    forgetful = EpsilonGreedy(half_life_seconds=6 * 3600)
    assert regret(forgetful, workload) < 0.5 * regret(EpsilonGreedy(), workload)
