"""Lower weights for users who convert far more often than others, so that none steers `auto`.

A gain is a decision's first reward above 0.
"""

from collections import defaultdict

from manyarms.models.stats.outliers import keen_visitor_weight
from manyarms.runtime.live import LiveExperiment
from manyarms.store.records import History, OutcomeRecord


class Weights:
    """For one batch, whose own gains the log and the experiment do not show yet."""

    def __init__(self) -> None:
        self._of_users: defaultdict[tuple[str, int], int] = defaultdict(int)
        self._gains: defaultdict[int, int] = defaultdict(int)
        self._repeats: defaultdict[int, int] = defaultdict(int)

    def assign(self, experiment: LiveExperiment, history: History, outcome: OutcomeRecord) -> None:
        """Sets a gain's weight. It is logged, so that a rebuild finds the same."""
        run, trainer = outcome.run, experiment.trainer
        if user := history.decision.user_id:
            earlier = history.user_gains + self._of_users[user, run]
            gains = trainer.gains + self._gains[run]
            users = gains - trainer.repeats - self._repeats[run]
            outcome.user_id, outcome.earlier_gains = user, earlier
            outcome.learning_weight = keen_visitor_weight(earlier, gains, users)
            self._of_users[user, run] += 1
            self._repeats[run] += earlier > 0
        self._gains[run] += 1
