"""Frequency caps: when each user was last shown the arms that have one.

A user has one row in an experiment, which keeps only the showings that still count. So the work
does not grow with their history. A person's row is that of their first id, and takes over the
showings that their devices had before they were linked.
"""

from collections.abc import Sequence

from msgspec import Struct, field, msgpack

from manyarms.domain.arm import Arm
from manyarms.domain.experiment import Experiment
from manyarms.domain.people import People
from manyarms.domain.users import frequency_key
from manyarms.runtime.limits.reservations import reservation_seconds
from manyarms.store import limits as store
from manyarms.store.bulk import Writes
from manyarms.store.database import Session
from manyarms.store.records import MICROSECONDS, FrequencyRecord


class _Showing(Struct, array_like=True, gc=False):
    arm: int
    number: int
    """The number of the decision that was shown."""
    time: float
    seen: bool
    """Until it is seen, the showing is a reservation."""


class _Row(Struct, gc=False):
    experiment: Experiment
    digest: bytes
    showings: list[_Showing]
    version: int = 0
    changed: bool = False
    emptied: list["_Row"] = field(default_factory=list)
    """The rows of devices whose showings it has taken over."""


_decode = msgpack.Decoder(list[_Showing]).decode
_encode = msgpack.Encoder().encode


class Frequencies:
    """The rows that one commit uses. It fails if another replica changes one of them first."""

    def __init__(self, session: Session, people: People, secret: bytes, now: float) -> None:
        self._session, self._people, self._secret, self._now = session, people, secret, now
        self._rows: dict[tuple[str, int], _Row] = {}

    def look_up(self, users: Sequence[tuple[Experiment, str]]) -> None:
        """Reads many at once. Any other user is read when first needed."""
        wanted = {}
        self._people.look_up(user for _, user in users)
        for experiment, user in users:
            ids = self._people.ids_of(user)
            if (key := (ids[0], experiment.record.id)) not in self._rows:
                rows = [_Row(experiment, frequency_key(one, self._secret), []) for one in ids]
                self._rows[key] = rows[0]
                for row in rows:
                    wanted[row.digest, experiment.record.id] = rows[0], row
        for record in store.frequencies_of(self._session, wanted):
            first, row = wanted[record.user_digest, record.experiment_id]
            row.version, arms = record.version, row.experiment.arms
            if row is not first:
                first.emptied.append(row)
            # An unknown arm means that the experiment was edited, so this commit will fail anyway.
            first.showings += [
                showing
                for showing in _decode(record.showings)
                if showing.arm < len(arms) and self._now < _end_of(showing, arms[showing.arm])
            ]

    def withheld(self, experiment: Experiment, user: str | None) -> list[int]:
        """The arms that the user may not be shown now. Without a user, no cap could be kept."""
        if user is None:
            return experiment.frequency_capped
        shown = [showing.arm for showing in self._row(experiment, user).showings]
        return [
            position
            for position in set(shown)
            if (cap := experiment.arms[position].terms.max_per_user)
            and shown.count(position) >= cap.count
        ]

    def can_be_seen(self, experiment: Experiment, user: str, arm: int, number: int) -> bool:
        showings = self._row(experiment, user).showings
        is_reserved = any(showing.number == number and not showing.seen for showing in showings)
        return is_reserved or arm not in self.withheld(experiment, user)

    def take(self, experiment: Experiment, user: str, arm: int, number: int, *, seen: bool) -> None:
        """Adds a showing. If the decision was deferred, that replaces its reservation."""
        row = self._row(experiment, user)
        row.showings = [other for other in row.showings if other.seen or other.number != number]
        row.showings.append(_Showing(arm, number, self._now, seen))
        row.changed = True

    def give_back(self, experiment: Experiment, user: str, number: int) -> None:
        row = self._row(experiment, user)
        row.showings = [showing for showing in row.showings if showing.number != number]
        row.changed = True

    def save(self, writes: Writes) -> None:
        # Every replica writes rows in the same order, so that none deadlock.
        changed = (row for row in self._rows.values() if row.changed)
        records = sorted(self._record(one) for row in changed for one in (row, *row.emptied))
        writes.add_rows(store.SAVE_FREQUENCIES, map(tuple, records))

    def _row(self, experiment: Experiment, user: str) -> _Row:
        if (key := (self._people.ids_of(user)[0], experiment.record.id)) not in self._rows:
            self.look_up([(experiment, user)])
        return self._rows[key]

    def _record(self, row: _Row) -> FrequencyRecord:
        arms, key = row.experiment.arms, (row.digest, row.experiment.record.id)
        # Versions follow the clock, so that a row that is deleted and made again repeats none.
        version = max(row.version + 1, int(self._now * MICROSECONDS))
        ends = [_end_of(showing, arms[showing.arm]) for showing in row.showings] or [self._now]
        return FrequencyRecord(*key, version, row.version, max(ends), _encode(row.showings))


def _end_of(showing: _Showing, arm: Arm) -> float:
    """When the showing stops counting toward its cap."""
    if (cap := arm.terms.max_per_user) is None:
        return 0.0
    return showing.time + (cap.seconds if showing.seen else reservation_seconds(arm))
