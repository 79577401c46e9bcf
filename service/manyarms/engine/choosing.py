"""Choosing arms. The draws happen inside the transaction, so stickiness and caps are exact."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

from manyarms.crawlers import is_crawler
from manyarms.engine import fallback, plays
from manyarms.engine.allocation import Eligibility
from manyarms.engine.arm import Arm
from manyarms.engine.experiment import Experiment
from manyarms.engine.transaction import Transaction
from manyarms.errors import Problem
from manyarms.schemas.traffic import ChooseRequest, Decision, Reason
from manyarms.store import decisions as store
from manyarms.store.records import DecisionRecord

Page = list[Decision]
"""A decision for each slot. A choice is a page of one."""


def choose_all(transaction: Transaction, requests: Sequence[ChooseRequest]) -> list[Page | Problem]:
    chooser = _Chooser(transaction, requests)
    pages: list[Page | Problem] = []
    for request in requests:
        try:
            pages.append(chooser.fill(request))
        except Problem as problem:
            pages.append(problem)
    chooser.save()
    return pages


def slot_count(request: ChooseRequest) -> int:
    return cast(int, request.get("count", 1))


def why_uncounted(experiment: Experiment, request: ChooseRequest) -> Reason | None:
    if request.get("force") is not None:
        return "forced"
    if experiment.record.status != "running":
        return cast(Reason, experiment.record.status)
    if (user_agent := request.get("user_agent")) and is_crawler(user_agent):
        return "bot"
    return None


class _Chooser:
    def __init__(self, transaction: Transaction, requests: Sequence[ChooseRequest]) -> None:
        self._transaction = transaction
        self._now = transaction.now
        self._made: list[DecisionRecord] = []
        self._seen_since: list[DecisionRecord] = []
        self._assigned: defaultdict[tuple[int, str | None], list[DecisionRecord]]
        self._assigned = defaultdict(list)
        keys = {request["experiment"] for request in requests}
        sticky_runs = {
            key: experiment.record.run
            for key in keys
            if (experiment := transaction.find(key)) and experiment.settings.sticky
        }
        if sticky_runs:
            users = {
                (sticky_runs[request["experiment"]], user)
                for request in requests
                if request["experiment"] in sticky_runs and (user := request.get("user_id"))
            }
            for decision in store.of_users(transaction.session, users):
                self._assigned[decision.run, decision.user_id].append(decision)

    def save(self) -> None:
        self._transaction.session.write(store.ADD_DECISIONS, self._made)
        self._transaction.session.write(store.SAVE_OUTCOMES, self._seen_since)

    def fill(self, request: ChooseRequest) -> Page:
        experiment = self._transaction.experiment(request["experiment"])
        count = slot_count(request)
        if reason := why_uncounted(experiment, request):
            ids = self._transaction.ids
            return fallback.uncounted_page(ids, experiment, request, count, reason, self._now)

        eligibility = fallback.eligibility_of(experiment, request)
        page: Page = []
        assigned: list[DecisionRecord] = []
        if experiment.settings.sticky and (user := request.get("user_id")):
            assigned = self._assigned[experiment.record.run, user]
            if assigned:
                page, eligibility = self._repeat(experiment, request, assigned[:count], eligibility)
        for slot in range(len(assigned), count):
            decision = self._draw(experiment, request, slot, eligibility)
            if decision is None:
                break
            assigned.append(decision)
            page.append(self._answer(experiment, decision, "strategy"))
            if slot + 1 < count:
                eligibility = eligibility.without(decision.arm)
        if not page:
            raise fallback.none_eligible(experiment)
        return page

    def _draw(
        self, experiment: Experiment, request: ChooseRequest, slot: int, eligibility: Eligibility
    ) -> DecisionRecord | None:
        allocation = experiment.allocation(self._transaction.session, self._now)
        offer = allocation.offer(eligibility)
        if offer is None:
            return None
        position, probability = offer.draw(self._transaction.random)
        decision = DecisionRecord(
            experiment.record.run,
            experiment.next_number(self._now),
            position,
            slot,
            request.get("user_id"),
            probability,
            # Of a ranking, only the top slot counts toward the verdict.
            None if slot else offer.vector,
        )
        experiment.hand_out(experiment.arms[position], allocation.schedule.today)
        if not request.get("defer"):
            plays.start_counting(experiment, decision)
        self._made.append(decision)
        return decision

    def _repeat(
        self,
        experiment: Experiment,
        request: ChooseRequest,
        assigned: Sequence[DecisionRecord],
        eligibility: Eligibility,
    ) -> tuple[Page, Eligibility]:
        """A returning user's slots, and what is left for any further ones."""
        is_open = experiment.schedule(self._now).open
        left = Eligibility(eligibility.allowed, eligibility.barred | {d.arm for d in assigned})
        page = []
        for decision in assigned:
            if is_open[decision.arm] and eligibility.admits(decision.arm):
                if not decision.seen and not request.get("defer"):
                    plays.count_deferred(experiment, decision)
                    self._seen_since.append(decision)
                page.append(self._answer(experiment, decision, "sticky"))
            elif arm := next(fallback.stand_ins(experiment, left, self._now), None):
                left = left.without(arm.position)
                page.append(self._stand_in(experiment, arm))
        return page, left

    def _stand_in(self, experiment: Experiment, arm: Arm) -> Decision:
        return fallback.uncounted(self._transaction.ids, experiment, arm, "unavailable", self._now)

    def _answer(self, experiment: Experiment, decision: DecisionRecord, reason: Reason) -> Decision:
        record, arm = experiment.record, experiment.arms[decision.arm]
        return {
            "decision_id": self._transaction.ids.issue(record.id, decision.arm, decision.number),
            "experiment": record.key,
            "arm": arm.key,
            "payload": arm.payload,
            "probability": decision.probability,
            "counted": True,
            "reason": reason,
        }
