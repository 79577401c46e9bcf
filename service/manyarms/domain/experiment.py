"""An experiment as one revision of it stands. An edit makes a new one, so threads can share it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

from msgspec import Struct, json
from msgspec.structs import replace

from manyarms.arrays import Flags
from manyarms.domain.arm import Arm
from manyarms.domain.arms import Arms
from manyarms.domain.basis import Basis, Clips, Measure
from manyarms.domain.exclusion import Exclusion
from manyarms.domain.ids import DecisionReference
from manyarms.domain.metrics import Readers, denominator_of, measure_of, readers_of
from manyarms.domain.schedule import Schedule
from manyarms.domain.targeting import Conditions, targeted_arms
from manyarms.errors import InvalidReward, Problem, UnknownArm, UnknownDecision, UnknownExperiment
from manyarms.schemas.settings import ExperimentSettings
from manyarms.store.records import ExperimentRecord

Reference = str | int
"""An experiment's key, or the id that its decision ids hold."""


class Standing(Struct, frozen=True, omit_defaults=True):
    """What the last look at the verdict found, as far as later looks and `race` need it."""

    wins: frozenset[tuple[int, int]] = frozenset()
    """Pairs of positions: a winner, and the arm that it has beaten."""
    overturned: bool = False
    """Whether a win has had to be dropped."""
    beaten: frozenset[int] = frozenset()
    trailing: frozenset[int] = frozenset()
    passed_plan: frozenset[tuple[int, int]] | None = None
    """None until the plan's last look, and then the pairs that had passed its test."""
    no_verdict_ahead: bool = False
    """Whether exploring for a verdict would be wasted, as when audiences prefer different arms."""

    def without_wins(self) -> "Standing":
        """For when the evidence changes. That does not reopen a plan that has ended."""
        return Standing(passed_plan=self.passed_plan)

    def to_json(self) -> str:
        return json.encode(self).decode()


class Breach(Struct, frozen=True):
    """A guardrail's pause of an arm."""

    metric: int
    arm: int
    time: float

    @property
    def next_second(self) -> int:
        """The first second none of whose plays were part of the evidence for the pause."""
        return int(self.time) + 1


@lru_cache(maxsize=1024)
def read_settings(text: str) -> ExperimentSettings:
    return ExperimentSettings.model_validate_json(text)


def unknown(reference: Reference) -> Problem:
    if isinstance(reference, str):
        return UnknownExperiment(
            f"There is no experiment {reference!r}. Create it with POST /experiments."
        )
    return unknown_decision()


def unknown_decision() -> UnknownDecision:
    return UnknownDecision(
        "No decision has this id. Send the `decision_id` just as it was given; "
        "ids from before a reset or deletion are void."
    )


