"""Whether an arm is shown to do more harm than is tolerated, or less, beside the control.

Each is the verdict's sequential test, against a multiple of the control's mean.
"""

from typing import NamedTuple

import numpy as np

from manyarms.arrays import Flags, Floats
from manyarms.models.stats.moments import means, reward_counts
from manyarms.models.stats.sequential import CONFIDENCE, ENOUGH_REWARDS, exceeds

_GRAVE_FALL, _GRAVE_RISE = 0.5, 1.0
"""Half of the control's mean where higher is better, and twice it where lower is."""


class Shown(NamedTuple):
    """Each is shaped (..., arms). The control is neither."""

    breached: Flags
    safe: Flags


class Guardrail(NamedTuple):
    tolerance: float
    lower_is_better: bool
    binary: bool
    guardrail_count: int
    """The experiment's guardrails and arms share one chance of a false alarm."""
    wait_seconds: float | None = None
    """As in the metric's settings."""
    per_event: bool = False
    """Whether the metric is an average, which is no lower for the events that have yet to come."""

    @property
    def waits(self) -> bool:
        return not self.lower_is_better if self.wait_seconds is None else self.wait_seconds > 0

    def grave(self) -> "Guardrail":
        """One that only a grave harm breaches."""
        least = _GRAVE_RISE if self.lower_is_better else _GRAVE_FALL
        return self._replace(tolerance=max(self.tolerance, least))

    def judge(
        self,
        moments: Floats,
        matured: Floats | None = None,
        values: Floats | float = 1.0,
        arrived: Floats | float = 1.0,
    ) -> Shown:
        """`values` and `arrived` are of the arms after the control: each one's value relative to
        the control's, and the least share of its rewards that has come.
        """
        so_far = self._shown(moments, values)
        if matured is None or not np.any(so_far):
            return so_far
        confirmed = Shown(*np.logical_and(so_far, self._shown(matured, values)))
        if self.wait_seconds:
            return confirmed
        # Slower buyers look like harm. So before the wait is over only a grave harm counts, and
        # only if the arm would still breach with all the rewards that may yet come. A few rewards
        # say little of an arm's pace, so with few the harm must even stay grave.
        has_pace = reward_counts(moments[..., 1:, 0]) >= ENOUGH_REWARDS
        is_grave = self.grave()._shown(moments, values, np.where(has_pace, 1, arrived)).breached
        remains = self._shown(moments, values, arrived).breached
        return Shown(confirmed.breached | (is_grave & remains), so_far.safe)

    def _shown(self, moments: Floats, values: Floats | float, share: Floats | float = 1.0) -> Shown:
        arms, control = moments[..., 1:, 0], moments[..., 0, 1:]
        alpha = (1 - CONFIDENCE) / (self.guardrail_count * max(arms.shape[-1], 1))
        harm = self.tolerance if self.lower_is_better else -self.tolerance
        limit = np.where(means(control) < 0, 1 - harm, (1 + harm) * share)
        above = exceeds(arms, control, values, limit, alpha, self.binary)
        below = exceeds(control, arms, limit, values, alpha, self.binary)
        found = np.stack([above, below] if self.lower_is_better else [below, above])
        return Shown(*np.insert(found, 0, False, axis=-1))
