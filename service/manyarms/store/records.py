"""Rows as the engine holds them. `tables.py` makes a column of each field, in order."""

from typing import Annotated, Literal, NamedTuple, TypeVar

from msgspec import Struct

MICROSECONDS = 1_000_000
ALL_NUMBERS = range(2**62)

_Type = TypeVar("_Type")
Key = Annotated[_Type, "primary key"]
Long = Annotated[int, "64 bits"]
Name = Annotated[str, "sorted by code point"]

Attribution = Literal["id", "user", "arm", "left"]
"""How an outcome named its decision, or that its user `left` the test for the winner."""


class ExperimentRecord(Struct, array_like=True, frozen=True, gc=False):
    id: Key[int]
    key: Name
    created_at: float
    # A hash of the request that created it, to tell a retry from a clash.
    request_hash: bytes
    settings: str
    run: int
    # Ids with lower numbers are from before a reset.
    first_number: Long = 0
    # Every commit checks that the experiments it relies on still have the revision that it knew.
    revision: Long = 0
    status: str = "running"
    winner: int | None = None
    finished_at: float | None = None
    finished_by: str | None = None
    # When its stopping rules are next to be checked.
    due_at: float | None = None
    # The wins that the sequential test has found, and the arms that `race` holds back.
    standing: str = "{}"
    # How often its aggregates have been rebuilt.
    rebuilds: int = 0
    # The latest time at which each guardrail paused each arm, as JSON.
    breaches: str | None = None
    # The state and the arm that the last look found, as JSON. Null while it is `collecting`.
    verdict: str | None = None
    # Its rewards have been exported up to this time, so no more may arrive before it.
    exported_to: float | None = None
    # The key of the hash that draws a sticky split's arms. Null in a run from before format 0004.
    salt: str | None = None
    # JSON: for the number of each event that a later metric brought in, when its log starts.
    event_starts: str | None = None
    # Set if the experiment is from before format 0004.
    upgraded_at: float | None = None


class LayerRecord(NamedTuple):
    """Whoever takes a range of a layer revises its row, so two cannot do that at once."""

    key: Key[Name]
    revision: Long = 0
    # The keys of those that had a range when it was last revised, as a JSON list.
    experiments: str = "[]"


class RunRecord(Struct, frozen=True, gc=False):
    id: Key[int]
    experiment_id: int
    # The settings that its sums were worked out under. Null until a migration has finished.
    basis: str | None
    # Counts the changes to its log or its sums that the journal does not tell of.
    version: Long = 0
    # Its sums hold the journal up to this position.
    compacted: Long = 0
    compacted_at: float = 0.0
    # Counts of what leaves no row in the log, such as late rewards, for the warnings.
    signals: str = "{}"
    last_reward_at: float | None = None
    # The decision numbers that retention, and the purge of a discarded run, have come to.
    pruned_to: Long = 0
    purged_to: Long = 0
    purge_at: float | None = None
    # Retention has dropped its sums by the minute, and by the hour, before these times.
    hourly_to: Long = 0
    daily_to: Long = 0
    # It has no decisions left before this whole hour.
    emptied_to: Long = 0
    # That of its first play, once the sums no longer show it.
    first_minute: Long | None = None
    # Its log is empty, so its sums count as opening sums too, and are not stored twice.
    fully_pruned: bool = False


class ArmRecord(Struct, array_like=True, frozen=True, gc=False):
    """Without the counters."""

    experiment_id: Key[int]
    position: Key[int]
    revision: Long
    key: Name
    # Its decision ids carry this, to tell it from an arm that had its position before a restore.
    nonce: int
    terms: str
    payload: str
    # Whether that is the status in its terms.
    archived: bool = False


class EditRecord(NamedTuple):
    experiment_id: Key[int]
    revision: Key[Long]
    time: float
    by: str
    action: str
    details: str
    # What the changed fields were before.
    before: str | None = None


class ExclusionRecord(NamedTuple):
    run: Key[int]
    id: Key[int]
    start: float | None
    end: float | None
    user_ids: str | None
    reason: str | None
    created_at: float
    removed: bool = False


class Watch(NamedTuple):
    """When a run's verdict and warnings are next to be checked. Kept only while webhooks are on."""

    run: Key[int]
    experiment_id: int
    due_at: float | None
    # Goes up whenever it is made due, so that a check under way cannot miss that.
    changes: Long = 0
    # By code and arm, the warnings that were announced: since when each has been gone, or null.
    warnings: str = "{}"


class Message(NamedTuple):
    """A webhook, from the commit that causes it until its receiver accepts it."""

    id: Key[Name]
    body: str
    created_at: float
    due_at: float
    attempts: int = 0
    failure: str | None = None