class Experiment:
    awaits_rebuild = False
    """Whether it has ended, but cannot name its winner until its figures are worked out afresh."""

    def __init__(
        self,
        record: ExperimentRecord,
        arms: Arms,
        exclusions: Sequence[Exclusion] = (),
        favourite: int | None = None,
        assignments: frozenset[str] = frozenset(),
    ) -> None:
        self.assignments = assignments
        """The run's diagnostics that say how its sticky users got their arms."""
        self._favourite = favourite
        self.record = record
        self.settings = read_settings(record.settings)
        self.standing = json.decode(record.standing, type=Standing)
        self.breaches = json.decode(record.breaches or "[]", type=list[Breach])
        self.event_starts = json.decode(record.event_starts or "{}", type=dict[int, int])
        """For each event that a later metric brought in, the second from which it is logged."""
        self._readers: dict[int, Readers] = {}
        self.exclusions = exclusions
        self.arms, self.arms_by_key = arms, arms.by_key
        self.listed = arms.listed
        """The arms that answers show, in order. Unlike `arms`, it does not grow for ever."""
        self.targeting = Conditions(given) if (given := self.settings.targeting) else None
        self.is_for_everyone = self.settings.is_for_everyone
        self.attributes = self.settings.attributes
        self.frequency_capped = [arm.position for arm in self.listed if arm.terms.max_per_user]
        by_user = {
            "sticky": self.settings.sticky,
            "overrides": self.settings.overrides,
            "traffic": self.settings.traffic < 1,
            "layer": self.settings.layer and not self.settings.layer.is_whole,
            "max_per_user": self.frequency_capped,
        }
        self.user_setting = next(filter(by_user.get, by_user), None)
        """The name of one that makes a choice depend on who asks, if any does."""
        self.targeted_arms = targeted_arms(self.listed)
        self.targeted_names = {name for rule, _ in self.targeted_arms for name in rule.names}
        self.targeted_names.update(self.settings.targeting or ())
        self._end = self.settings.end
        self._schedule: Schedule | None = None

    @property
    def seeks_verdict(self) -> bool:
        """Whether a learning strategy is to give up some reward for a quicker verdict."""
        return bool(self.settings.finish_when) and self.settings.strategy.can_seek_verdict

    @property
    def booked(self) -> Flags:
        return self.arms.flags(arm.position for arm in self.arms.booked())

    @property
    def favourite(self) -> int | None:
        """The arm that looked best when it was last served."""
        return self._favourite

    @property
    def winner_key(self) -> str | None:
        return None if self.record.winner is None else self.arms[self.record.winner].key

    def arm(self, key: str) -> Arm:
        try:
            return self.arms_by_key[key]
        except KeyError:
            raise UnknownArm(f"Experiment {self.record.key!r} has no arm {key!r}.") from None

    def event_number(self, name: str) -> int:
        names, keys = self.settings.event_names, self.settings.metric_keys
        if name in names:
            return names.index(name)
        if name in keys:
            event = names[keys.index(name)]
            raise InvalidReward(f"{name!r} reads the event {event!r}. Send that as the `metric`.")
        raise InvalidReward(
            f"Experiment {self.record.key!r} has no `metric` {name!r}, "
            f"only {', '.join(map(repr, dict.fromkeys(names)))}."
        )

    def readers(self, event: int) -> Readers:
        if event not in self._readers:
            self._readers[event] = readers_of(self.settings, event)
        return self._readers[event]

    def arm_of(self, decision: DecisionReference) -> Arm | None:
        if decision.arm < len(self.arms) and self.arms[decision.arm].record.nonce == decision.nonce:
            return self.arms[decision.arm]
        return None

    def schedule(self, now: float) -> Schedule:
        schedule = self._schedule
        if schedule is None or not schedule.since <= now < schedule.expires:
            schedule = self._schedule = Schedule(self.listed, len(self.arms), self.settings, now)
        return schedule

    def is_overdue(self, now: float) -> bool:
        return now >= self._end and self.record.status != "finished"

    def wanted_basis(self, default_clips: Sequence[Clips]) -> Basis:
        """What the figures should be worked out on. `default_clips` has one for each metric."""
        in_force = frozenset(rule.id for rule in self.exclusions if not rule.record.removed)
        return basis_for(self.settings, default_clips, in_force, self.breaches, self._covered_since)

    def _covered_since(self, measure: Measure) -> int:
        """Release 0.1.0 dropped values and repeats, so its events serve only their own metric."""
        upgraded_at = 0 if measure.type == "logged" else self.record.upgraded_at or 0
        return self.event_starts.get(measure.event, int(upgraded_at))


def basis_for(
    settings: ExperimentSettings,
    default_clips: Sequence[Clips] = (),
    exclusions: frozenset[int] = frozenset(),
    breaches: Sequence[Breach] = (),
    covered_since: Callable[[Measure], int] = lambda _: 0,
) -> Basis:
    def pauses(metric: int) -> tuple[tuple[int, int], ...]:
        return tuple((b.arm, b.next_second) for b in breaches if b.metric == metric)

    clips, metrics = defaultdict[int, Clips](lambda: (None, None), enumerate(default_clips)), []
    for number, spec in enumerate(settings.metrics, 1):
        measure, per = measure_of(settings, number), denominator_of(settings, number)
        basis = Basis(
            binary=spec.type == "binary",
            clip=spec.clip or clips[number][0],
            past_clip=clips[number][1],
            pauses=pauses(number),
            measure=None if measure.type == "logged" else measure,
            per=per,
            since=max(map(covered_since, (measure, per or measure))),
        )
        usual = basis.entry_seconds or (spec.from_seconds or 0) + settings.wait_seconds
        wait = usual if spec.wait_seconds is None else max(spec.wait_seconds, basis.entry_seconds)
        metrics.append(replace(basis, wait_seconds=wait))
    return Basis(
        binary=settings.reward.type == "binary",
        missing_is_zero=settings.reward.missing == "zero",
        wait_seconds=settings.wait_seconds,
        half_life=settings.strategy.half_life,
        clip=settings.reward.clip or clips[0][0],
        past_clip=clips[0][1],
        has_context=bool(settings.attributes),
        exclusions=exclusions,
        metrics=tuple(metrics),
        pauses=pauses(0),
    )
