"""Signs that an experiment is wired wrongly. Each needs enough evidence to be real trouble."""

from collections.abc import Iterator

from manyarms.engine import mistakes
from manyarms.engine.feedback import Feedback
from manyarms.reports.outline import Outline
from manyarms.schemas.results import WarningView
from manyarms.stats import Contest
from manyarms.store import Database
from manyarms.store import reports as store
from manyarms.store.history import DAY, HOUR
from manyarms.store.series import Series
from manyarms.strategies.arrays import Floats

_DECISIONS_WITHOUT_ANY_REWARD = 1_000
_REWARDS_OVERDUE = 20
_FEWEST_STRAYS = 10
_SHARE_OF_STRAYS = 0.05


def warnings(
    database: Database,
    outline: Outline,
    contest: Contest,
    values: Floats,
    now: float,
    plays: int,
    can_serve: bool,
) -> Iterator[WarningView]:
    if not can_serve:
        yield WarningView(
            code="no_eligible_arm",
            message="No arm can be served, so /choose answers 409: each is paused, "
            "outside its dates, or held back by a cap.",
        )
    feedback = Feedback.loads(outline.record.feedback)
    if message := _silence(database, outline, feedback, now):
        yield WarningView(code="no_rewards", message=message)

    received = feedback.applied + feedback.late + feedback.unknown
    many = max(_FEWEST_STRAYS, _SHARE_OF_STRAYS * received)
    if feedback.late >= many:
        window = outline.settings.reward.window_seconds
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
    elif (strangers := feedback.mistakes[mistakes.NO_DECISION]) >= max(_FEWEST_STRAYS, received):
        # A checkout reports buyers who never met the experiment, so only a majority is suspect.
        yield WarningView(
            code="unknown_rewards",
            message=f"{strangers:,} of {received + strangers:,} rewards named a user who has no "
            "decision: check that /choose and /reward get the same `user_id`.",
        )
    yield from _mistakes(feedback, plays)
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


def _mistakes(feedback: Feedback, plays: int) -> Iterator[WarningView]:
    many = max(_FEWEST_STRAYS, _SHARE_OF_STRAYS * plays)
    if (count := feedback.mistakes[mistakes.PLACEHOLDER_USER]) >= _FEWEST_STRAYS:
        yield WarningView(
            code="placeholder_user_ids",
            message=f"{count:,} requests had a `user_id` such as “undefined” or “null”, and were "
            "treated as having none: check that the id is set before it is sent.",
        )
    if (count := feedback.mistakes[mistakes.NO_USER]) >= many:
        yield WarningView(
            code="missing_user_ids",
            message=f"{count:,} choices had no `user_id`, although the experiment is sticky: "
            "those visitors may get another arm, and count again, each time they return.",
        )
    for name, count in feedback.mistakes.most_common():
        if name.startswith(mistakes.MISNAMED) and count >= many:
            _, attribute, sent = name.split("/", 2)
            yield WarningView(
                code="misnamed_context",
                message=f"{count:,} choices had “{sent}” in their context but not “{attribute}”, "
                "which is the name that the experiment learns from.",
            )


def _silence(database: Database, outline: Outline, feedback: Feedback, now: float) -> str | None:
    run, last = outline.record.run, feedback.last_applied_at
    if outline.record.status != "running":
        return None
    # Rewards that are uploaded nightly are not missing by noon.
    if last is not None and now - last < max(HOUR, feedback.longest_delay()):
        return None
    with database.read() as connection:
        # Where only a reward makes a play, the plays cannot show that rewards are missing.
        if last is None or outline.settings.reward.missing == "ignore":
            if not store.has_decisions(connection, run, _DECISIONS_WITHOUT_ANY_REWARD, last or 0):
                return None
            return (
                f"No reward has arrived in at least {_DECISIONS_WITHOUT_ANY_REWARD:,} decisions: "
                "unless yours take a while, check that your site calls /reward."
            )
        series = Series(connection, run, only=())
        plays, unrewarded = series.plays_since(0, DAY), series.plays_since(last, HOUR)
    if unrewarded * feedback.applied < _REWARDS_OVERDUE * (plays - unrewarded):
        return None
    return (
        f"No reward has arrived for {(now - last) / HOUR:,.1f} hours and {unrewarded:,} plays: "
        "check that your site still calls /reward."
    )