class LinkRecord(NamedTuple):
    """One for each id of a person who has signed in. The ids are plain, as they are in the log."""

    user_id: Key[Name]
    # All the person's ids as a JSON list: the account, and then its devices in order.
    ids: str
    # The one among them whose hashes place the person.
    place: str
    # When the person's latest device was linked.
    linked_at: float


class FrequencyRecord(NamedTuple):
    """The showings that count toward a user's frequency caps, under a keyed hash of their id."""

    user_digest: Key[bytes]
    experiment_id: Key[int]
    # A row is replaced only by one that was worked out from it.
    version: Long
    read_version: Long
    expires_at: float
    showings: bytes


class DecisionRecord(Struct, gc=False):
    """Keyed by time, so a commit appends to the same few pages whatever experiments it covers."""

    number: Key[Long]
    run: Key[int]
    arm: int
    # Its place in a ranking, from 0.
    slot: int
    # False if it was deferred. It then counts from its first outcome.
    seen: bool
    probability: float
    # Every arm's probability in this draw, as little-endian float32; NaN if it was not eligible.
    propensities: bytes | None = None
    user_id: Name | None = None
    # The slot in a sticky experiment, so that a user can have only one of each; else the number,
    # or once the user is erased, -1 minus their bucket.
    user_order: Long | None = None
    # Its segment, slot and rivals, for learning from context, rankings and lists.
    features: bytes | None = None
    # The request's attributes that the experiment names, and its `arms` and `exclude`, as JSON.
    context: str | None = None
    eligibility: str | None = None
    # The exclusions that named its user, once that user has been erased.
    exclusions: str | None = None
    # True if it was chosen ahead of its visitor, and so holds its place in a booking only briefly.
    ahead: bool | None = None
    # Its sticky user's faded total and count of each event, from before it was drawn.
    past: bytes | None = None
    # The id that the request gave, if `user_id` is another of that person's.
    sent_as: str | None = None

    @property
    def time(self) -> float:
        return self.number / MICROSECONDS


class OutcomeRecord(Struct, gc=False):
    """What followed a decision: a sighting, which has no amount, or a reward."""

    number: Key[Long]
    run: Key[int]
    # From 0. Of two replicas that add to one decision at once, only one gets the next.
    ordinal: Key[int]
    amount: float | None
    # The decision's total for this metric from here on.
    total: float | None
    # When it happened and when it arrived. In format 0001: null, and the time of its decision.
    time: float | None
    arrived_at: float | None
    attribution: Attribution
    # Empty where there was one that has been erased.
    event_id: str | None = None
    # Set on a decision's first gain: how many of its user's had gained before, and its weight.
    user_id: Name | None = None
    earlier_gains: int | None = None
    learning_weight: float | None = None
    # The event's number: 0 for the reward's and for sightings; else the place in `metrics`, from
    # 1, of the first that reads it. `amount` and `total` are what that reader takes.
    metric: int = 0
    # The event id of the order that it named as the one that it corrects.
    refunds: str | None = None
    # The value that was sent. Null if that is `amount`, and the event cannot be a repeat.
    value: float | None = None
    # For a refund, the ordinal of its order, or its own if there is none.
    corrects: int | None = None
    # For a linked user's reward where arms are not sticky, the bucket of the person.
    bucket: int | None = None

    @property
    def sent(self) -> float:
        return (self.amount or 0.0) if self.value is None else self.value


class RecentHistory(Struct, gc=False):
    """A decision with its outcomes in order, from its latest sighting or earlier.

    That is enough to add another sighting, but not to work out a tally.
    """

    decision: DecisionRecord
    outcomes: list[OutcomeRecord]


class History(RecentHistory, gc=False):
    """A decision with all its outcomes."""

    user_gains: int = 0
    """How many of its user's decisions have earned a reward of metric 0."""
    place: str | None = None
    """If its user is linked, the id whose hashes place the person."""


class EventRecord(Struct, gc=False):
    """An event id is filed as a hash, once for each way in which a retry may name its decision."""

    run: int
    # The hash covers the run. With the run in the key, a planner might scan the other index.
    digest: Key[bytes]
    number: Long
    arm: int
    reward: float
    # Whether this is the way in which it was first sent.
    as_sent: bool


class ObservationsRecord(NamedTuple):
    """One for each request."""

    run: Key[int]
    number: Key[Long]
    # A JSON list of an arm, a reward and a count for each entry.
    plays: str


class KeyRecord(NamedTuple):
    name: Key[Name]
    digest: bytes
    role: str
    origins: str
    created_at: float
    # The patterns of a scoped key, as a JSON list.
    experiments: str | None
