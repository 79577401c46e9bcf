"""Signs that an experiment is wired wrongly. Each needs enough evidence to be real trouble."""

from collections.abc import Iterator

from manyarms.engine.experiment import read_settings
from manyarms.engine.feedback import Feedback
from manyarms.engine.views import Snapshot
from manyarms.schemas.results import WarningView
from manyarms.stats import Contest
from manyarms.store import Database
from manyarms.store import reports as store
from manyarms.store.history import HOUR
from manyarms.strategies.arrays import Floats

_DECISIONS_WITHOUT_ANY_REWARD = 1_000
_REWARDS_OVERDUE = 20
_FEWEST_STRAYS = 10
_SHARE_OF_STRAYS = 0.05


def warnings(
    database: Database, snapshot: Snapshot, contest: Contest, values: Floats, now: float
) -> Iterator[WarningView]:
    feedback = Feedback.loads(snapshot.record.feedback)
    if message := _silence(database, snapshot, feedback, now):
        yield WarningView(code="no_rewards", message=message)

    received = feedback.applied + feedback.late + feedback.unknown
    many = max(_FEWEST_STRAYS, _SHARE_OF_STRAYS * received)
    if feedback.late >= many:
        window = read_settings(snapshot.record.settings).reward.window_seconds
        yield WarningView(
            code="late_rewards",
            message=f"{feedback.late:,} of {received:,} rewards came after the window of "
            f"{window:,.0f} seconds and were ignored, so the rates shown are too low.",
        )
    if feedback.unknown >= many:
        yield WarningView(
            code="unknown_rewards",
            message=f"{feedback.unknown:,} of {received:,} rewards matched no decision: look for "
            "ids kept from before a reset, or for rewards by arm without a call to /choose.",
        )
    if contest.skewed():
        yield WarningView(
            code="skewed_counts",
            message="Some arms are seen more or less often than their probabilities allow: "
            "check that every arm is displayed, and marked as seen, equally well.",
        )
    if contest.overturned(values):
        yield WarningView(
            code="rates_changed",
            message="An arm that was beaten has since done better than the arm that beat it: "
            "the rates have changed, so reset the experiment for a fresh verdict.",
        )


def _silence(database: Database, snapshot: Snapshot, feedback: Feedback, now: float) -> str | None:
    record, last = snapshot.record, feedback.last_applied_at
    if record.status != "running":
        return None
    if last is None:
        with database.read() as connection:
            if not store.has_decisions(connection, record.run, _DECISIONS_WITHOUT_ANY_REWARD):
                return None
        return (
            f"No reward has arrived in at least {_DECISIONS_WITHOUT_ANY_REWARD:,} decisions: "
            "unless yours take a while, check that your site calls /reward."
        )
    # Rewards that are uploaded nightly are not missing by noon.
    if now - last < max(HOUR, feedback.longest_delay()):
        return None
    plays = sum(arm.n for arm in snapshot.arms)
    with database.read() as connection:
        unrewarded = store.plays_since(connection, record.run, last)
    if unrewarded * feedback.applied < _REWARDS_OVERDUE * (plays - unrewarded):
        return None
    return (
        f"No reward has arrived for {(now - last) / HOUR:,.0f} hours and {unrewarded:,} plays: "
        "check that your site still calls /reward."
    )
