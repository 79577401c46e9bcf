"""A choice, from its request to the rows that the writer commits.

`Engine.choose` queues the requests on the event loop, and answers from memory if the database is
away. `choose_all` then runs on the writer, for all the requests of one commit. It gives uncounted
answers and sticky users' own arms first, draws for the rest in bulk, and logs the new decisions.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson

from manyarms.domain import diagnostics, enrolment, fallback, split_hash
from manyarms.domain.arm import Arm
from manyarms.domain.enrolment import WhyUncounted
from manyarms.domain.fallback import Slate, UncountedSlate
from manyarms.domain.history import is_seen, tallies_of
from manyarms.domain.people import Person
from manyarms.domain.users import user_of
from manyarms.errors import NeedsUser, Problem
from manyarms.models.learning.requests import ANY_ARM, PLAIN, Draw, DrawRequest, Eligibility
from manyarms.models.stats.propensities import CONTROL
from manyarms.operations.outcomes import OutcomeWriter
from manyarms.operations.past_events import Past
from manyarms.runtime.live import LiveExperiment
from manyarms.schemas.fields import as_text
from manyarms.schemas.settings import ExperimentSettings
from manyarms.schemas.traffic import ChooseRequest, Decision, Reason
from manyarms.store import log
from manyarms.store.records import DecisionRecord, History, RecentHistory
from manyarms.writer.backlog import Waiting
from manyarms.writer.dispatcher import open_experiments
from manyarms.writer.retries import Overdue, Retry
from manyarms.writer.transaction import Transaction

_MOST_LISTED_AT_ONCE = 20_000
"""Reading `arms` and `exclude` takes time, so the time budget is checked after this many keys."""
_FEW_ARMS = 200
"""Up to this many, an experiment's first draw in a commit is too cheap to put off."""


def choose_ahead(
    transaction: Transaction, requests: Sequence[ChooseRequest]
) -> list[Slate | Problem]:
    """For deferred requests whose visitors have yet to come."""
    return choose_all(transaction, requests, ahead=True)


def choose_all(
    transaction: Transaction, requests: Sequence[ChooseRequest], *, ahead: bool = False
) -> list[Slate | Problem]:
    """Gives the answers that the requests would get if they came one by one."""
    by_key = defaultdict(list)
    for index, request in enumerate(requests):
        by_key[request["experiment"]].append(index)
    chooser, by_experiment = _Chooser(transaction, requests, ahead), {}
    for key, indices in by_key.items():
        try:
            experiment = transaction.experiment(key)
            if experiment.is_overdue(transaction.now) and not experiment.awaits_rebuild:
                raise transaction.retry(Overdue(experiment.record.id))
            if ahead:
                enrolment.check_needs_no_user(experiment, transaction.now)
            by_experiment[experiment] = indices
        except (Retry, NeedsUser) as problem:
            chooser.problems.update(dict.fromkeys(indices, problem))
    chooser.look_up_users(by_experiment)
    for experiment, indices in by_experiment.items():
        chooser.serve(experiment, indices)
    return chooser.finish()


