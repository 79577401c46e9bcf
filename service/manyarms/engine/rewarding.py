"""Applying rewards, each exactly once."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from manyarms.engine import mistakes, plays
from manyarms.engine.claims import Claim, unknown_decision
from manyarms.engine.experiment import Experiment
from manyarms.engine.ledger import Ledger
from manyarms.engine.transaction import Transaction
from manyarms.errors import Forbidden, InvalidReward, NoOpenDecision, Problem, RewardConflict
from manyarms.schemas.fields import PLACEHOLDER_IDS
from manyarms.schemas.settings import RewardSettings
from manyarms.schemas.traffic import Receipt
from manyarms.store.records import DecisionRecord
from manyarms.strategies import delay_bucket


def settle_all(transaction: Transaction, claims: Sequence[Claim]) -> list[Receipt | Problem]:
    clerk = _Clerk(transaction, claims)
    receipts: list[Receipt | Problem] = []
    for claim in claims:
        try:
            receipts.append(clerk.settle(claim))
        except Problem as problem:
            receipts.append(problem)
    clerk.ledger.save()
    return receipts


def outcome_of(receipt: Receipt | Problem) -> str:
    if isinstance(receipt, Problem):
        return receipt.code
    return receipt.get("reason") or receipt["status"]


def check_reward(settings: RewardSettings, reward: float) -> None:
    if settings.type == "binary" and reward not in (0, 1):
        raise InvalidReward(
            f"This experiment's rewards are binary, 0 or 1, not {reward:g}. "
            'For amounts, create an experiment with "reward": {"type": "real"}.'
        )
    if settings.min is not None and reward < settings.min:
        raise InvalidReward(f"{reward:g} is below this experiment's `min` of {settings.min:g}.")
    if settings.max is not None and reward > settings.max:
        raise InvalidReward(f"{reward:g} is above this experiment's `max` of {settings.max:g}.")


class _Clerk:
    def __init__(self, transaction: Transaction, claims: Sequence[Claim]) -> None:
        self._transaction = transaction
        self._now = transaction.now
        self.ledger = Ledger(transaction, claims)

    def settle(self, claim: Claim) -> Receipt:
        experiment = self._experiment_of(claim)
        if claim.reward is not None:
            _check_claim(experiment.settings.reward, claim, claim.reward)
        ticket = claim.ticket
        if ticket and not ticket.counted:
            receipt = self._receipt("ignored", experiment, claim, ticket.arm, ticket.number)
            return {**receipt, "reason": "uncounted"}
        if claim.user_id in PLACEHOLDER_IDS:
            return _no_decision(experiment, mistakes.PLACEHOLDER_USER)
        decision = self.ledger.named_by(experiment, claim)
        if event := self.ledger.events.repeated_by(experiment, claim, decision):
            if event.reward != claim.reward:
                raise RewardConflict(
                    f"This `event_id` was sent with the reward {event.reward:g}. "
                    "Send a correction or refund under a new `event_id`."
                )
            if decision:
                # So that it stays a duplicate when the user moves on to another arm.
                self.ledger.events.add(experiment, claim, decision, event.reward)
            return self._receipt("duplicate", experiment, claim, event.arm, event.number)

        if claim.arm is not None:
            decision = self._waiting_on(experiment, claim.arm)
        if not (named := ticket or decision):
            return _no_decision(experiment, mistakes.NO_DECISION)
        arm, number = named.arm, named.number
        # This comes before asking for the row, which may have been pruned.
        if experiment.is_past_window(number, self._now):
            experiment.feedback.late += claim.reward is not None
            experiment.changes.feedback_changed = True
            return {**self._receipt("ignored", experiment, claim, arm, number), "reason": "late"}
        if decision is None:
            raise _note_unknown(experiment, unknown_decision())
        applied = self._apply(experiment, claim, decision)
        if applied:
            self.ledger.note_change(decision)
        return self._receipt("applied" if applied else "duplicate", experiment, claim, arm, number)

    def _experiment_of(self, claim: Claim) -> Experiment:
        if claim.ticket is None:
            return self._transaction.experiment(str(claim.experiment))
        experiment = self._transaction.find(claim.experiment)
        if experiment is None or experiment.arm_of(claim.ticket) is None:
            raise unknown_decision()
        if claim.ticket.number < experiment.record.first_number:
            problem = unknown_decision()
            # Links outlive a reset, so a visitor's click is no sign of trouble.
            stray = claim.reward is not None and not claim.public
            raise _note_unknown(experiment, problem) if stray else problem
        return experiment

    def _waiting_on(self, experiment: Experiment, key: str) -> DecisionRecord:
        arm = experiment.arm(key)
        if decision := self.ledger.newest_waiting(experiment, arm):
            return decision
        problem = NoOpenDecision(
            f"No decision for arm {arm.key!r} is waiting for a reward. Call /choose first, or send "
            f"plays made elsewhere to POST /experiments/{experiment.record.key}/observations."
        )
        raise _note_unknown(experiment, problem)

    def _apply(self, experiment: Experiment, claim: Claim, decision: DecisionRecord) -> bool:
        """False if the claim says nothing new."""
        reward, old_total, settings = claim.reward, decision.total, experiment.settings.reward
        if reward is None:
            if decision.seen:
                return False
            plays.count_deferred(experiment, decision)
            return True

        total = _add(settings, old_total, reward)
        if claim.event_id is not None:
            if reward < 0 and settings.min is not None and total < settings.min:
                raise InvalidReward(f"This refund would leave {total:g}, below the `min`.")
            self.ledger.events.add(experiment, claim, decision, reward)
        elif reward == decision.reward or (reward == 0 and old_total is not None):
            return False
        elif decision.reward:
            raise RewardConflict(
                f"This decision already has the reward {decision.reward:g}. "
                "To add to it, or to take a refund off it, send an `event_id`."
            )
        else:
            decision.reward = reward
        plays.set_total(experiment, decision, total, by_arm=claim.arm is not None)

        feedback = experiment.feedback
        feedback.applied += 1
        feedback.last_applied_at = self._now
        # A reward by arm reaches the newest decision, not its own, so its delay means nothing.
        if total and not old_total and claim.arm is None:
            feedback.delays[delay_bucket(self._now - decision.time)] += 1
            experiment.referee.time(decision, self._now)
        return True

    def _receipt(
        self,
        status: Literal["applied", "duplicate", "ignored"],
        experiment: Experiment,
        claim: Claim,
        arm: int,
        number: int,
    ) -> Receipt:
        decision_id = claim.decision_id
        if claim.ticket is None or claim.ticket.number != number:
            decision_id = self._transaction.ids.issue(experiment.arms[arm].record, number)
        return {"status": status, "decision_id": decision_id, "arm": experiment.arms[arm].key}


def _check_claim(settings: RewardSettings, claim: Claim, reward: float) -> None:
    if claim.public and settings.type != "binary":
        raise Forbidden("A browser key cannot send real rewards. Send them from your server.")
    # A refund may be below the minimum, as long as the decision's total is not.
    is_refund = reward < 0 and claim.event_id is not None and settings.type == "real"
    if not is_refund:
        check_reward(settings, reward)


def _add(settings: RewardSettings, total: float | None, reward: float) -> float:
    if not total:
        return reward
    if settings.type == "binary":
        return 1.0
    # In decimal, so that a full refund leaves exactly nothing.
    return float(Decimal(repr(total)) + Decimal(repr(reward)))


def _no_decision(experiment: Experiment, mistake: str) -> Receipt:
    # While it is paused or finished, no new user gets a decision.
    if experiment.record.status == "running":
        experiment.count_mistake(mistake)
    return {"status": "ignored", "decision_id": None, "arm": None, "reason": "no_decision"}


def _note_unknown(experiment: Experiment, problem: Problem) -> Problem:
    experiment.feedback.unknown += 1
    experiment.changes.feedback_changed = True
    return problem
