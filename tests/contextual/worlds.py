"""Small worlds whose truth is known."""

import json

import numpy as np

from benchmarks.context.run import SlateRun
from manyarms.models.contextual.cells import CellSums
from manyarms.models.learning.learner import Learner
from manyarms.models.strategies.auto import Auto

COUNTRIES = [{"country": "DE"}, {"country": "FR"}]


def serve(arm_count, attributes=(), strategy=None, seed=0, binary=True):
    rng = np.random.default_rng(seed)
    return SlateRun(strategy or Auto(), np.ones(arm_count), rng, attributes, binary=binary), rng


def clicks(rng, rates):
    return rng.binomial(1, rates).astype(float)


def visit(run, rng, contexts, means, batches, law=clicks, size=200):
    """Equally frequent audiences, each with a line of `means`."""
    for _ in range(batches):
        who = rng.integers(len(contexts), size=size)
        draws = run.draw([contexts[each] for each in who])
        run.settle(draws, law(rng, np.asarray(means)[who[:, None], draws.arms]))
        run.now += 1


def book(run, country, arm, plays, successes):
    (features,) = run.draw([COUNTRIES[country]]).features
    run.record(
        np.array([arm]), features, np.array([[plays, successes, successes, successes]], float)
    )


def keep_journal(run):
    """A list that gets all rows recorded from now on."""
    journal, record = [], run.learner.record_context
    run.learner.record_context = lambda time, rows, now: (
        journal.append(rows),
        record(time, rows, now=now),
    )
    return journal


def restart(run, strategy, attributes, journal):
    stored, summary = json.dumps(run.learner.segments), run.allocation().estimates.summary
    arms = np.arange(len(summary.plays))
    sums = np.stack([summary.plays, summary.total, summary.squares, summary.successes], axis=1)
    run.learner = Learner(
        strategy, arm_count=len(arms), attributes=attributes, binary=summary.binary
    )
    run.learner.add_segments(json.loads(stored))
    run.learner.record(0 * arms, arms, sums, now=run.now)
    run.learner.record_context(0, CellSums.merged(journal), now=run.now)


def odds(run, contexts, eligible=None):
    """Each audience's probabilities, with nothing booked."""
    return run.draw(contexts, eligible and np.array(eligible)).propensities
