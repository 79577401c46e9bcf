"""Rows as the engine holds them. The fields are the table's columns, in order."""

import math
from dataclasses import dataclass
from typing import NamedTuple

MICROSECONDS = 1_000_000


@dataclass(slots=True)
class ExperimentRecord:
    id: int
    key: str
    created_at: float
    request_hash: bytes
    settings: str
    status: str = "running"
    winner: int | None = None
    due_at: float | None = None
    run: int = 0
    first_number: int = 0
    last_number: int = 0
    revision: int = 0
    version: int = 0
    unfolded: int = 0
    feedback: str | None = None
    contest: bytes | None = None
    """The engine holds it here only on its way to or from the database: it takes kilobytes."""
    repairs: int = 0


@dataclass(slots=True, eq=False)
class ArmRecord:
    experiment_id: int
    position: int
    n: int = 0
    total: float = 0.0
    squares: float = 0.0
    successes: int = 0
    residue: float = 0.0
    q: float = 0.0
    alpha: float = 1.0
    beta: float = 1.0
    decisions: int = 0
    day: int = 0
    decisions_that_day: int = 0
    newest: int | None = None
    revision: int = 0
    key: str = ""
    terms: str = "{}"
    payload: str = "null"
    nonce: int = 0

    def decisions_on(self, day: int) -> int:
        # A replica whose clock is behind must not start the day afresh.
        return self.decisions_that_day if day <= self.day else 0

    def count_decision(self, day: int) -> None:
        self.decisions += 1
        if day > self.day:
            self.day, self.decisions_that_day = day, 0
        self.decisions_that_day += 1

    def add_squares(self, change: float) -> None:
        """Loses nothing to rounding, so a huge reward that is taken back leaves the rest whole."""
        terms = (self.squares, self.residue, change)
        self.squares = math.fsum(terms)
        self.residue = math.fsum((*terms, -self.squares))

    def derive_counters(self, prior: tuple[float, float]) -> None:
        self.q = self.total / self.n if self.n else 0.0
        self.alpha = prior[0] + self.successes
        self.beta = prior[1] + (self.n - self.successes)


@dataclass(slots=True, eq=False)
class DecisionRecord:
    run: int
    number: int
    arm: int
    slot: int
    user_id: str | None
    probability: float
    vector: bytes | None
    note: bytes | None
    seen: bool = False
    previous: int | None = None
    reward: float | None = None
    total: float | None = None

    @property
    def time(self) -> float:
        return self.number / MICROSECONDS


class EventRecord(NamedTuple):
    run: int
    digest: bytes
    number: int
    arm: int
    reward: float
    as_sent: bool


class ObservationRecord(NamedTuple):
    run: int
    number: int
    arm: int
    reward: float
    plays: int


class EditRecord(NamedTuple):
    experiment_id: int
    revision: int
    time: float
    by: str
    action: str
    details: str


class KeyRecord(NamedTuple):
    name: str
    digest: bytes
    role: str
    origins: str
    created_at: float


class Tally(NamedTuple):
    """A change to one arm's sums, for the decisions made in one second, or one longer period."""

    time: int
    arm: int
    observed: bool
    n: int
    total: float
    squares: float
    successes: int
