"""A sighting may be on its way while its user is erased, and must not store their id again."""

from collections.abc import Sequence

from manyarms.domain.events import RewardEvent
from manyarms.domain.users import past_key
from manyarms.store import past
from manyarms.writer.transaction import Transaction


def note(transaction: Transaction, users: Sequence[str]) -> None:
    number, now = transaction.new_number(), transaction.now
    rows = ((past_key(user, transaction.secret), number, now) for user in users)
    transaction.writes.add_rows(past.SAVE_ERASURES, sorted(rows))


def drop_from(transaction: Transaction, events: Sequence[RewardEvent]) -> None:
    """Takes the user off each sighting of a decision that is older than that user's erasure."""
    late = [(e, e.decision.number) for e in events if e.late_user_id and e.decision]
    oldest = min((number for _, number in late), default=None)
    # Most sightings follow their decision so closely that nobody's id needs to be looked up.
    if oldest and transaction.session.look_up(past.ANY_ERASURE_AFTER, [[oldest]]):
        keys = [past_key(event.late_user_id or "", transaction.secret) for event, _ in late]
        erased = {key: at for key, at, _ in transaction.session.look_up(past.ERASURES, zip(keys))}
        for (event, number), key in zip(late, keys, strict=True):
            if number < erased.get(key, 0):
                event.late_user_id = None
