"""Finds the decision that each reward of a batch belongs to, in as few queries as it can."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from manyarms.domain.events import CLOCK_SKEW_SECONDS, RewardEvent
from manyarms.domain.history import is_seen, total_of
from manyarms.runtime.live import LiveExperiment
from manyarms.store import log
from manyarms.store.log import UserSearch
from manyarms.store.records import MICROSECONDS, History
from manyarms.writer.transaction import Transaction

_MOST_FETCHED_AHEAD = 200
"""Of an arm's unrewarded decisions, so that one query takes little of a commit's time."""


class Attribution:
    """Events that name one decision in different ways share one `History`, and see its changes."""

    def __init__(
        self, transaction: Transaction, events: Sequence[tuple[LiveExperiment, RewardEvent]]
    ) -> None:
        self._transaction = transaction
        self._session = session = transaction.session
        keys = {
            (event.decision.number, experiment.record.run)
            for experiment, event in events
            if event.decision and event.decision.counted
        }
        self._known: dict[tuple[int, int], History | None] = dict.fromkeys(keys)
        for history in log.by_number(session, keys):
            self._known[history.decision.number, history.decision.run] = history
        by_user = [pair for pair in events if pair[1].user_id]
        if by_user:
            transaction.people.look_up(event.user_id or "" for _, event in by_user)
        self._groups = {id(pair[1]): list(self._searches(*pair)) for pair in by_user}
        searches = {one for groups in self._groups.values() for group in groups for one in group}
        found = log.search(session, list(searches))
        self._found = {search: self._same(history) for search, history in found.items()}
        self._changed: defaultdict[tuple[str, int], dict[int, History]] = defaultdict(dict)
        self._wanted = Counter(
            (experiment, event.arm) for experiment, event in events if event.attribution == "arm"
        )
        self._waiting: defaultdict[tuple[LiveExperiment, int], list[History]] = defaultdict(list)

    def named_by(self, experiment: LiveExperiment, event: RewardEvent) -> History | None:
        """None for an event by arm, whose decision takes a search."""
        if event.decision:
            return self._known.get((event.decision.number, experiment.record.run))
        for group in self._groups.get(id(event), ()):
            if fitting := [history for search in group for history in self._fitting(search)]:
                return _nearest(fitting, group[0].number)
        return None

    def by_number(self, number: int, run: int) -> History | None:
        if (number, run) not in self._known:
            if self._transaction.over_time_budget():
                raise self._transaction.retry()
            found = log.by_number(self._session, [(number, run)])
            self._known[number, run] = found[0] if found else None
        return self._known[number, run]

    def on_all_devices(self, user: str, run: int) -> list[History]:
        """A linked person's sticky decisions that have been seen. Empty for any other user."""
        ids = self._transaction.people.ids_of(user)
        if len(ids) == 1:
            return []
        if self._transaction.over_time_budget():
            raise self._transaction.retry()
        return list(filter(is_seen, log.all_of_users(self._session, [(one, run) for one in ids])))

    def newest_waiting(self, experiment: LiveExperiment, event: RewardEvent) -> History | None:
        """The arm's newest decision that can still take its first reward."""
        transaction, arm = self._transaction, experiment.arm(event.arm or "").position
        fetched, run = self._waiting[experiment, arm], experiment.record.run
        oldest = max(
            transaction.now - experiment.settings.reward.window_seconds,
            min(experiment.record.created_at, transaction.now) - CLOCK_SKEW_SECONDS,
        )
        within = range(int(oldest * MICROSECONDS), self._latest_number(None))
        transaction.follow()
        while True:
            while fetched:
                if total_of(fetched[-1]) is None:
                    return fetched[-1]
                fetched.pop()
            if transaction.over_time_budget():
                raise transaction.retry()
            if (numbers := experiment.unrewarded.take_newest(arm, within)) is None:
                return None
            wanted = min(self._wanted[experiment, event.arm], _MOST_FETCHED_AHEAD)
            found, rest = log.waiting(self._session, run, arm, numbers, wanted)
            experiment.unrewarded.add(arm, rest)
            many = log.by_number(self._session, [(number, run) for number in found])
            fetched += sorted(map(self._same, many), key=lambda history: history.decision.number)

    def note_change(self, history: History) -> None:
        """Later events of the batch must find it, if it has just become its user's newest."""
        decision = history.decision
        if decision.user_id:
            self._changed[decision.user_id, decision.run][decision.number] = history

    def finish(self) -> None:
        """Gives back the decisions that were fetched for rewards by arm, and got none."""
        for (experiment, arm), fetched in self._waiting.items():
            for number in (left.decision.number for left in fetched if total_of(left) is None):
                experiment.unrewarded.add(arm, range(number, number + 1))

    def _fitting(self, search: UserSearch) -> list[History]:
        changed = self._changed.get((search.user_id, search.run), {})
        stored = [self._found[search]] if search in self._found else []
        fitting = [one for one in (*stored, *changed.values()) if _fits(one, search)]
        if stored and not fitting:
            # An earlier refund has emptied it. The next commit finds the user's next best.
            raise self._transaction.retry()
        return fitting

    def _searches(
        self, experiment: LiveExperiment, event: RewardEvent
    ) -> Iterator[list[UserSearch]]:
        """Groups, in the order in which they are tried. Within one, the newest decision counts.

        A sticky arm is that of the first of the person's ids to have one, as in a choice.
        """
        arm = experiment.arms_by_key.get(event.arm) if event.arm else None
        user, number = event.user_id or "", self._latest_number(event.time)
        # The clock that dated the event may be behind ours, and so put it before its decision.
        last_resort = number + int(CLOCK_SKEW_SECONDS * MICROSECONDS) if event.time else 0
        if first := event.first_number:
            number, last_resort = min(number, first), min(last_resort, first)
        position = arm.position if arm else None
        ids, run = self._transaction.people.ids_of(user), experiment.record.run
        groups = [[one] for one in ids] if experiment.settings.sticky else [ids]
        for earned in (True, False) if event.is_refund else (False,):
            for group in groups:
                rest = run, number, last_resort, position, earned, event.metric if earned else 0
                yield [UserSearch(one, *rest) for one in group]

    def _latest_number(self, time: float | None) -> int:
        """The highest decision number that an event may reach: by default, all but the future."""
        return int((time or self._transaction.now + CLOCK_SKEW_SECONDS) * MICROSECONDS)

    def _same(self, history: History) -> History:
        key = history.decision.number, history.decision.run
        self._known[key] = known = self._known.get(key) or history
        return known


def _nearest(candidates: Sequence[History], number: int) -> History:
    """The newest up to that number, or else the first after it."""
    if len(candidates) == 1:
        return candidates[0]
    by_number = {history.decision.number: history for history in candidates}
    return by_number[max((n for n in by_number if n <= number), default=min(by_number))]


def _fits(history: History, search: UserSearch) -> bool:
    """The conditions of `log.search`, for decisions that this batch may have changed."""
    decision = history.decision
    if decision.number > max(search.number, search.last_resort) or not is_seen(history):
        return False
    if search.earned and (total_of(history, search.metric) or 0) <= 0:
        return False
    return (
        decision.arm == search.arm if search.arm is not None else search.earned or not decision.slot
    )
