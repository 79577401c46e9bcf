from functools import partial

import numpy as np
import pytest
from scipy.stats import chisquare, multivariate_normal, rankdata

from benchmarks.context.run import SlateRun
from manyarms.models.learning.requests import DrawRequest
from manyarms.models.regression import moments
from manyarms.models.regression.feature_model import FeatureModel
from manyarms.models.regression.moments import moment_sums, period_seconds
from manyarms.models.regression.priors import Columns, Prior
from manyarms.models.regression.ridge import (
    PooledInterceptRidge,
    SeparateRidge,
    SharedCovarianceRidge,
)
from manyarms.models.strategies.auto import Auto, Levels
from manyarms.sums import Sums


def read(sums, names, arm_count=1):
    return moments.read(names, arm_count, sums)


def summed(encoded, arms, rewards):
    terms = np.stack([np.ones(len(arms)), rewards, rewards**2, rewards > 0], axis=1)
    return moment_sums(0, arms, encoded.to_bytes(), terms)


def distributions_after(requests):
    names, zeros = list(requests[0]), np.zeros(len(requests))
    encoded = read(Sums(), names).distributions.encode(requests)
    return read(summed(encoded, zeros, zeros), names).distributions


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: np.round(rng.lognormal(8, 3, 2000)),
        lambda rng: np.append(rng.normal(size=1999), 1e300),
        lambda rng: rng.uniform(52.3, 52.6, 2000),
        lambda rng: rng.integers(2000, 2028, 2000),
        lambda rng: rng.integers(2, size=2000),
    ],
)
def test_a_number_is_encoded_as_about_its_rank(make):
    values = make(np.random.default_rng(0))
    requests = [{"x": each} for each in values.tolist()]
    ranks = distributions_after(requests).encode(requests).ranks[:, 0] / 255
    assert ranks == pytest.approx(rankdata(values) / len(values), abs=0.05)


def test_the_sums_give_each_arms_scatter_and_add_up_in_any_parts():
    rng = np.random.default_rng(0)
    requests = [{"x": rng.normal(), "kind": str(rng.integers(3))} for _ in range(300)]
    arms, rewards = rng.integers(3, size=300), rng.normal(size=300)
    distributions = distributions_after(requests)
    parts = (
        summed(distributions.encode(requests[some]), arms[some], rewards[some])
        for some in (slice(0, 7), slice(7, None))
    )
    found = read(Sums.total(parts), ["x", "kind"], 3)
    rows = distributions.encode(requests).rows(found.columns.ids)
    assert rows.shape == (300, 6)
    for arm in range(3):
        own = np.column_stack([rows, rewards])[arms == arm]
        scatter = np.cov(own.T) * (len(own) - 1)
        assert found.scatter[arm] == pytest.approx(scatter[:-1, :-1])
        assert found.products[arm] == pytest.approx(scatter[-1, :-1])


def test_the_evidence_is_the_ratio_of_the_marginal_likelihoods():
    rng = np.random.default_rng(0)
    x, y, prior = rng.normal(size=(30, 4)), rng.normal(size=30), rng.uniform(0.1, 1, 4)
    with_weights = multivariate_normal(cov=np.eye(30) + x * prior @ x.T).logpdf(y)
    expected = with_weights - multivariate_normal(cov=np.eye(30)).logpdf(y)
    separate = SeparateRidge((x.T @ x)[None], (y @ x)[None], prior)
    proportional = SharedCovarianceRidge(x.T @ x / 30, np.array([30]), (y @ x)[None], prior)
    assert [separate.evidence, proportional.evidence] == pytest.approx([expected] * 2)
    assert proportional.weights == pytest.approx(separate.weights)
    asked = x[:5], x[5:6], np.zeros(1, int)
    assert proportional.variances(*asked) == pytest.approx(separate.variances(*asked))


def test_anchored_slopes_are_those_of_one_regression_with_random_intercepts():
    rng, count, prior_plays = np.random.default_rng(0), 20, 5
    x, y, prior = rng.normal(1, 1, (3, count, 2)), rng.normal(2, 1, (3, count)), np.array([0.5, 2])
    apart = x - x.mean(axis=1, keepdims=True)
    counts = np.full(3, count * prior_plays / (count + prior_plays))
    sums = apart.mT @ apart, np.vecmat(y, apart), x.mean(axis=1), y.mean(axis=1), counts
    which = np.repeat(np.eye(3), count, axis=0)
    slopes = np.repeat(which, 2, axis=1) * np.tile(x.reshape(-1, 2), 3)
    design = np.column_stack([slopes, which, np.ones(3 * count)])
    penalty = np.diag([*np.tile(1 / prior, 3), *[prior_plays] * 3, 0])
    expected = np.linalg.solve(design.T @ design + penalty, design.T @ y.ravel())
    assert PooledInterceptRidge(*sums, prior).weights.ravel() == pytest.approx(expected[:6])


