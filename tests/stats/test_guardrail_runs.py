import numpy as np
import pytest

from benchmarks.verdict import guardrails, ratios
from manyarms.models.stats.guardrails import Guardrail
from manyarms.models.stats.moments import pair_moments, powers_of, ratios_as_means
from manyarms.models.stats.sequential import score


def test_five_guardrails_rarely_pause_an_equal_arm():
    assert guardrails.false_alarms([0.5, 0.5], 0, 20_000, 200, np.random.default_rng(5)) <= 0.05


@pytest.mark.parametrize("world", ratios.WORLDS.values())
def test_a_ratio_is_rarely_missed_or_paused_falsely(world):
    assert max(ratios.errors(world._replace(length=1000), 200, np.random.default_rng(5))) <= 0.05


def test_a_ratios_standard_error_is_the_delta_methods():
    totals, pages = ratios.skewed_pages(np.zeros((2, 5000)), 0, np.random.default_rng(5))
    sums = powers_of(totals, pages).sum(axis=-1) * [[[0.5]], [[0.25]]]
    moments = ratios_as_means(sums, sums[..., ::-1])
    ratio = totals.sum(axis=1) / pages.sum(axis=1)
    variances = ((totals - ratio[:, None] * pages) ** 2).sum(axis=1) / pages.sum(axis=1) ** 2
    found = score(moments[..., 0], moments[..., 1], 1, 1)
    assert found.difference == pytest.approx(ratio[0] - ratio[1])
    assert found.variance / found.weight**2 == pytest.approx(variances.sum(), rel=0.1)


def test_a_tripled_error_rate_is_stopped_soon():
    assert np.median(guardrails.visitors_to_pause(5, 100, np.random.default_rng(5))) < 3000


def test_slow_buyers_are_waited_for_and_an_arm_that_sells_nothing_is_not():
    random = np.random.default_rng(5)
    naive, paused = guardrails.hours_to_pause([0.03, 0.03], [1, 12], 10**6, 200, random)
    assert (np.isfinite(naive).mean() > 0.9, np.isfinite(paused).mean() <= 0.05) == (True, True)
    assert np.median(guardrails.hours_to_pause([0.03, 0], [1, 1], 10**6, 20, random)[1]) < 6
    assert np.median(guardrails.hours_to_pause([0.03, 0.0075], [1, 1], 10**6, 20, random)[1]) < 12


@pytest.mark.parametrize(
    ("lower_is_better", "control", "harmful", "tolerable"),
    [
        (True, 10, 11.5, 10.5),
        (False, 10, 8.5, 9.5),
        (True, -10, -8.5, -9.5),
        (False, -10, -11.5, -10.5),
    ],
)
def test_harm_is_relative_to_the_size_of_the_controls_mean(
    lower_is_better, control, harmful, tolerable
):
    means = np.array([control, harmful, tolerable])
    totals = 1e5 * np.array([np.ones(3), means, means**2 + 25, np.ones(3)])
    shown = Guardrail(0.1, lower_is_better, False, 1).judge(pair_moments(np.ones(3) / 3, totals))
    assert (shown.breached.tolist(), shown.safe.tolist()) == ([0, 1, 0], [0, 0, 1])