class _Chooser:
    """Serves the requests of one commit, which it refers to by their index."""

    def __init__(
        self, transaction: Transaction, requests: Sequence[ChooseRequest], ahead: bool
    ) -> None:
        self._ahead = ahead
        self.problems: dict[int, Problem] = {}
        self._transaction = transaction
        self._now, self._ids = transaction.now, transaction.ids
        self._requests = requests
        self._slates: list[Slate] = [[] for _ in requests]
        self._outcome_writer = OutcomeWriter(transaction)
        self._assigned: defaultdict[tuple[str | None, int], list[RecentHistory]] = defaultdict(list)
        """By a person's first id and a sticky run, their decisions in the order of their slots."""
        self._linked: dict[str | None, Person] = {}
        self._past: Past | None = None
        self._made: list[DecisionRecord] = []
        self._made_sticky: list[DecisionRecord] = []
        self._unrecorded: list[History] = []
        self._all_plain = not ahead
        """Whether no decision has a context, features or lists, so the short insert will do."""

    def look_up_users(self, by_experiment: dict[LiveExperiment, list[int]]) -> None:
        users = [
            (experiment, user)
            for experiment, indices in by_experiment.items()
            if experiment.user_setting
            for index in indices
            if (user := user_of(self._requests[index]))
        ]
        if not users:
            return
        people = self._transaction.people
        people.look_up(user for _, user in users)
        self._linked.update(people.linked.items())
        sticky = {
            (user, experiment.record.run)
            for experiment, user in users
            if experiment.settings.sticky
            if experiment.record.status == "running"
            or enrolment.is_winding_down(experiment, self._now)
        }
        self._assigned.update(people.assignments(sticky).items())
        theirs = ((people.ids_of(user), run) for user, run in sticky)
        if new := [ids for ids, run in theirs if (ids[0], run) not in self._assigned]:
            self._past = Past(self._transaction, new)
        if capped := [pair for pair in users if pair[0].frequency_capped]:
            self._transaction.frequencies.look_up(capped)

    def serve(self, experiment: LiveExperiment, indices: list[int]) -> None:
        """Gathers the requests that need a draw, and draws for as many at once as it can."""
        pending: dict[int, DrawRequest] = {}
        new_users: set[str] = set()
        by_user, listed = bool(experiment.settings.sticky or experiment.frequency_capped), 0
        experiment.caps.keep_pace(experiment, self._now)
        for place, index in enumerate(indices):
            request = self._requests[index]
            if self._ahead and index - 1 in pending and request is self._requests[index - 1]:
                pending[index] = pending[index - 1]
                continue
            user = user_of(request) if by_user else None
            if user in self._linked:
                user = self._linked[user].ids[0]
            # A returning user's answer may depend on what the requests before it are about to get.
            waits = user and pending and (user in new_users or self._has_cap(experiment, user))
            if waits or listed > _MOST_LISTED_AT_ONCE:
                if not self._draw(experiment, pending) or (
                    not waits and self._transaction.over_time_budget()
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

    def _has_cap(self, experiment: LiveExperiment, user: str) -> bool:
        assigned = self._assigned[user, experiment.record.run]
        return any(experiment.arms[history.decision.arm].capped for history in assigned)

    def _postpone(self, indices: Sequence[int]) -> None:
        self.problems.update(dict.fromkeys(indices, self._transaction.retry()))

    def _draw_request(
        self, experiment: LiveExperiment, index: int, user: str | None
    ) -> DrawRequest | None:
        """Fills the slots that need no draw, and says what the others need."""
        request, settings = self._requests[index], experiment.settings
        if self._linked or settings.overrides:
            person = self._linked.get(request.get("user_id"))
            request = enrolment.as_person(experiment, request, person)
        assigned = self._assigned[user, experiment.record.run] if user else ()
        if why := enrolment.why_uncounted(experiment, request, bool(assigned)):
            self._slates[index] = self._uncounted(experiment, request, why)
            if assigned and enrolment.is_return_after_finish(
                experiment, request, why.reason, self._now
            ):
                for history in assigned:
                    self._outcome_writer.leave(experiment, history, self._now)
            return None
        eligibility = enrolment.eligibility_of(experiment, request)
        slots = fallback.slot_count(request)
        if assigned:
            self._slates[index], eligibility = self._repeat(
                experiment, request, assigned[:slots], eligibility
            )
            slots -= len(assigned)
        if slots <= 0:
            return None
        if experiment.frequency_capped:
            withheld = self._transaction.frequencies.withheld(experiment, user)
            eligibility = eligibility.without(*withheld) if withheld else eligibility
        context = _learned_from(settings, request) if experiment.attributes else None
        # Most that are chosen ahead get seen, so an exact strategy must not give all one arm.
        played = (not request.get("defer") or self._ahead) and settings.reward.missing == "zero"
        place = request["user_id"] if user and not assigned else None
        uniform = split_hash.uniform_of(experiment, place) if place else None
        # One shared object stands for the commonest request, which lets the draw take a shortcut.
        if played and context is None and uniform is None and slots == 1 and eligibility is ANY_ARM:
            return PLAIN
        return DrawRequest(eligibility, slots, context, played, uniform)

    def _uncounted(
        self, experiment: LiveExperiment, request: ChooseRequest, why: WhyUncounted
    ) -> Slate:
        now, reason = self._now, why.reason
        due = CONTROL if why.left_out_by else experiment.record.winner
        may_use_cap = reason != "forced" and self._has_room(experiment, request, due)
        arms = fallback.arms_for(experiment, request, why, now, may_use_cap=may_use_cap)
        slate = [fallback.uncounted(self._ids, experiment, arm, reason, now) for arm in arms]
        if may_use_cap and arms[0].capped:
            decision = self._use_caps(experiment, arms[0], user_of(request))
            self._transaction.granted[slate[0]["decision_id"]] = experiment, decision
        return UncountedSlate(slate, why)

    def _has_room(
        self, experiment: LiveExperiment, request: ChooseRequest, arm: int | None
    ) -> bool:
        """Whether that arm's caps allow this request to have it."""
        if arm is None or not experiment.is_open(experiment.arms[arm], self._now):
            return False
        return not enrolment.is_from_crawler(request) and not (
            experiment.frequency_capped
            and arm in self._transaction.frequencies.withheld(experiment, user_of(request))
        )

    def _use_caps(self, experiment: LiveExperiment, arm: Arm, user: str | None) -> DecisionRecord:
        """Logs an uncounted answer as an unseen decision, which uses caps but is no play."""
        number = self._transaction.new_number()
        decision = DecisionRecord(number, experiment.record.run, arm.position, 0, False, 1.0)
        experiment.caps.take(arm)
        if user and arm.terms.max_per_user:
            self._transaction.frequencies.take(experiment, user, arm.position, number, seen=True)
        self._made.append(decision)
        self._unrecorded.append(History(decision, []))
        self._record(experiment)
        return decision

    def _repeat(
        self,
        experiment: LiveExperiment,
        request: ChooseRequest,
        assigned: Sequence[RecentHistory],
        eligibility: Eligibility,
    ) -> tuple[Slate, Eligibility]:
        """A sticky user's own arms or their stand-ins, and the arms left for further slots."""
        slate, now = [], self._now
        left = eligibility.without(*(history.decision.arm for history in assigned))
        for history in assigned:
            position = history.decision.arm
            # A cap on decisions stops only new users, since a return is no new decision.
            if (
                experiment.arms[position].is_live(now)
                and eligibility.admits(position)
                and self._outcome_writer.has_place(experiment, history)
            ):
                slate.append(self._show_again(experiment, request, history))
            elif arm := next(fallback.stand_ins(experiment, left, now), None):
                left = left.without(arm.position)
                slate.append(fallback.uncounted(self._ids, experiment, arm, "unavailable", now))
        return slate, left

    def _show_again(
        self, experiment: LiveExperiment, request: ChooseRequest, history: RecentHistory
    ) -> Decision:
        outcome_writer = self._outcome_writer
        answer = self._answer(experiment, history.decision, "sticky")
        if is_seen(history):
            outcome_writer.note_showing(experiment, history.decision)
            outcome_writer.sight(experiment, history)
        elif request.get("defer"):
            outcome_writer.note_showing(experiment, history.decision, seen=False)
        elif first := outcome_writer.sight(experiment, history):
            self._transaction.granted[answer["decision_id"]] = experiment, first
            outcome_writer.flush()
        return answer

    def _draw(self, experiment: LiveExperiment, pending: dict[int, DrawRequest]) -> bool:
        """Draws again whenever an arm is used up on the way. False if time ran out."""
        transaction, issue = self._transaction, self._decide
        indices, wanted = list(pending), list(pending.values())
        # Replicas split a crowd among them. Each would otherwise allocate more often than one does.
        done, crowd = 0, len(self._requests) - len(indices) + transaction.remote_entries
        while done < len(indices):
            # Every small experiment gets a first draw, so that a costly one cannot starve it.
            if (done or len(experiment.arms) > _FEW_ARMS) and transaction.over_time_budget():
                self._postpone(indices[done:])
                return False
            allocation, rest = experiment.allocation(self._now, crowd), wanted[done:]
            for draws in allocation.draw(rest[: experiment.stride(rest)], transaction.random):
                index = indices[done]
                done += 1
                if not issue(experiment, self._requests[index], draws, self._slates[index]):
                    break
            self._record(experiment)
        return True

    def _decide(
        self,
        experiment: LiveExperiment,
        request: ChooseRequest,
        draws: Sequence[Draw],
        slate: Slate,
    ) -> bool:
        """Adds a decision to the `slate` for each draw. False if that outdates the allocation."""
        transaction, settings = self._transaction, experiment.settings
        run, user, seen = experiment.record.run, user_of(request), not request.get("defer")
        needs_user = bool(settings.sticky or experiment.frequency_capped)
        attributes = experiment.attributes
        if draws and (attributes or (user is None and (needs_user or "user_id" in request))):
            for name in diagnostics.in_choice(settings, request, needs_user=needs_user):
                transaction.add_diagnostic(experiment, name)
        assigned = past = person = None
        if user and settings.sticky:
            person = self._linked.get(user)
            assigned = self._assigned[first_id := person.ids[0] if person else user, run]
            past = self._past.frozen(first_id, settings) if self._past else None
        slot, still_open = len(assigned or ()), True
        for position, probability, propensities, features in draws:
            number = transaction.new_number()
            # Propensities hold for the top slot only. A slot that is added to a sticky user's
            # ranking was drawn as if it were the top, so its propensities are dropped too.
            on_top = None if slot else propensities
            decision = DecisionRecord(number, run, position, slot, seen, probability, on_top, user)
            decision.ahead = self._ahead or None
            self._unrecorded.append(history := History(decision, []))
            if assigned is None:
                decision.user_order = number if user else None
                self._made.append(decision)
            else:
                decision.user_order, decision.past = slot, None if slot else past
                if person:
                    person.hold(decision, assigned)
                assigned.append(history)
                self._made_sticky.append(decision)
                self._outcome_writer.note_assignment(experiment, decision)
            if features or attributes or "arms" in request or "exclude" in request:
                _describe(decision, features, settings, request, first=not slate)
                self._all_plain = False
            if (arm := experiment.arms[position]).capped:
                still_open &= experiment.caps.take(arm)
                self._outcome_writer.note_showing(experiment, decision, seen=seen)
            slate.append(answer := self._answer(experiment, decision, "strategy"))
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

    def _record(self, experiment: LiveExperiment) -> None:
        """Has the strategy and the journal take in the decisions since the last call."""
        made, self._unrecorded = self._unrecorded, []
        self._transaction.record(experiment, tallies_of(made, experiment.exclusions))

    def finish(self) -> list[Slate | Problem]:
        """Hands the new rows to the transaction, which the writer commits next."""
        log.add_decisions(self._transaction.writes, self._made, plain=self._all_plain)
        log.add_sticky(self._transaction.writes, self._made_sticky)
        self._outcome_writer.save()
        return [
            self.problems.get(index) or slate or fallback.none_eligible(self._requests[index])
            for index, slate in enumerate(self._slates)
        ]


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


def log_returns(transaction: Transaction, returns: Sequence[Waiting]) -> Sequence[object]:
    """Logs the returns after a finish that were answered while the database was away."""
    experiments = open_experiments(transaction, [waiting.key[0] for waiting in returns])
    transaction.people.look_up(waiting.key[1] for waiting in returns)
    by_user = {
        (one, experiment.record.run): (experiment, since)
        for experiment, ((_, user), since, _) in zip(experiments, returns, strict=True)
        if not isinstance(experiment, Problem)
        for one in transaction.people.ids_of(user)
    }
    outcome_writer = OutcomeWriter(transaction)
    for history in log.of_users(transaction.session, by_user):
        experiment, since = by_user[history.decision.user_id or "", history.decision.run]
        outcome_writer.leave(experiment, history, since)
    outcome_writer.save()
    return experiments