def taught(arm_count, rates_of, rounds=10, items=()):
    rng = np.random.default_rng(0)
    run = SlateRun(Auto(), np.ones(arm_count), rng, features=["x"])
    run.learner.describe_arms(items)
    for _ in range(rounds):
        x = rng.normal(size=(300, 1))
        slates = run.draw([{"x": each} for each in x.ravel().tolist()])
        run.settle(slates, rng.binomial(1, rates_of(x, slates.arms)).astype(float))
    return run.allocation(), rng


@pytest.mark.parametrize("arm_count", [3, 50])
def test_the_logged_probability_is_the_one_that_was_drawn_from(arm_count):
    allocation, rng = taught(arm_count, lambda x, arms: 0.3 + 0.1 * np.sign(x) * (-1) ** arms)
    slates = allocation.draw([DrawRequest(context={"x": 0.1})] * 20_000, rng)
    [chances] = allocation.slates([{"x": 0.1}], rng).propensities
    arms, logged = np.array([slate[0][:2] for slate in slates]).T
    assert logged == pytest.approx(chances[arms.astype(int)])
    counts = np.bincount(arms.astype(int), minlength=arm_count)
    assert chisquare(counts, chances * len(arms)).pvalue > 0.001


def test_a_feature_that_raises_every_rate_is_not_said_to_change_the_choice():
    allocation, _ = taught(2, lambda x, arms: (0.1 + 0.2 * arms) * np.where(x > 0, 2, 1), 20)
    [feature] = allocation.estimates.importances()()
    assert feature.affects == "reward"


@pytest.mark.parametrize("rate", [0, 1])
@pytest.mark.parametrize("arm_count", [1, 50])
def test_rewards_that_never_vary_leave_the_odds_even(arm_count, rate):
    items = [{"kind": str(arm % 3), "price": arm} for arm in range(arm_count)]
    allocation, _ = taught(arm_count, lambda x, arms: np.full(arms.shape, rate), 3, items)
    assert allocation.policy.shares() == pytest.approx(
        Auto().probabilities(allocation.estimates.summary)
    )


@pytest.mark.parametrize("half_life", [None, 1000.5])
def test_arms_are_learned_however_many_came_before(half_life):
    """The three are as far apart as one period's indices reach."""
    arms, count = np.array([40, 40 + 2**16, 40 + 2**17]), 41 + 2**17
    rng, now = np.random.default_rng(0), 900_000 * 2001
    xs, which = rng.normal(size=900), rng.integers(3, size=900)
    rewards = 1.0 * np.choose(which, [xs > 0, xs < 0, xs < 9])
    requests = [{"x": x} for x in xs.tolist()]
    inputs = distributions_after(requests).encode(requests).to_bytes()
    terms = np.stack([np.ones(900), rewards, rewards, rewards], axis=1)
    model, span = FeatureModel(["x"], half_life), period_seconds(half_life)
    model.record(moment_sums(now // span * span, arms[which], inputs, terms), now)
    fit = model.fitted(SlateRun(Auto(), np.ones(count), rng).allocation().estimates.summary, now)
    assert fit.moments.plays[arms] == pytest.approx(np.bincount(which))
    low, high = fit.effects(fit.encode([{"x": -1}, {"x": 1}])[0], arms)
    assert np.sign((high - low).round()).tolist() == [1, -1, 0]


def test_features_have_no_say_once_every_reward_is_gone():
    run = SlateRun(Auto(), np.ones(2), np.random.default_rng(0))
    run.learner.record([0, 0], [0, 1], [[5, 0, 0, 0]] * 2, now=0)
    effects = np.array([0.3, -0.2])
    rule = Levels(run.allocation().estimates.summary, effects, 1).rule(
        slice(None), effects, effects**2
    )
    assert rule(np.ones(2, np.bool_)) == pytest.approx([0.5, 0.5])


def test_plays_that_measure_nothing_leave_the_prior_finite():
    solve = partial(SharedCovarianceRidge, np.eye(1), np.zeros(40), np.ones((40, 1)))
    prior, columns = Prior(0), Columns(*np.zeros((3, 1), np.intp))
    for _ in range(20):
        fitted = prior.fit(solve, columns, 1)
    assert np.isfinite(fitted.posterior.weights).all()


def test_a_scatter_that_no_data_could_give_leaves_the_fit_finite():
    ones = np.ones((2, 1))
    fit = PooledInterceptRidge(-3 * ones[..., None], ones, ones, ones[:, 0], np.full(2, 9), ones[0])
    assert np.isfinite([fit.evidence, *fit.weights.ravel()]).all()
