"""Choosing arms. The draws happen inside the transaction, so stickiness and caps are exact."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from manyarms.engine import fallback, mistakes, plays
from manyarms.engine.experiment import Experiment
from manyarms.engine.transaction import Transaction
from manyarms.errors import Problem
from manyarms.learning import PLAIN, Draw, DrawRequest, Eligibility
from manyarms.schemas.traffic import ChooseRequest, Decision, Reason
from manyarms.store import decisions as store
from manyarms.store.records import DecisionRecord

Page = list[Decision]
"""A decision for each slot. A choice is a page of one."""


def choose_together(
    transaction: Transaction, requests: Sequence[ChooseRequest]
) -> list[Page | Problem]:
    """For requests that came at once from different callers, and so have no order."""
    return choose_in_turn(transaction, requests, ordered=False)


def choose_in_turn(
    transaction: Transaction, requests: Sequence[ChooseRequest], *, ordered: bool = True
) -> list[Page | Problem]:
    chooser = _Chooser(transaction, requests, ordered)
    by_experiment = defaultdict(list)
    for index, request in enumerate(requests):
        by_experiment[request["experiment"]].append(index)
    chooser.look_up_users(by_experiment)
    for key, indices in by_experiment.items():
        chooser.serve(key, indices)
    chooser.save()
    return chooser.outcomes()


class _Chooser:
    """Requests go by their index in the batch."""

    def __init__(
        self, transaction: Transaction, requests: Sequence[ChooseRequest], ordered: bool
    ) -> None:
        self._ordered = ordered
        self._transaction = transaction
        self._now = transaction.now
        self._requests = requests
        self._pages: list[Page] = [[] for _ in requests]
        self._problems: dict[int, Problem] = {}
        self._assigned: defaultdict[tuple[int, str | None], list[DecisionRecord]]
        self._assigned = defaultdict(list)
        self._made: list[DecisionRecord] = []
        self._now_seen: list[DecisionRecord] = []

    def look_up_users(self, by_experiment: dict[str, list[int]]) -> None:
        users = {
            (experiment.record.run, user)
            for key, indices in by_experiment.items()
            if (experiment := self._transaction.find(key)) and experiment.settings.sticky
            for index in indices
            if (user := mistakes.user_of(self._requests[index]))
        }
        for decision in store.of_users(self._transaction.session, users):
            self._assigned[decision.run, decision.user_id].append(decision)

    def serve(self, key: str, indices: Sequence[int]) -> None:
        """Answers what needs no draw, and gathers the rest to draw in bulk."""
        wishes: dict[int, DrawRequest] = {}
        new_users: set[str] = set()
        experiment = None
        for index in indices:
            try:
                experiment = experiment or self._transaction.experiment(key)
                sticky = experiment.settings.sticky
                user = mistakes.user_of(self._requests[index]) if sticky else None
                if user and wishes and (user in new_users or self._holds_capped(experiment, user)):
                    # Its answer depends on what the requests before it are about to get.
                    self._draw(experiment, wishes)
                    wishes, new_users = {}, set()
                if wish := self._wish(experiment, index, user):
                    wishes[index] = wish
                    if user:
                        new_users.add(user)
            except Problem as problem:
                self._problems[index] = problem
        if experiment:
            self._draw(experiment, wishes)

    def save(self) -> None:
        self._transaction.session.write(store.ADD_DECISIONS, self._made)
        self._transaction.session.write(store.SAVE_OUTCOMES, self._now_seen)

    def outcomes(self) -> list[Page | Problem]:
        return [
            page or self._problems.get(index) or fallback.none_eligible(self._requests[index])
            for index, page in enumerate(self._pages)
        ]

    def _holds_capped(self, experiment: Experiment, user: str) -> bool:
        assigned = self._assigned[experiment.record.run, user]
        return bool(assigned) and any(experiment.arms[each.arm].capped for each in assigned)

    def _wish(
        self, experiment: Experiment, index: int, sticky_user: str | None
    ) -> DrawRequest | None:
        """Fills the slots that need no draw, and says what the others need."""
        request, ids = self._requests[index], self._transaction.ids
        if reason := fallback.why_uncounted(experiment, request):
            self._pages[index] = fallback.page(
                ids, experiment, request, reason, self._now, can_count=True
            )
            return None
        eligibility = fallback.eligibility_of(experiment, request)
        slots = fallback.slot_count(request)
        if sticky_user and (assigned := self._assigned[experiment.record.run, sticky_user]):
            eligibility = self._repeat(experiment, index, assigned[:slots], eligibility)
            slots -= len(assigned)
        if slots <= 0:
            return None
        context: Any = request.get("context") if experiment.settings.context else None
        played = not request.get("defer") and experiment.settings.reward.missing != "ignore"
        if played and context is None and slots == 1 and eligibility is PLAIN.eligibility:
            return PLAIN
        return DrawRequest(eligibility, slots, context, played)

    def _repeat(
        self,
        experiment: Experiment,
        index: int,
        assigned: Sequence[DecisionRecord],
        eligibility: Eligibility,
    ) -> Eligibility:
        """Gives a returning user their arms again. Returns what is left for further slots."""
        page, is_open = self._pages[index], experiment.schedule(self._now).open
        left = eligibility.without(*(decision.arm for decision in assigned))
        for decision in assigned:
            if is_open[decision.arm] and eligibility.admits(decision.arm):
                seen_now = not (decision.seen or self._requests[index].get("defer"))
                if seen_now and not experiment.is_past_window(decision.number, self._now):
                    plays.count_deferred(experiment, decision)
                    self._now_seen.append(decision)
                page.append(self._answer(experiment, decision, "sticky"))
            elif arm := next(fallback.stand_ins(experiment, left, self._now), None):
                left = left.without(arm.position)
                ids = self._transaction.ids
                page.append(fallback.uncounted(ids, experiment, arm, "unavailable", self._now))
        return left

    def _draw(self, experiment: Experiment, wishes: dict[int, DrawRequest]) -> None:
        """Draws as far ahead as one allocation holds, and again if a cap is reached on the way."""
        indices, wanted, done = list(wishes), list(wishes.values()), 0
        crowd = len(self._requests) - len(indices)
        while done < len(indices):
            allocation = experiment.allocation(self._transaction.session, self._now, crowd)
            ahead = wanted[done : done + experiment.learner.stride(wanted[done:])]
            for picks in allocation.draw(ahead, self._transaction.random):
                still_open = self._hand_out(
                    experiment, indices[done], picks, experiment.schedule(self._now).today
                )
                done += 1
                if not still_open:
                    break

    def _hand_out(
        self, experiment: Experiment, index: int, picks: Sequence[Draw], day: int
    ) -> bool:
        """False if that used up an arm."""
        request, run, still_open = self._requests[index], experiment.record.run, True
        user, settings = mistakes.user_of(request), experiment.settings
        if picks and (settings.sticky or settings.context or "user_id" in request):
            for mistake in mistakes.in_choice(settings, request):
                experiment.count_mistake(mistake)
        earlier = self._assigned[run, user] if user and settings.sticky else []
        for arm, probability, vector, note in picks:
            number, slot = experiment.next_number(self._now), len(earlier)
            # Slots added to a sticky user's ranking were drawn as if they were its top.
            decision = DecisionRecord(
                run, number, arm, slot, user, probability, None if slot else vector, note or None
            )
            still_open &= experiment.hand_out(arm, day)
            if not request.get("defer"):
                plays.start_counting(experiment, decision)
            earlier.append(decision)
            self._made.append(decision)
            self._pages[index].append(self._answer(experiment, decision, "strategy"))
        return still_open

    def _answer(self, experiment: Experiment, decision: DecisionRecord, reason: Reason) -> Decision:
        record, arm = experiment.record, experiment.arms[decision.arm]
        return {
            "decision_id": self._transaction.ids.issue(arm.record, decision.number),
            "experiment": record.key,
            "arm": arm.key,
            "payload": arm.payload,
            "probability": decision.probability,
            "counted": True,
            "reason": reason,
        }
