"""Choosing arms: answers what needs no draw, and draws for the rest in bulk."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson

from manyarms.engine import signals
from manyarms.engine.aggregates.tallies import Tally
from manyarms.engine.decisions import fallback, gates, leaving
from manyarms.engine.decisions.amending import Amendments
from manyarms.engine.decisions.fallback import Slate
from manyarms.engine.decisions.history import is_seen, tallies_of
from manyarms.engine.experiments.live import LiveExperiment
from manyarms.engine.writer.retries import Overdue, Retry
from manyarms.engine.writer.transaction import Transaction
from manyarms.errors import Problem
from manyarms.learning import ANY_ARM, PLAIN, Draw, DrawRequest, Eligibility
from manyarms.schemas.fields import as_text
from manyarms.schemas.settings import ExperimentSettings
from manyarms.schemas.traffic import ChooseRequest, Decision, Reason
from manyarms.store import log
from manyarms.store.log import Logged
from manyarms.store.records import DecisionRecord

# Reading the requests' lists takes time too, so a draw is made after this many listed arms.
_MOST_LISTED_AT_ONCE = 20_000
_FEW_ARMS = 200


def choose(transaction: Transaction, requests: Sequence[ChooseRequest]) -> list[Slate | Problem]:
    """As if the requests had come one by one."""
    by_key = defaultdict(list)
    for index, request in enumerate(requests):
        by_key[request["experiment"]].append(index)
    chooser, by_experiment = _Chooser(transaction, requests), {}
    for key, indices in by_key.items():
        try:
            experiment = transaction.experiment(key)
            if experiment.is_overdue(transaction.now) and not experiment.awaits_rebuild:
                raise transaction.retry(Overdue(experiment.record.id))
            by_experiment[experiment] = indices
        except Retry as retry:
            chooser.problems.update(dict.fromkeys(indices, retry))
    chooser.look_up_users(by_experiment)
    for experiment, indices in by_experiment.items():
        chooser.serve(experiment, indices)
    return chooser.finish()


class _Chooser:
    """Requests go by their index in the batch."""

    def __init__(self, transaction: Transaction, requests: Sequence[ChooseRequest]) -> None:
        self.problems: dict[int, Problem] = {}
        self._transaction = transaction
        self._now = transaction.now
        self._ids = transaction.state.ids
        self._requests = requests
        self._slates: list[Slate] = [[] for _ in requests]
        self._amendments = Amendments(transaction)
        self._assigned: defaultdict[tuple[str | None, int], list[Logged]] = defaultdict(list)
        self._made: list[DecisionRecord] = []
        self._made_sticky: list[DecisionRecord] = []
        self._all_plain = True

    def look_up_users(self, by_experiment: dict[LiveExperiment, list[int]]) -> None:
        users = {
            (user, experiment.record.run)
            for experiment, indices in by_experiment.items()
            if (experiment.settings.sticky and experiment.record.status == "running")
            or leaving.is_winding_down(experiment, self._now)
            for index in indices
            if (user := signals.user_of(self._requests[index]))
        }
        for logged in log.of_users(self._transaction.session, users):
            self._assigned[logged.decision.user_id, logged.decision.run].append(logged)
        if capped := [
            (experiment, user)
            for experiment, indices in by_experiment.items()
            if experiment.caps_frequency
            for index in indices
            if (user := signals.user_of(self._requests[index]))
        ]:
            self._transaction.frequencies.look_up(capped)

    def serve(self, experiment: LiveExperiment, indices: list[int]) -> None:
        pending: dict[int, DrawRequest] = {}
        new_users: set[str] = set()
        by_user, listed = experiment.settings.sticky or experiment.caps_frequency, 0
        experiment.keep_pace(self._now)
        for place, index in enumerate(indices):
            request = self._requests[index]
            user = signals.user_of(request) if by_user else None
            # A returning user's answer may depend on what the requests before it are about to get.
            waits = user and pending and (user in new_users or self._holds_capped(experiment, user))
            if waits or listed > _MOST_LISTED_AT_ONCE:
                if not self._draw(experiment, pending) or (
                    not waits and self._transaction.is_late()
                ):
                    self._postpone(indices[place:])
                    return
                pending, new_users, listed = {}, set(), 0
            try:
                if wanted := self._draw_request(experiment, index, user):
                    pending[index] = wanted
                    if user:
                        new_users.add(user)
            except Problem as problem:
                self.problems[index] = problem
            listed += len(request.get("arms") or ()) + len(request.get("exclude") or ())
        self._draw(experiment, pending)

    def finish(self) -> list[Slate | Problem]:
        writes = self._transaction.writes
        log.add_decisions(writes, self._made, plain=self._all_plain)
        log.add_sticky(writes, self._made_sticky)
        self._amendments.save()
        return [
            self.problems.get(index) or slate or fallback.none_eligible(self._requests[index])
            for index, slate in enumerate(self._slates)
        ]

    def _holds_capped(self, experiment: LiveExperiment, user: str) -> bool:
        assigned = self._assigned[user, experiment.record.run]
        return any(experiment.arms[each.decision.arm].capped for each in assigned)

    def _used_up_by(self, experiment: LiveExperiment, user: str | None) -> list[int]:
        if user and experiment.caps_frequency:
            return self._transaction.frequencies.used_up(experiment, user)
        return []

    def _postpone(self, indices: Sequence[int]) -> None:
        self.problems.update(dict.fromkeys(indices, self._transaction.retry()))

    def _draw_request(
        self, experiment: LiveExperiment, index: int, user: str | None
    ) -> DrawRequest | None:
        """Fills the slots that need no draw, and says what the others need."""
        request, settings = self._requests[index], experiment.settings
        assigned = self._assigned[user, experiment.record.run] if user else ()
        if reason := gates.why_uncounted(experiment, request, bool(assigned)):
            self._slates[index] = self._uncounted(experiment, request, reason)
            if assigned and leaving.leaver(experiment, request, self._now):
                for logged in assigned:
                    self._amendments.leave(experiment, logged, self._now)
            return None
        eligibility, slots = gates.eligibility_of(experiment, request), fallback.slot_count(request)
        if assigned:
            eligibility = self._repeat(experiment, index, assigned[:slots], eligibility)
            slots -= len(assigned)
        if slots <= 0:
            return None
        if user and (used_up := self._used_up_by(experiment, user)):
            eligibility = eligibility.without(*used_up)
        context = _learned_from(settings, request) if settings.attributes else None
        played = not request.get("defer") and settings.reward.missing == "zero"
        if played and context is None and slots == 1 and eligibility is ANY_ARM:
            return PLAIN
        return DrawRequest(eligibility, slots, context, played)

    def _uncounted(
        self, experiment: LiveExperiment, request: ChooseRequest, reason: Reason
    ) -> Slate:
        winner, now, user = experiment.record.winner, self._now, signals.user_of(request)
        may_use_cap = (
            winner is not None
            and reason == "finished"
            and experiment.is_open(experiment.arms[winner], now)
            and not gates.crawler(experiment, request)
            and winner not in self._used_up_by(experiment, user)
        )
        arms = fallback.arms_for(
            experiment, request, now, fallback.first_for(reason), capped_winner=may_use_cap
        )
        slate = [fallback.uncounted(self._ids, experiment, arm, reason, now) for arm in arms]
        if may_use_cap and arms[0].capped:
            # Logged as a decision that is never seen, it uses the cap and is no play.
            number = self._transaction.state.numbers.take(now)
            decision = DecisionRecord(
                number, experiment.record.run, arms[0].position, 0, False, 1.0
            )
            experiment.take_from_caps(arms[0])
            if user and arms[0].terms.max_per_user:
                self._transaction.frequencies.take(
                    experiment, user, arms[0].position, number, seen=True
                )
            self._made.append(decision)
            self._transaction.granted[slate[0]["decision_id"]] = experiment, decision
            self._transaction.record(experiment, _tallies(experiment, [decision]))
        return slate

    def _repeat(
        self,
        experiment: LiveExperiment,
        index: int,
        assigned: Sequence[Logged],
        eligibility: Eligibility,
    ) -> Eligibility:
        """Gives a returning user their arms again. Returns what is left for further slots."""
        slate, deferred = self._slates[index], self._requests[index].get("defer")
        left = eligibility.without(*(each.decision.arm for each in assigned))
        for logged in assigned:
            position = logged.decision.arm
            if (
                experiment.is_open(experiment.arms[position], self._now)
                and eligibility.admits(position)
                and self._amendments.has_place(experiment, logged)
            ):
                if deferred or is_seen(logged):
                    self._amendments.note_showing(experiment, logged.decision, seen=is_seen(logged))
                slate.append(answer := self._answer(experiment, logged.decision, "sticky"))
                if is_seen(logged):
                    self._amendments.sight(experiment, logged)
                elif not deferred and (first := self._amendments.sight(experiment, logged)):
                    self._transaction.granted[answer["decision_id"]] = experiment, first
                    self._amendments.flush()
            elif arm := next(fallback.stand_ins(experiment, left, self._now), None):
                left = left.without(arm.position)
                slate.append(
                    fallback.uncounted(self._ids, experiment, arm, "unavailable", self._now)
                )
        return left

    def _draw(self, experiment: LiveExperiment, pending: dict[int, DrawRequest]) -> bool:
        """Draws again whenever an arm is used up on the way. False if time ran out."""
        transaction, indices, wanted, done = (
            self._transaction,
            list(pending),
            list(pending.values()),
            0,
        )
        crowd = len(self._requests) - len(indices)
        while done < len(indices):
            # Every small experiment gets a first draw, so that a costly one cannot starve it.
            if (done or len(experiment.arms) > _FEW_ARMS) and transaction.is_late():
                self._postpone(indices[done:])
                return False
            allocation, rest = experiment.allocation(self._now, crowd), wanted[done:]
            made: list[DecisionRecord] = []
            ahead = rest[: experiment.stride(rest)]
            for draws in allocation.draw(ahead, transaction.state.random):
                still_open = self._hand_out(experiment, indices[done], draws, made)
                done += 1
                if not still_open:
                    break
            transaction.record(experiment, _tallies(experiment, made))
        return True

    def _hand_out(
        self,
        experiment: LiveExperiment,
        index: int,
        draws: Sequence[Draw],
        made: list[DecisionRecord],
    ) -> bool:
        """False if that used up an arm."""
        transaction, request, settings = (
            self._transaction,
            self._requests[index],
            experiment.settings,
        )
        run, user, seen = experiment.record.run, signals.user_of(request), not request.get("defer")
        if draws and (
            settings.attributes or (user is None and (settings.sticky or "user_id" in request))
        ):
            for name in signals.in_choice(settings, request):
                transaction.signal(experiment, name)
        assigned = self._assigned[user, run] if user and settings.sticky else None
        slot, still_open = len(assigned or ()), True
        for position, probability, propensities, features in draws:
            number = transaction.state.numbers.take(self._now)
            # Slots added to a sticky user's ranking were drawn as if they were its top.
            on_top = None if slot else propensities
            decision = DecisionRecord(number, run, position, slot, seen, probability, on_top, user)
            if assigned is None:
                decision.user_order = number if user else None
                self._made.append(decision)
            else:
                decision.user_order = slot
                assigned.append(Logged(decision, []))
                self._made_sticky.append(decision)
            if features or settings.attributes or "arms" in request or "exclude" in request:
                _describe(decision, features, settings, request, first=not self._slates[index])
                self._all_plain = False
            if (arm := experiment.arms[position]).capped:
                still_open &= experiment.take_from_caps(arm)
                self._amendments.note_showing(experiment, decision, seen=seen)
            made.append(decision)
            self._slates[index].append(answer := self._answer(experiment, decision, "strategy"))
            transaction.granted[answer["decision_id"]] = experiment, decision
            slot += 1
        return still_open

    def _answer(
        self, experiment: LiveExperiment, decision: DecisionRecord, reason: Reason
    ) -> Decision:
        arm = experiment.arms[decision.arm]
        return {
            "decision_id": self._ids.issue(arm.record, decision.number),
            "experiment": experiment.record.key,
            "arm": arm.key,
            "payload": arm.payload,
            "probability": decision.probability,
            "counted": True,
            "reason": reason,
        }


def _tallies(experiment: LiveExperiment, made: Sequence[DecisionRecord]) -> list[Tally]:
    return tallies_of([Logged(each, []) for each in made], experiment.exclusions)


def _learned_from(settings: ExperimentSettings, request: ChooseRequest) -> dict[str, Any]:
    """The attributes in `context` as text, and those in `features` as they were sent."""
    sent = request.get("context") or {}
    named = {name: sent[name] for name in settings.attributes if name in sent}
    for name in settings.context:
        if (value := named.get(name)) is not None:
            named[name] = as_text(value)
    return named


def _describe(
    decision: DecisionRecord,
    features: bytes | None,
    settings: ExperimentSettings,
    request: ChooseRequest,
    *,
    first: bool,
) -> None:
    """Of a ranking, only the first decision holds the request's lists, which may be long."""
    decision.features = features
    if settings.attributes and request.get("context"):
        decision.context = orjson.dumps(_learned_from(settings, request)).decode()
    allowed, barred = request.get("arms"), request.get("exclude")
    if first and (allowed is not None or barred):
        decision.eligibility = orjson.dumps({"arms": allowed, "exclude": barred}).decode()
