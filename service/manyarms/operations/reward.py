"""The path of a reward, a click or a sighting, each of which is applied exactly once.

A route hands a `RewardEvent` to `Engine.apply`, which queues it. The writer passes all that are
waiting to `apply_all`, and commits what that adds to the transaction before any receipt is sent.
"""

import json
import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

from manyarms.domain import amounts, diagnostics
from manyarms.domain.enrolment import override_of
from manyarms.domain.events import RewardEvent
from manyarms.domain.experiment import unknown_decision
from manyarms.domain.history import has_left, is_seen, last_sight, outcomes_of, total_of
from manyarms.domain.ids import DecisionReference
from manyarms.domain.users import bucket_of
from manyarms.errors import (
    InvalidRequest,
    NoOpenDecision,
    Problem,
    RewardConflict,
)
from manyarms.operations import erased_users, tracking
from manyarms.operations.attribution import Attribution
from manyarms.operations.deduplication import EventIds, digests_of, digests_of_order
from manyarms.operations.keen_visitors import Weights
from manyarms.operations.outcomes import OutcomeWriter
from manyarms.runtime.live import LiveExperiment
from manyarms.schemas.fields import names_user
from manyarms.schemas.traffic import Receipt
from manyarms.store import log
from manyarms.store.records import MICROSECONDS, DecisionRecord, EventRecord, History, OutcomeRecord
from manyarms.writer.retries import Retry
from manyarms.writer.revising import revise_row
from manyarms.writer.transaction import Transaction

_Opened = dict[int, tuple[LiveExperiment, RewardEvent]]
"""Each event with its experiment, by its index in the batch."""
_ZONE_SECONDS = 14 * 3600
"""The most that a wrong time zone backdates an event. An older one predates the experiment."""


def track_all(
    transaction: Transaction, events: Sequence[RewardEvent]
) -> list[tuple[tracking.Spread, list[Receipt | Problem]]]:
    """Each event's rewards, with a receipt or a `Retry` for each."""
    spreads = tracking.spread(transaction, events)
    rewards = [reward for spread in spreads for reward in spread.rewards]
    receipts = iter(apply_all(transaction, rewards))
    return [(spread, list(islice(receipts, len(spread.rewards)))) for spread in spreads]


def apply_all(transaction: Transaction, events: Sequence[RewardEvent]) -> list[Receipt | Problem]:
    """As if the events had come one by one, and each order ahead of its refunds."""
    erased_users.drop_from(transaction, events)
    receipts: dict[int, Receipt | Problem] = {}
    opened: _Opened = {}
    for index, event in enumerate(events):
        try:
            experiment = transaction.experiment(event.experiment)
            if event.within:
                event.within.check(experiment.record.key)
            if event.metric_key:
                event.metric = experiment.event_number(event.metric_key)
            if (event.reward or 0) < 0:
                readers = experiment.readers(event.metric)
                is_ordinary = amounts.can_be_negative(readers.first) and not event.refunds
                event.is_refund = event.event_id is not None and not is_ordinary
                event.is_passed_over = event.is_tracked and not readers.read_values
            opened[index] = experiment, event
        except Problem as problem:
            receipts[index] = problem.without_frames()
    batch = _RewardBatch(transaction, list(opened.values()))
    # Once an event must wait for the next commit, so must its experiment's later ones.
    retries: dict[LiveExperiment, Retry] = {}
    for index in _orders_before_refunds(opened):
        experiment, event = opened[index]
        try:
            receipts[index] = retries.get(experiment) or batch.apply(experiment, event)
        except Retry as retry:
            receipts[index] = retries[experiment] = retry.without_frames()
        except Problem as problem:
            receipts[index] = problem.without_frames()
    batch.save()
    return [receipts[index] for index in range(len(events))]


