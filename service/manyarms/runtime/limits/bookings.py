"""What has been delivered of each booking, and the pace that follows from it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np

from manyarms.aggregates import volume
from manyarms.aggregates.reading import Aggregates
from manyarms.domain.arm import Arm
from manyarms.domain.experiment import Experiment
from manyarms.domain.tallies import Tally
from manyarms.durations import DAY, HOUR, QUARTER
from manyarms.models.pacing import plan
from manyarms.models.pacing.plan import BookingState, Pace
from manyarms.models.pacing.traffic import RECORD_DAYS, Forecast, OpenHours
from manyarms.runtime.limits.reservations import Reservations
from manyarms.store import experiments, limits
from manyarms.store.bulk import Writes
from manyarms.store.database import Session
from manyarms.store.sums import Periods
from manyarms.sums import ALL_TIME, Sums

_PACE_SECONDS = 1.0
"""A pace lasts no longer than this. A judgement: short beside any booking, and cheap to renew."""
_PRIOR_DECISIONS = 5
"""The weight of the prior in the share of decisions that get seen. A judgement."""
_SEEN_AFTER_END = 7 * DAY
"""How long after a booking's end its decisions may still be seen. A judgement."""


def current(experiment: Experiment, now: float) -> list[Arm]:
    """The booked arms whose decisions may yet be seen, archived ones included."""
    return [arm for arm in experiment.arms.booked() if now < arm.ends + _SEEN_AFTER_END]


def has_open_booking(experiment: Experiment, now: float) -> bool:
    """Whether finishing the experiment would cut a booking short. A paused one may be resumed."""
    return any(a.booked and now < a.ends and not a.record.archived for a in experiment.listed)


def history_needed(arms: Iterable[Arm], now: float, *, every_day: bool) -> Periods:
    """The part of the volume that their bookings are worked out from.

    Pacing a booking without a `starts_at` takes only its total. A report needs `every_day`, also
    of the arm's earlier bookings.
    """
    booked = [arm for arm in arms if arm.booked]
    starts = [0.0] if every_day and booked else [a.starts for a in booked if a.terms.starts_at]
    earliest = min([now - RECORD_DAYS * DAY - HOUR, *starts])
    return Periods(volume.VOLUME, max(_quarter_of(earliest), ALL_TIME + 1))


def has_unbooked_arm(experiment: Experiment, now: float) -> bool:
    """Whether a request gets an answer while every booking is ahead of its plan."""
    return any(not arm.booked and arm.is_live(now) for arm in experiment.listed)


