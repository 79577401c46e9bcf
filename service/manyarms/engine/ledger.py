"""The decisions and events that a batch of claims touches, read in bulk and saved in bulk."""

import math
from collections.abc import Sequence
from itertools import pairwise

from manyarms.engine.arm import Arm
from manyarms.engine.claims import Claim
from manyarms.engine.events import Events
from manyarms.engine.experiment import Experiment
from manyarms.engine.transaction import Transaction
from manyarms.errors import Problem
from manyarms.store import decisions as store
from manyarms.store.records import DecisionRecord

_MOST_FRUITLESS_SEARCHES = 4


class StillSearching(Problem, status=503, code="overloaded"):
    """Not an answer: the claim goes back in the queue, so that a deep stack holds nobody up."""

    def __init__(self) -> None:
        super().__init__("The search for a waiting decision goes on.")


class Ledger:
    def __init__(self, transaction: Transaction, claims: Sequence[Claim]) -> None:
        self._session = session = transaction.session
        found = [(e, claim) for claim in claims if (e := transaction.find(claim.experiment))]
        numbers = {(e.record.run, claim.ticket.number) for e, claim in found if claim.ticket}
        users = {(e.record.run, claim.user_id) for e, claim in found if claim.user_id}
        self._decisions = {(d.run, d.number): d for d in store.by_number(session, numbers)}
        self._newest = {
            (d.run, d.user_id): self._same(d) for d in store.newest_of_users(session, users)
        }
        self.events = Events(
            session, [(e, claim, self.named_by(e, claim)) for e, claim in found if claim.event_id]
        )
        self._now = transaction.now
        self._fruitless_searches = 0
        self._changed: set[DecisionRecord] = set()

    def save(self) -> None:
        self._session.write(store.SAVE_OUTCOMES, self._changed)
        self.events.save()

    def named_by(self, experiment: Experiment, claim: Claim) -> DecisionRecord | None:
        """None for a claim by arm, whose decision takes a search."""
        if claim.ticket:
            return self._decisions.get((experiment.record.run, claim.ticket.number))
        return self._newest.get((experiment.record.run, claim.user_id)) if claim.user_id else None

    def newest_waiting(self, experiment: Experiment, arm: Arm) -> DecisionRecord | None:
        """Pops the arm's stack down to a decision that can still take its first reward."""
        record, window = arm.record, experiment.settings.reward.window_seconds
        while record.newest is not None:
            experiment.changes.counted_arms.add(record)
            top = self._on_stack(experiment.record.run, record.newest, self._now - window)
            age = self._now - top.time if top else math.inf
            if top and top.total is None and age <= window:
                record.newest = top.number
                return top
            # The stack is in the order of sightings, which come up to a window late.
            record.newest = top.previous if top and age <= 2 * window else None
        return None

    def note_change(self, decision: DecisionRecord) -> None:
        self._changed.add(decision)
        if decision.user_id and decision.slot == 0:
            # It may have been deferred, and become its user's newest just now.
            user = decision.run, decision.user_id
            if decision.number > self._newest.setdefault(user, decision).number:
                self._newest[user] = decision

    def _on_stack(self, run: int, number: int, oldest: float) -> DecisionRecord | None:
        """The decision or, if it has its reward, the next one below that is worth a look."""
        if (run, number) in self._decisions:
            return self._decisions[run, number]
        if self._fruitless_searches >= _MOST_FRUITLESS_SEARCHES:
            raise StillSearching
        found = [self._same(each) for each in store.stack_from(self._session, run, number)]
        if not found:
            return None
        self._fruitless_searches += found[-1].total is not None or found[-1].time < oldest
        for upper, lower in pairwise(found):
            upper.previous = lower.number
        return found[0]

    def _same(self, decision: DecisionRecord) -> DecisionRecord:
        """Claims that reach one decision in different ways must see one object."""
        return self._decisions.setdefault((decision.run, decision.number), decision)
