"""An experiment in memory. Only the writer changes it, while it holds the experiment's row."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import add, attrgetter
from typing import Any

import numpy as np
from pydantic_core import to_json

from manyarms.engine.arm import Arm, Schedule
from manyarms.engine.changes import Changes
from manyarms.engine.feedback import Feedback
from manyarms.engine.ids import Ticket
from manyarms.engine.referee import Referee
from manyarms.engine.tailor import Tailor
from manyarms.errors import UnknownArm
from manyarms.learning import Allocation, Learner
from manyarms.schemas.settings import ExperimentSettings
from manyarms.store import Session, history
from manyarms.store.experiments import ARM_COUNTERS
from manyarms.store.records import (
    MICROSECONDS,
    ArmRecord,
    DecisionRecord,
    EditRecord,
    ExperimentRecord,
    Tally,
)

# A square this many times the rest leaves too few of their digits in a plain sum.
_SWAMPING = 1e9
_for_learner = attrgetter("strategy", "ends_at")


@lru_cache(maxsize=1024)
def read_settings(text: str) -> ExperimentSettings:
    return ExperimentSettings.model_validate_json(text)


class Experiment:
    def __init__(self, record: ExperimentRecord, arms: Sequence[ArmRecord], max_lag: float) -> None:
        self.arms: list[Arm] = []
        self.arms_by_key: dict[str, Arm] = {}
        self.changes = Changes()
        self.trusted = True
        """False after a failed transaction, when it may hold what the database does not."""
        self.record = record
        self.settings = read_settings(record.settings)
        self.feedback = Feedback.loads(record.feedback)
        self.referee = Referee(record.contest, self.settings, len(arms))
        record.contest = None
        self._max_lag = max_lag
        self._delays: Any = None
        """As the learner has them; None until it is loaded."""
        self._new_learner()
        self._schedule: Schedule | None = None
        self._revise(arms)

    def arm(self, key: str) -> Arm:
        try:
            return self.arms_by_key[key]
        except KeyError:
            raise UnknownArm(f"Experiment {self.record.key!r} has no arm {key!r}.") from None

    def arm_of(self, ticket: Ticket) -> Arm | None:
        if ticket.arm < len(self.arms) and self.arms[ticket.arm].record.nonce == ticket.nonce:
            return self.arms[ticket.arm]
        return None

    def schedule(self, now: float) -> Schedule:
        if self._schedule is None or now >= self._schedule.expires:
            self._schedule = Schedule(self.arms, self.settings, now)
        return self._schedule

    def allocation(self, session: Session, now: float, crowd: int = 0) -> Allocation:
        self.count()
        if allocation := self.learner.current(now, crowd):
            return allocation
        if self._delays is None:
            self._load_learner(session, now)
        taught, self._delays = self._delays, np.array(self.feedback.delays, np.float64)
        self.learner.record_delays(self._delays - taught)
        schedule = self.schedule(now)
        asks = self.settings.strategy.needs_verdict
        beaten = self.referee.beaten(schedule) if asks else schedule.nobody
        return self.learner.allocate(
            now,
            open=schedule.open,
            contending=schedule.contending,
            weights=schedule.weights,
            values=schedule.values,
            beaten=beaten,
            until=schedule.expires,
        )

    def _new_learner(self) -> None:
        settings = self._learner_settings = self.settings
        self.learner = Learner(
            settings.strategy,
            arm_count=len(self.arms),
            attributes=settings.context,
            binary=settings.reward.type == "binary",
            window_seconds=settings.reward.window_seconds,
            ends_at=settings.ends_at.timestamp() if settings.ends_at else None,
            max_lag=self._max_lag,
        )
        self.tailor = Tailor(self.learner)
        self._delays = None

    def _load_learner(self, session: Session, now: float) -> None:
        """From the history as far back as age matters, and then the counters."""
        run, start = self.record.run, now - self.learner.horizon(now)
        recent = (
            history.since(session, run, start, now, self.changes.tallies) if start < now else []
        )
        records = (arm.record for arm in self.arms)
        earlier = np.array([(r.n, r.total, r.squares, r.successes) for r in records], np.float64)
        if recent:
            table = np.array(recent, dtype=np.float64)
            np.subtract.at(earlier, table[:, 1].astype(np.intp), table[:, 3:])
        played = np.flatnonzero(earlier.any(axis=1))
        self.learner.record([start] * len(played), played, earlier[played], now=now, settled=True)
        self._delays = 0
        self._teach(recent)
        self.tailor.load(session, run, now, self.changes.cells)

    def _teach(self, tallies: Sequence[Tally]) -> None:
        ignored = self.settings.reward.missing == "ignore"
        for observed in {each.observed for each in tallies} if self._delays is not None else ():
            times, arms, sums = zip(
                *((each.time, each.arm, each[3:]) for each in tallies if each.observed == observed),
                strict=True,
            )
            self.learner.record(times, arms, sums, now=max(times), settled=observed or ignored)

    def next_number(self, now: float) -> int:
        record = self.record
        record.last_number = max(record.last_number + 1, int(now * MICROSECONDS))
        return record.last_number

    def is_past_window(self, number: int, now: float) -> bool:
        """Whether this decision is too old to be seen or rewarded."""
        return now - number / MICROSECONDS > self.settings.reward.window_seconds

    def hand_out(self, position: int, today: int) -> bool:
        """Counts a decision against the arm's caps. False if that uses the arm up."""
        arm = self.arms[position]
        arm.record.count_decision(today)
        self.changes.counted_arms.add(arm.record)
        if arm.capped and arm.is_used_up(today):
            if self._schedule:
                self._schedule = self._schedule.without(position)
            self.learner.expire()
            return False
        return True

    def count_mistake(self, name: str) -> None:
        self.feedback.count_mistake(name)
        self.changes.feedback_changed = True

    def book_play(self, decision: DecisionRecord) -> None:
        """Books a play that has earned nothing so far, in the second of its decision."""
        self.changes.booked[decision.number // MICROSECONDS, decision.arm, False][0] += 1
        if decision.note:
            self.tailor.note(decision, (1, 0, 0, 0))

    def book_reward(
        self, decision: DecisionRecord, plays: int, old: float, new: float, by_arm: bool
    ) -> None:
        """Revises what a play earned."""
        change = plays, new - old, new * new - old * old, (new > 0) - (old > 0)
        self._book((decision.number // MICROSECONDS, decision.arm, False), change)
        self.tailor.note(decision, change, by_arm=by_arm)

    def book_observation(self, time: int, arm: int, reward: float, plays: int) -> None:
        change = plays, plays * reward, plays * reward * reward, plays * (reward > 0)
        self._book((time, arm, True), change)
        self.learner.expire()

    def count(self) -> None:
        """Brings the counters and the learner up to what has been booked."""
        changes = self.changes
        tallies = [Tally(*key, *sums) for key, sums in changes.booked.items()]
        changes.booked.clear()
        changes.tallies += tallies
        for _, position, _, n, total, squares, successes in tallies:
            arm = self.arms[position].record
            arm.n += n
            arm.total += total
            arm.successes += successes
            changes.counted_arms.add(arm)
            if squares:
                arm.add_squares(squares)
                changes.blurred |= arm.successes > 0 and -squares > _SWAMPING * arm.squares
        self._teach(tallies)
        changes.cells += self.tailor.count()

    def relearn(self) -> None:
        """Drops the learner, here and on other replicas. The next is built from what is stored."""
        self.record.repairs += 1
        self._new_learner()

    def edit(
        self, now: float, by: str, action: str, details: Any, arms: Sequence[ArmRecord] = ()
    ) -> None:
        """Puts into effect, and on record, what the caller has changed in the records."""
        record, prior = self.record, self.settings.strategy.prior
        record.revision += 1
        for arm in arms:
            arm.revision = record.revision
        self._revise(arms)
        if self.settings.strategy.prior != prior:
            self.changes.counted_arms.update(arm.record for arm in self.arms)
        self.changes.counted_arms.update(arms)
        self.changes.edited_arms.update(arms)
        self.changes.edits.append(
            EditRecord(record.id, record.revision, now, by, action, to_json(details).decode())
        )

    def catch_up(
        self, record: ExperimentRecord, arms: Sequence[ArmRecord], entries: Iterable[history.Entry]
    ) -> None:
        """Takes in what other replicas have committed: the row, edited arms, and the journal."""
        known, self.record = self.record, record
        if record.revision != known.revision:
            self._revise(arms)
        if record.feedback != known.feedback:
            self.feedback = Feedback.loads(record.feedback)
        if record.contest not in (None, self.referee.contest.to_bytes()):
            self.referee = Referee(record.contest, self.settings, len(self.arms))
        record.contest = None
        for tallies, cells, names, counters in entries:
            for position, *values in counters:
                arm = self.arms[position]
                for name, value in zip(ARM_COUNTERS, values, strict=True):
                    setattr(arm.record, name, value)
                if arm.capped and arm.is_used_up(arm.record.day):
                    self.reschedule()
            self._teach(tallies)
            self.tailor.learn(names, cells)

    def _book(self, key: tuple[int, int, bool], change: Sequence[float]) -> None:
        booked = self.changes.booked
        booked[key] = list(map(add, booked[key], change))

    def _revise(self, arms: Iterable[ArmRecord]) -> None:
        self.settings = read_settings(self.record.settings)
        for arm in map(Arm, arms):
            self.arms[arm.position : arm.position + 1] = [arm]
            self.arms_by_key[arm.key] = arm
        if _for_learner(self.settings) != _for_learner(self._learner_settings):
            self._new_learner()
        self.learner.grow(len(self.arms))
        self.referee.revise(self.settings, len(self.arms))
        self.reschedule()

    def reschedule(self) -> None:
        self._schedule = None
        self.learner.expire()