def _quarter_of(time: float) -> int:
    return int(time // QUARTER * QUARTER)


class Booking:
    """One booked arm's counts. A play counts in the quarter of an hour of its decision."""

    def __init__(
        self, experiment: Experiment, arm: Arm, starts: float, edited_at: float, today: range
    ) -> None:
        self.arm = arm
        self.targeted = bool(arm.terms.targeting or experiment.settings.targeting)
        self.sold = arm.terms.deliver or 0
        self.starts, self.ends = starts, arm.ends
        self.counts_from = _quarter_of(starts) if arm.terms.starts_at else ALL_TIME
        self.unchanged_since = max(starts, _quarter_of(edited_at))
        self.lately = max(self.unchanged_since, today.start - len(today))
        """Since when the booking has had its present terms, but no earlier than yesterday."""
        self.replanned = max(self.lately, today.start)
        self.decisions = self.seen = 0
        """Over the arm's whole life, which is how the `caps` table counts."""
        self.delivered = self.before_today = self.before_replanned = 0
        self.decisions_lately = self.seen_lately = 0
        self.reservations = Reservations(arm)
        self.stored = 0
        """How many were seen on all replicas together, as last read from `caps`."""
        self.allowance = 0.0
        """How many more decisions it may have before the pace is set anew."""
        self.turns = (self.counts_from, *map(_quarter_of, (self.lately, self.replanned, today[0])))
        """The times that `add` compares with. Counts between two of them can be added at once."""

    def add(self, time: int, decisions: int, seen: int, excluded: int) -> None:
        first, lately, replanned, today = self.turns
        self.decisions += decisions
        self.seen += seen
        if time >= lately:
            self.decisions_lately += decisions
            self.seen_lately += seen
        if time >= first:
            self.delivered += (plays := seen - excluded)
            self.before_today += plays * (time < today)
            self.before_replanned += plays * (time < replanned)

    @property
    def held(self) -> int:
        return max(self.reservations.count, 0)

    @property
    def seen_rate(self) -> float:
        return self.seen_rate_given(prior=1)

    def seen_rate_given(self, prior: float) -> float:
        seen = max(self.seen_lately, 0)
        settled = max(self.decisions_lately - self.held, seen)
        return (seen + prior * _PRIOR_DECISIONS) / (settled + _PRIOR_DECISIONS)

    @property
    def most_seen(self) -> int:
        """What was sold, and the plays that do not count toward it."""
        return self.sold + self.seen - self.delivered

    @property
    def left(self) -> int:
        return self.most_seen - max(self.seen, self.stored)

    @property
    def most_decisions(self) -> int:
        """The cap on the arm's decisions. It rises by one for each lapsed reservation."""
        return self.decisions + self.left - self.held

    def can_be_seen(self, decided_at: float, *, ahead: bool) -> bool:
        """A decision whose reservation has lapsed needs a place that no other has reserved."""
        is_held = self.reservations.holds(decided_at, ahead=ahead)
        return decided_at < self.counts_from or self.left > (0 if is_held else self.held)


class Bookings:
    """An experiment's bookings. They are loaded afresh each day, and when one is edited."""

    def __init__(
        self,
        session: Session,
        experiment: Experiment,
        booked: Sequence[Arm],
        aggregates: Aggregates,
        now: float,
        *,
        every_day: bool = False,
    ) -> None:
        record = experiment.record
        edits = experiments.edit_times(session, record.id, {a.record.revision for a in booked})
        self.today = experiment.schedule(now).today
        history = history_needed(booked, now, every_day=every_day)
        found = aggregates.read(volume.IN_ALL, history, volume.HOLDS)
        periods, arms, _ = found[volume.VOLUME].between(history.start).rows()
        self.by_arm: dict[int, Booking] = {}
        for arm in booked:
            edited_at = edits.get(arm.record.revision, record.created_at)
            first = periods[arms == arm.position].min(initial=int(edited_at))
            starts = arm.starts if arm.terms.starts_at else float(max(first, record.created_at))
            self.by_arm[arm.position] = Booking(experiment, arm, starts, edited_at, self.today)
        self._created_at = record.created_at
        self._basis = aggregates.basis
        self._paced_at = now
        self._decisions_left = 0
        self._load(found[volume.VOLUME], found[volume.HOLDS])
        # Plan from the counts as of midnight, so that every replica makes the same plan.
        self._planned_hours = self._open_hours(found[volume.VOLUME], self.today.start)
        self.open_hours = self._open_hours(found[volume.VOLUME], int(now) + 1)
        """For reports: with today's decisions too, up to the time of loading."""
        self._release_lapsed(now)

    def count(self, tallies: Iterable[Tally]) -> None:
        """Also for tallies that are not committed yet, so that the next draw allows for them."""
        for tally in tallies:
            self._by_quarter[tally.time // QUARTER * QUARTER] += tally.count
            self._decisions_left -= tally.count
            if booking := self.by_arm.get(tally.arm):
                seen, is_out = tally.count * tally.seen, tally.is_excluded(self._basis)
                booking.add(tally.time, tally.count, seen, seen * is_out)
                if not tally.seen:
                    booking.reservations.add(tally.time, tally.count, ahead=tally.ahead)

    def traffic(self, now: float) -> Forecast:
        return Forecast(self._by_quarter, self._created_at, now)

    def progress(self) -> BookingState:
        rows = list(map(attrgetter(*BookingState._fields[1:]), self.by_arm.values()))
        return BookingState(np.array(list(self.by_arm)), *np.array(rows, np.float64).T)

    def is_due(self, now: float) -> bool:
        """Whether the pace must be set anew before the next draw."""
        return self._decisions_left <= 0 or not 0 <= now - self._paced_at < _PACE_SECONDS

    def expire(self) -> None:
        self._decisions_left = 0

    @property
    def stride(self) -> int:
        """How many requests may be drawn for at this pace."""
        return max(self._decisions_left, 1)

    def pace(self, now: float, *, by_clock: bool) -> Pace:
        self._release_lapsed(now)
        pace = plan.pace(
            self.progress(), self.traffic(now), self._planned_hours, self.today, by_clock=by_clock
        )
        for booking, allowance in zip(self.by_arm.values(), pace.allowance.tolist(), strict=True):
            booking.allowance = allowance
        self._paced_at, self._decisions_left = now, pace.stride
        return pace

    def take(self, arm: Arm) -> bool:
        """Counts one decision. False if that uses up the arm's allowance at this pace."""
        if booking := self.by_arm.get(arm.position):
            booking.allowance -= 1
            if booking.allowance <= 0:
                self.expire()
                return False
        return True

    def save(self, writes: Writes, tallies: Iterable[Tally]) -> None:
        """The commit fails if its plays, with those of other replicas, pass what was sold."""
        seen: Counter[int] = Counter()
        for tally in tallies:
            if tally.seen and tally.arm in self.by_arm:
                seen[tally.arm] += tally.count
        for position, change in sorted(seen.items()):
            booking = self.by_arm[position]
            key = booking.arm.record.experiment_id, position, limits.SEEN
            if change > 0:
                # `deliver` may have been lowered below what has been seen already.
                most = max(booking.most_seen, booking.seen)
                writes.add_rows(limits.TAKE, [(*key, booking.seen, change, most)])

    def read(self, session: Session) -> None:
        keys = [(b.arm.record.experiment_id, at, limits.SEEN) for at, b in self.by_arm.items()]
        stored = limits.used(session, keys)
        for position, booking in self.by_arm.items():
            booking.stored = stored.get((position, limits.SEEN), 0)
        self.expire()

    def _release_lapsed(self, now: float) -> None:
        for booking in self.by_arm.values():
            booking.reservations.release_lapsed(now)

    def _load(self, counts: Sums, unseen: Sums) -> None:
        by_quarter = counts.between(ALL_TIME + 1)
        periods, arms, sums = by_quarter.rows()
        quarters, places = np.unique(periods, return_inverse=True)
        totals = np.bincount(places, sums[:, 0]).astype(np.int64)
        self._by_quarter = Counter(dict(zip(quarters.tolist(), totals.tolist(), strict=True)))
        # What came before the history counts only for bookings without a `starts_at`.
        earlier = counts.between(ALL_TIME, ALL_TIME + 1) - Sums.of(ALL_TIME, arms, sums)
        turns = np.unique([ALL_TIME, *(t for b in self.by_arm.values() for t in b.turns)])
        by_turn = Sums.of(turns[turns.searchsorted(periods, "right") - 1], arms, sums)
        for period, arm, (decisions, _, seen, excluded) in self._booked_rows(earlier + by_turn):
            self.by_arm[arm].add(period, decisions, seen, excluded)
        for period, arm, (deferred, ahead, *_) in self._booked_rows(unseen):
            self.by_arm[arm].reservations.add(period, deferred, ahead=False)
            self.by_arm[arm].reservations.add(period, ahead, ahead=True)

    def _open_hours(self, counts: Sums, until: int) -> OpenHours:
        """From the decisions before `until`. A booking without targeting is always open."""
        edges = self.today.start + HOUR * np.arange(-7 * 24, 25)
        periods, arms, sums = counts.between(edges[0], min(edges[-1], until)).rows()
        hours, made = (periods - edges[0]) // HOUR, sums[:, 0]
        booked = list(self.by_arm.values())
        since = np.array([b.unchanged_since if b.targeted else np.inf for b in booked])
        own = np.zeros((len(since), len(edges) - 1))
        for row in np.flatnonzero(np.isfinite(since)):
            is_own = (arms == booked[row].arm.position) & (periods + QUARTER > since[row])
            np.add.at(own[row], hours[is_own], made[is_own])
        on_record = (since[:, None] <= edges[:-1]) & (edges[1:] <= until)
        overall = np.bincount(hours, made, len(edges) - 1).astype(np.float64)
        return OpenHours.of(self.today.start, own, overall, on_record)

    def _booked_rows(self, counts: Sums) -> Iterable[tuple[int, int, list[int]]]:
        periods, arms, sums = counts.rows()
        booked = np.isin(arms, list(self.by_arm))
        rows = periods[booked].tolist(), arms[booked].tolist(), sums[booked].astype(int).tolist()
        return zip(*rows, strict=True)
