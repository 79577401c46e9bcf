"""Small worlds whose truth is known."""

import json

import numpy as np

from manyarms.contextual import CellSums, ContextModel
from manyarms.simulation.server import Server
from manyarms.strategies.auto import Auto

COUNTRIES = [{"country": "DE"}, {"country": "FR"}]


def serve(arm_count, attributes=(), strategy=None, seed=0, binary=True):
    rng = np.random.default_rng(seed)
    return Server(strategy or Auto(), np.ones(arm_count), rng, attributes, binary=binary), rng


def clicks(rng, rates):
    return rng.binomial(1, rates).astype(float)


def visit(server, rng, contexts, means, batches, law=clicks, size=200):
    """Equally frequent audiences, each with a line of `means`."""
    for _ in range(batches):
        who = rng.integers(len(contexts), size=size)
        draws = server.draw([contexts[each] for each in who])
        server.settle(draws, law(rng, np.asarray(means)[who[:, None], draws.arms]))
        server.now += 1


def book(server, country, arm, plays, successes):
    (note,) = server.draw([COUNTRIES[country]]).features
    server.book(np.array([arm]), note, np.array([[plays, successes, successes, successes]], float))


def keep_journal(server):
    """A list that gets all rows recorded from now on."""
    journal, record = [], server.audiences.record
    server.audiences.record = lambda time, rows, now: (
        journal.append(rows),
        record(time, rows, now=now),
    )
    return journal


def restart(server, strategy, attributes, journal):
    stored_names = json.dumps(server.audiences.segments)
    server.audiences = ContextModel(strategy, attributes)
    server.audiences.add_segments(json.loads(stored_names))
    server.audiences.record(0, CellSums.merged(journal), now=0)


def odds(server, contexts, eligible=None):
    """Each audience's probabilities, with nothing booked."""
    return server.draw(contexts, eligible and np.array(eligible)).propensities
