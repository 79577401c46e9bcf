"""Weights for the gains of users who gain again and again, so that no one person decides."""

from collections import Counter

from manyarms import stats
from manyarms.engine.experiments.live import LiveExperiment
from manyarms.store.log import Logged
from manyarms.store.records import OutcomeRecord


class Weights:
    """For one batch, whose own gains the log and the experiment do not show yet."""

    def __init__(self) -> None:
        self._by_user: dict[tuple[str, int], int] = {}
        self._gains = Counter[int]()
        self._repeats = Counter[int]()

    def assign(self, experiment: LiveExperiment, logged: Logged, outcome: OutcomeRecord) -> None:
        """To a decision's first gain. They are logged, so that a rebuild finds the same."""
        run = outcome.run
        if user := logged.decision.user_id:
            earlier = self._by_user.get((user, run), logged.user_gains)
            self._by_user[user, run] = earlier + 1
            gains, repeats = experiment.gains
            gains += self._gains[run]
            users = gains - repeats - self._repeats[run]
            outcome.user_id, outcome.earlier_gains = user, earlier
            outcome.weight = stats.visitor_weight(earlier, users)
            outcome.learning_weight = stats.keen_visitor_weight(earlier, gains, users)
            self._repeats[run] += earlier > 0
        self._gains[run] += 1
