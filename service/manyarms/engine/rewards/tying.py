"""Gives a decision that was made for nobody in particular to the user who turns out to have it."""

from collections.abc import Sequence

from manyarms.engine.decisions.amending import Amendments
from manyarms.engine.decisions.history import is_seen
from manyarms.engine.experiments.live import LiveExperiment
from manyarms.engine.rewards.events import RewardEvent
from manyarms.engine.writer.transaction import Transaction
from manyarms.store import log
from manyarms.store.log import Logged


class Ties:
    def __init__(
        self,
        transaction: Transaction,
        amendments: Amendments,
        events: Sequence[tuple[LiveExperiment, RewardEvent]],
    ) -> None:
        self._writes = transaction.writes
        self._amendments = amendments
        users = {
            (e.ties_to, each.record.run) for each, e in events if e.ties_to and each.settings.sticky
        }
        assigned = (each.decision for each in log.of_users(transaction.session, users))
        self._taken = {(each.user_id, each.run, each.slot) for each in assigned}

    def tie(self, experiment: LiveExperiment, logged: Logged, user: str) -> bool:
        """False if it has a user, or if that user has another decision to stick to."""
        decision, sticky = logged.decision, experiment.settings.sticky
        if decision.user_id is not None or (
            sticky and (user, decision.run, decision.slot) in self._taken
        ):
            return False
        self._amendments.begin(experiment, logged)
        decision.user_id, decision.user_order = user, decision.slot if sticky else decision.number
        if is_seen(logged):
            self._amendments.note_showing(experiment, decision)
        self._taken.add((user, decision.run, decision.slot))
        log.tie_to_user(self._writes, decision)
        return True