def _orders_before_refunds(opened: _Opened) -> Iterable[int]:
    """The indices in order, except that a refund moves to just after the order that it names."""
    refunds = {at: (owner, event.refunds) for at, (owner, event) in opened.items() if event.refunds}
    if not refunds:
        return opened
    orders = {(owner, event.event_id): at for at, (owner, event) in opened.items()}
    later = {at: max(orders.get(order, 0), at) for at, order in refunds.items()}
    return sorted(opened, key=lambda at: (later.get(at, at), at in later))


class _RewardBatch:
    def __init__(
        self, transaction: Transaction, events: Sequence[tuple[LiveExperiment, RewardEvent]]
    ) -> None:
        """Reads ahead what the events will need, with at most one query for each kind of row."""
        self._transaction, self._now = transaction, transaction.now
        self._attribution = Attribution(transaction, events)
        self._outcomes = OutcomeWriter(transaction)
        self._digests: dict[tuple[int, int, str | None], list[bytes]] = {}
        digests, capped_users, late_users = [], [], set()
        named = []
        for experiment, event in events:
            if event.late_user_id and experiment.settings.sticky:
                late_users.add((event.late_user_id, experiment.record.run))
            if event.event_id or experiment.frequency_capped or experiment.settings.overrides:
                named.append((experiment, event, self._attribution.named_by(experiment, event)))
        self._given_users: list[DecisionRecord] = []
        users = (
            _user_of(event, history) or event.late_user_id
            for experiment, event, history in named
            if (event.event_id and self._may_be_linked(history))
            or (experiment.settings.overrides and history and not is_seen(history))
        )
        transaction.people.look_up(filter(None, users))
        for experiment, event, history in named:
            for user in self._ids_of(event, history) if event.event_id else ():
                digests += self._digests_of(experiment, event, history, user)
                digests += digests_of_order(experiment, event, history, user)
            user = history.decision.user_id if history and not is_seen(history) else None
            if user and experiment.frequency_capped:
                capped_users.append((experiment, user))
        if capped_users:
            transaction.frequencies.look_up(capped_users)
        self._event_ids = EventIds(transaction.session, digests)
        self._event_starts: dict[LiveExperiment, dict[int, int]] = {}
        """Those of the experiments for which events from before their start have come."""
        self._weights = Weights()
        self._rankings = transaction.people.assignments(late_users) if late_users else {}
        """The decisions that the sticky ones among the late users have so far."""

    def apply(self, experiment: LiveExperiment, event: RewardEvent) -> Receipt:
        named, history = event.decision, self._attribution.named_by(experiment, event)
        self._check(experiment, event, history)
        if named and not named.counted:
            return self._receipt("ignored", experiment, event, named) | {"reason": "uncounted"}
        # A refund is exempt, since its order may be stored under a placeholder such as "null".
        if event.attribution == "user" and not (names_user(event.user_id) or event.refunds):
            return self._no_decision(experiment, event, diagnostics.PLACEHOLDER_USER)
        if event.event_id and (original := self._original_of(experiment, event, history)):
            return self._receipt("duplicate", experiment, event, original)
        # A test account may have a decision from before, but is now shown another arm.
        if experiment.settings.overrides and event.user_id and not event.is_refund:
            ids = self._transaction.people.ids_of(event.user_id)
            if forced := override_of(experiment, ids):
                return {
                    "status": "ignored",
                    "decision_id": None,
                    "arm": forced,
                    "reason": "uncounted",
                }

        # Find the decision, if the event does not name it outright.
        if event.refunds:
            order = self._event_ids.first_filed(
                [
                    digest
                    for user in self._ids_of(event, history)
                    for digest in digests_of_order(experiment, event, history, user)
                ]
            )
            if order is None:
                return self._no_decision(experiment, event, diagnostics.NO_DECISION)
            if history := self._attribution.by_number(order.number, order.run):
                settings = experiment.settings.rewards_of(event.metric)
                earlier = outcomes_of(history, event.metric)
                left = amounts.left_of_order(settings, event.refunds, order.reward, earlier)
                amounts.check_refund(-(event.reward or 0), left)
        elif event.attribution == "arm":
            history = self._waiting_on(experiment, event)
        if not (target := history.decision if history else named):
            is_old = (event.time or math.inf) < experiment.record.created_at - _ZONE_SECONDS
            return self._no_decision(experiment, event, None if is_old else diagnostics.NO_DECISION)

        # Leave out what comes too late. Retention may have deleted such a decision by now.
        if history and _came_after_leaving(event, history):
            return self._receipt("ignored", experiment, event, target) | {"reason": "uncounted"}
        is_late = self._is_late(experiment, event, target.number, history)
        if is_late and event.reward is not None and not event.first_number:
            self._transaction.add_diagnostic(experiment, diagnostics.LATE)
        if is_late or (history and not self._may_be_shown(experiment, event, history)):
            return self._receipt("ignored", experiment, event, target) | {"reason": "late"}
        if history is None:
            raise self._unmatched(experiment, unknown_decision())

        if self._is_test_accounts(experiment, event, history):
            # The decision stays unseen, but gets its user so that a click cannot count it either.
            if event.late_user_id:
                self._set_late_user_id(experiment, history, event.late_user_id)
            return self._receipt("ignored", experiment, event, target) | {"reason": "uncounted"}

        if event.reward is None:
            is_new = self._add_sighting(experiment, event, history)
        else:
            is_new = self._add_reward(experiment, event, event.reward, history)
        if is_new:
            self._attribution.note_change(history)
        return self._receipt("applied" if is_new else "duplicate", experiment, event, target)

    def save(self) -> None:
        self._attribution.finish()
        self._outcomes.save()
        self._event_ids.save(writes := self._transaction.writes)
        log.set_users(writes, self._given_users)
        for experiment, starts in self._event_starts.items():
            revise_row(writes, experiment.record, event_starts=json.dumps(starts), due_at=self._now)
            self._transaction.mark_edited(experiment)

    def _check(
        self, experiment: LiveExperiment, event: RewardEvent, history: History | None
    ) -> None:
        named = event.decision
        if named and experiment.arm_of(named) is None:
            raise unknown_decision()
        if named and not history and named.number < experiment.record.first_number:
            # The id is from before a reset. Links outlive that, so a click is no sign of trouble.
            if event.reward is None or event.public:
                raise unknown_decision()
            raise self._unmatched(experiment, unknown_decision())
        if event.arm is not None:
            experiment.arm(event.arm)
        if event.reward is None:
            return
        if event.metric and event.attribution == "arm":
            raise InvalidRequest("With this `metric`, send a `decision_id` or a `user_id`.")
        logged = len(history.outcomes) if history else 0
        amounts.check_event(experiment.readers(event.metric), event, event.reward, logged)

    def _ids_of(self, event: RewardEvent, history: History | None) -> Sequence[str | None]:
        user = _user_of(event, history)
        if user and self._may_be_linked(history):
            return self._transaction.people.ids_of(user)
        return [user]

    def _may_be_linked(self, history: History | None) -> bool:
        """A decision is read along with its user's link, unless it got that user only since."""
        return history is None or bool(history.place or self._given_users)

    def _digests_of(
        self,
        experiment: LiveExperiment,
        event: RewardEvent,
        history: History | None,
        user: str | None,
    ) -> list[bytes]:
        """They are needed to read ahead, to look for a retry and to file, but hashed only once."""
        if (key := (id(event), id(history), user)) not in self._digests:
            self._digests[key] = digests_of(experiment, event, history, user)
        return self._digests[key]

    def _original_of(
        self, experiment: LiveExperiment, event: RewardEvent, history: History | None
    ) -> EventRecord | None:
        """The earlier event with this `event_id`, if this one is a retry."""
        for user in self._ids_of(event, history):
            digests = self._digests_of(experiment, event, history, user)
            if original := self._event_ids.original(digests):
                break
        else:
            return None
        readers = experiment.readers(event.metric)
        if amounts.as_read(readers, original.reward) != amounts.as_read(readers, event.reward or 0):
            raise RewardConflict(
                f"This `event_id` was sent with the reward {original.reward:g}. "
                "Send a correction or refund under a new `event_id`."
            )
        if history:
            # File the original under this retry's names too, as the next retry may use them.
            self._event_ids.file(digests, original, original.reward)
        return original

    def _waiting_on(self, experiment: LiveExperiment, event: RewardEvent) -> History:
        if history := self._attribution.newest_waiting(experiment, event):
            return history
        problem = NoOpenDecision(
            f"No decision for arm {event.arm!r} is waiting for a reward. Call /choose first, or "
            f"send plays made elsewhere to POST /experiments/{experiment.record.key}/observations."
        )
        raise self._unmatched(experiment, problem)

    def _is_late(
        self, experiment: LiveExperiment, event: RewardEvent, number: int, history: History | None
    ) -> bool:
        time = event.time or self._now
        oldest = time - experiment.settings.reward.window_seconds
        if history and _corrects_an_order(event, history):
            return False
        if history and experiment.settings.sticky and (user := history.decision.user_id):
            # A sticky user's window opens anew at each sighting. A first reward counts as one.
            if event.reward is None or not is_seen(history) or last_sight(history, time) >= oldest:
                return False
            # A visit from a device that was not yet linked is logged on that device's decision.
            theirs = self._attribution.on_all_devices(user, experiment.record.run)
            return not any(oldest <= last_sight(other, time) <= time for other in theirs)
        return number / MICROSECONDS < oldest

    def _may_be_shown(
        self, experiment: LiveExperiment, event: RewardEvent, history: History
    ) -> bool:
        """False for a deferred decision whose place in a booking or frequency cap has gone."""
        return is_seen(history) or event.deferred or self._outcomes.has_place(experiment, history)

    def _is_test_accounts(
        self, experiment: LiveExperiment, event: RewardEvent, history: History
    ) -> bool:
        """Whether the event would make a play of a decision whose user has an override."""
        if not experiment.settings.overrides or is_seen(history):
            return False
        user = history.decision.user_id or event.late_user_id
        return bool(user and override_of(experiment, self._transaction.people.ids_of(user)))

    def _add_sighting(
        self, experiment: LiveExperiment, event: RewardEvent, history: History
    ) -> bool:
        """False if the event says nothing new."""
        user, was_seen = event.late_user_id, is_seen(history)
        got_user = bool(user and self._set_late_user_id(experiment, history, user))
        if event.deferred:
            return got_user
        self._outcomes.sight(experiment, history)
        return got_user or not was_seen

    def _set_late_user_id(self, experiment: LiveExperiment, history: History, user: str) -> bool:
        """Gives an anonymous decision to the user who turns out to have it. False if it cannot."""
        decision, sticky = history.decision, experiment.settings.sticky
        # Erasure leaves the order, so a sighting that is sent again cannot bring the id back.
        if decision.user_id is not None or decision.user_order is not None:
            return False
        if sticky:
            # Choosing relies on a user's slots having no gap, and no arm twice.
            people = self._transaction.people
            ranking = self._rankings.setdefault((people.ids_of(user)[0], decision.run), [])
            arms = [earlier.decision.arm for earlier in ranking]
            if decision.slot != len(arms) or decision.arm in arms:
                return False
        # The decision's tally changes if an exclusion names the user.
        self._outcomes.begin(experiment, history)
        decision.user_id, decision.user_order = user, decision.slot if sticky else decision.number
        if sticky:
            if person := people.linked.get(user):
                person.hold(decision, ranking)
            ranking.append(history)
            self._outcomes.note_assignment(experiment, decision)
        if is_seen(history):
            self._outcomes.note_showing(experiment, decision)
        self._given_users.append(decision)
        return True

    def _add_reward(
        self, experiment: LiveExperiment, event: RewardEvent, reward: float, history: History
    ) -> bool:
        """False if the event says nothing new."""
        readers, earlier = experiment.readers(event.metric), outcomes_of(history, event.metric)
        may_repeat = bool(earlier) and event.event_id is None
        if may_repeat and amounts.is_retry(readers, event, reward, earlier):
            return False
        order = _order_of(event, earlier) if event.is_refund else None
        total = earlier[-1].total if earlier else None
        amount = amounts.taken(readers, event, reward, earlier, order)
        if amount is not None:
            total = amounts.add(readers.first, total, amount)
        if event.event_id is not None:
            digests = self._digests_of(experiment, event, history, _user_of(event, history))
            self._event_ids.file(digests, history.decision, reward)
        # A refund is dated with its order, so that the two mature together.
        time = (
            (order.time or history.decision.time)
            if order
            else min(event.time or self._now, self._now)
        )
        is_gain = (amount or 0) > 0 and all((old.amount or 0) <= 0 for old in earlier)
        outcome = self._outcomes.add(
            experiment, history, amount or 0.0, total, time, event.attribution
        )
        outcome.event_id, outcome.metric = event.event_id, event.metric
        # Logged, since the sums must come out the same after a later link or an erasure.
        outcome.bucket = bucket_of(history.decision, history.place) if history.place else None
        if amount != reward or may_repeat:
            outcome.value = reward
        if event.is_refund:
            outcome.refunds, outcome.corrects = event.refunds, (order or outcome).ordinal
        else:
            self._transaction.add_diagnostic(experiment, f"{diagnostics.EVENTS}{event.metric}")
            if time < experiment.event_starts.get(event.metric, 0):
                starts = self._event_starts.setdefault(experiment, dict(experiment.event_starts))
                starts[event.metric] = min(starts[event.metric], int(time))
        if is_gain and not (
            event.metric or event.attribution == "arm" or experiment.settings.sticky
        ):
            self._weights.assign(experiment, history, outcome)
        self._transaction.add_diagnostic(experiment, diagnostics.APPLIED)
        if not event.metric:
            self._transaction.entry(experiment).rewarded_at = self._now
        return True

    def _no_decision(
        self, experiment: LiveExperiment, event: RewardEvent, why: str | None
    ) -> Receipt:
        # A repeat is no new sign of trouble. Nor is any event while new users get no decision.
        if why and not event.first_number and experiment.record.status == "running":
            self._transaction.add_diagnostic(experiment, why)
        return {"status": "ignored", "decision_id": None, "arm": None, "reason": "no_decision"}

    def _unmatched(self, experiment: LiveExperiment, problem: Problem) -> Problem:
        self._transaction.add_diagnostic(experiment, diagnostics.UNKNOWN)
        return problem

    def _receipt(
        self,
        status: Literal["applied", "duplicate", "ignored"],
        experiment: LiveExperiment,
        event: RewardEvent,
        target: DecisionRecord | DecisionReference | EventRecord,
    ) -> Receipt:
        arm, decision_id = experiment.arms[target.arm], event.decision_id
        if event.decision is None or event.decision.number != target.number:
            decision_id = self._transaction.ids.issue(arm.record, target.number)
        return {"status": status, "decision_id": decision_id, "arm": arm.key}


def _user_of(event: RewardEvent, history: History | None) -> str | None:
    return history.decision.user_id if history else event.user_id


def _corrects_an_order(event: RewardEvent, history: History) -> bool:
    return event.is_refund and bool(event.refunds or (total_of(history, event.metric) or 0) > 0)


def _came_after_leaving(event: RewardEvent, history: History) -> bool:
    """Whether its user had by then been served the winner, rather than their own arm."""
    return (
        event.attribution == "user"
        and has_left(history, event.time or math.inf)
        and not _corrects_an_order(event, history)
    )


def _order_of(refund: RewardEvent, earlier: Sequence[OutcomeRecord]) -> OutcomeRecord | None:
    """The one that it names, or else the latest."""
    orders = [old for old in earlier if old.sent > 0]
    named = [order for order in orders if refund.refunds and order.event_id == refund.refunds]
    return (named or orders)[-1] if orders else None
