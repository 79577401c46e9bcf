"""Lines that explain results in which nothing is wrong."""

from collections.abc import Iterator

import numpy as np

from manyarms.durations import DAY, HOUR, MINUTE
from manyarms.reports.figures import Figures
from manyarms.reports.warnings import FEWEST_DELAYS
from manyarms.reports.wording import Notice, amount, duration

# These thresholds are judgements of what a reader would notice. None bears on a verdict.
_NOTABLE_LIFT = 0.01
_NEARLY_ALL = 0.99
_FAR = 4
"""A shorter wait is suggested if it saves this factor, and the run is this many delays old."""
_CLICK_WAITS = MINUTE, 10 * MINUTE
_ROUND_WAITS = *_CLICK_WAITS, HOUR, 6 * HOUR, DAY, 3 * DAY


def notes(figures: Figures, shorter_wait: float | None) -> Iterator[Notice]:
    look = figures.look
    if look.is_rebuilding:
        yield Notice(
            "rebuilding",
            "An exclusion, the wait, the clip or the half-life has changed, so the figures "
            "are being worked out afresh from the log. Until they all switch, these are the old "
            "ones and no winner is named. Choices and rewards go on.",
        )
    for exclusion in look.experiment.exclusions:
        is_applied = exclusion.id in look.basis.exclusions
        if is_applied and exclusion.users is None and exclusion.covers(look.now):
            yield Notice(
                "excluding",
                f"Exclusion {exclusion.id} covers the present, so new decisions are not "
                "counted. To count them, undo it and add one with a `to`.",
            )
    if shorter_wait:
        yield Notice(
            "shorter_wait",
            f"Nearly all rewards so far came within {duration(shorter_wait)}, but a "
            f"decision is judged only after {duration(look.basis.wait_seconds)}. The experiment "
            f"is {duration(figures.age)} old, so rewards that take longer cannot have shown yet. "
            "Only if you know that none do, as with clicks, "
            f"set `verdict.wait_seconds` to {shorter_wait:.0f}. For a choice that is meant "
            f"to last, also set `verdict.min_duration_seconds` to {7 * DAY}, a week, so that "
            "every weekday has its say.",
        )
    if look.obstacle:
        return
    if look.basis.clip and (change := _largest_change(figures)):
        arm, plain, clipped = change
        yield Notice(
            "clipped_rewards",
            f"The lifts count no decision's total for more than the clip of "
            f"{amount(look.basis.clip)}, so they differ from the plain means: by those, “{arm}” is "
            f"{plain:+.1%} against the control, and once they are clipped, {clipped:+.1%}.",
        )


def _largest_change(figures: Figures) -> tuple[str, float, float] | None:
    """The arm whose lift the clip changes most, with that lift before and after clipping."""
    look, played, excess = figures.look, figures.played, figures.discounts.clipped
    worth = look.experiment.schedule(look.now).values / np.maximum(played[0], 1)
    means = np.array([played[1], played[1] - excess]) * worth
    if (means[:, 0] <= 0).any():
        return None
    plain, clipped = means / means[:, :1] - 1
    arm = int(np.abs(plain - clipped).argmax())
    if abs(plain[arm] - clipped[arm]) < _NOTABLE_LIFT:
        return None
    return look.experiment.arms[arm].key, plain[arm], clipped[arm]


def suggested_wait(figures: Figures) -> float | None:
    look, counts, age = figures.look, figures.until_arrival.round(), figures.age
    is_open = look.verdict.state == "collecting" and look.experiment.record.status != "finished"
    if look.obstacle or look.is_rebuilding or not is_open or counts.sum() < FEWEST_DELAYS:
        return None
    # Only the decisions that are older than a delay can have shown it, so a long one stands for
    # more. One that is about as long as the experiment is old may stand for any number.
    old_enough = np.maximum(1 - 2.0 ** np.arange(len(counts)) / max(age, 1), 1 / counts.sum())
    arrived = (counts / old_enough).cumsum()
    longest = 2.0 ** int(arrived.searchsorted(_NEARLY_ALL * arrived[-1]))
    if age < _FAR * longest:
        return None
    # People who take longer than a click may also take days, which only a whole wait can show.
    waits = _ROUND_WAITS if age >= look.basis.wait_seconds else _CLICK_WAITS
    fitting = (wait for wait in waits if longest <= wait <= look.basis.wait_seconds / _FAR)
    return next(fitting, None)
