"""Signs that an experiment is wired wrongly. Each needs enough evidence to be real trouble.

A `read` key sees them, so they name no user.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from manyarms.aggregates import rollups, volume
from manyarms.aggregates.reading import Aggregates
from manyarms.aggregates.rollups import BY_SPAN, Kind
from manyarms.domain import diagnostics
from manyarms.domain.diagnostics import SimilarNames, similar_names
from manyarms.domain.history import tally_of, total_of
from manyarms.durations import DAY, HOUR, MINUTE
from manyarms.models.stats.propensities import CONTROL, MAX_COMPARED_ARMS
from manyarms.models.strategies.delays import delay_bucket
from manyarms.operations.look import Look
from manyarms.reports.figures import Figures
from manyarms.reports.shortfalls import shortfalls
from manyarms.reports.wording import Notice, amount, duration, local_time
from manyarms.store import scans
from manyarms.store.records import MICROSECONDS
from manyarms.store.sums import Periods
from manyarms.sums import END_OF_TIME

_MANY_DECISIONS = 1_000
"""An event that follows 0.5% of decisions is missing from so many by chance once in 150 times."""
_REWARDS_OVERDUE = 20
"""Where so many are expected, none comes by chance with a probability of exp(-20)."""
FEWEST_DELAYS = 50
"""A share of so many rewards has a standard error of 7 points at most."""
# A judgement: healthy sites send a few odd requests too, and rare ones hardly move a rate.
_FEWEST_STRAYS, _SHARE_OF_STRAYS = 10, 0.05
# If 3% of visitors meet a targeting, fewer than 1% of 200 do so by chance once in 60 times.
_FEWEST_REQUESTS, _NEXT_TO_NONE = 200, 0.01
# A judgement: a reward of twice the clip that is a tenth of its arm's variance deserves a check.
_OUTLYING_CLIPS, _SHARE_OF_SQUARES = 2, 0.1
_CANDIDATES = 100


def warnings(figures: Figures, why_no_arm: str | None, tag: str | None = None) -> Iterator[Notice]:
    look, aggregates = figures.look, figures.aggregates
    if why_no_arm:
        yield Notice("no_eligible_arm", why_no_arm)
    if cause := _why_guardrails_are_idle(look):
        yield Notice(
            "idle_guardrails",
            f"The guardrails judge no new decisions, so harm can go unnoticed: {cause}.",
        )
    counts = aggregates.signals
    if degraded := diagnostics.recent(counts, diagnostics.DEGRADED, look.now).total():
        yield Notice(
            "degraded_answers",
            f"Since yesterday, {degraded:,} choices were answered without the database, "
            "which was slow or away. They and their rewards were not counted.",
        )
    if message := _no_rewards(look, figures):
        yield Notice("no_rewards", message)

    late, unknown = counts[diagnostics.LATE], counts[diagnostics.UNKNOWN]
    strangers = counts[diagnostics.NO_DECISION]
    received = counts[diagnostics.APPLIED] + late + unknown
    many = max(_FEWEST_STRAYS, _SHARE_OF_STRAYS * received)
    if late >= many:
        window = look.experiment.settings.reward.window_seconds
        yield Notice(
            "late_rewards",
            f"{late:,} of {received:,} rewards came after the window of "
            f"{window:,.0f} seconds and were ignored, so the rates shown are too low.",
        )
    if unknown >= many:
        yield Notice(
            "unknown_rewards",
            f"{unknown:,} of {received:,} rewards matched no decision: look for "
            "ids kept from before a reset, or for rewards by arm without a call to /choose.",
        )
    elif look.experiment.is_for_everyone and strangers >= max(_FEWEST_STRAYS, received):
        # A checkout reports buyers who never met the experiment, so only a majority is suspect.
        # Where users are left out on purpose, not even that is.
        yield Notice(
            "unknown_rewards",
            f"{strangers:,} of {received + strangers:,} rewards named a user who has no "
            "decision: check that /choose and /reward get the same `user_id`, and that no "
            "reward's `time` is too early, as in a wrong time zone.",
        )
    many_choices = max(_FEWEST_STRAYS, _SHARE_OF_STRAYS * figures.plays)
    yield from _mistakes(look, counts, many_choices)
    yield from _failing_arms(look)
    yield from _wrong_names(look, aggregates, many_choices, many)
    yield from _arms_with_numbers_as_text(look)
    if look.comparison.sample_ratio_mismatch:
        yield Notice(
            "skewed_counts",
            "Some arms are seen more or less often than their probabilities allow: "
            "check that every arm is displayed, and marked as seen, equally well.",
        )
    if look.experiment.standing.overturned or look.comparison.overturned:
        yield Notice(
            "rates_changed",
            "An arm that was beaten has since done better than the arm that beat it: "
            "the rates have changed, so reset the experiment for a fresh verdict.",
        )
    yield from shortfalls(figures.reader, look.experiment, aggregates, tag)
    yield from _slow_rewards(look, figures)
    yield from _outlying_reward(look, figures)
    yield from _keen_visitors(look, figures)


def _failing_arms(look: Look) -> Iterator[Notice]:
    experiment, is_lower = look.experiment, look.experiment.settings.lower_is_better
    share, whose = ("over twice", "the control's") if is_lower else ("under half of", "its")
    for at in look.failing if experiment.record.status == "running" else ():
        key = experiment.arms[at].key
        yield Notice(
            "failing_arm",
            f"“{key}” is shown to get {share} the control's reward so far, and is still being "
            f"served. Check that it works, and pause it unless {whose} rewards are only slower, "
            "or rarer and larger. A `reward.guardrail` can pause such an arm by itself.",
            subject=key,
        )


def _why_guardrails_are_idle(look: Look) -> str | None:
    experiment = look.experiment
    if not experiment.settings.guardrail_count or experiment.record.status != "running":
        return None
    if experiment.schedule(look.now).unarchived.sum() > MAX_COMPARED_ARMS:
        return f"more than {MAX_COMPARED_ARMS} arms are not archived"
    live = experiment.schedule(look.now).live
    if live.any() and not live[CONTROL]:
        return "they compare each arm with the control, which is not being served"
    return None


def _mistakes(look: Look, counts: Counter[str], many: float) -> Iterator[Notice]:
    if (count := counts[diagnostics.PLACEHOLDER_USER]) >= _FEWEST_STRAYS:
        yield Notice(
            "placeholder_user_ids",
            f"{count:,} requests had a `user_id` such as “undefined” or “null”, and were "
            "treated as having none: check that the id is set before it is sent.",
        )
    if (count := counts[diagnostics.NO_USER]) >= many and (needs := _needs_for_user_ids(look)):
        yield Notice("missing_user_ids", f"{count:,} choices had no `user_id`, although {needs}.")
    for name, count in counts.most_common():
        if name.startswith(diagnostics.NUMERIC) and count >= many:
            attribute = name.removeprefix(diagnostics.NUMERIC)
            yield Notice(
                "numeric_context",
                f"{count:,} choices had a number for “{attribute}”"
                ", and `context` makes a separate audience of each value. For a quantity, start an "
                "experiment that names it in `features`. Send codes as text.",
            )
        if name.startswith(diagnostics.AS_TEXT) and count >= many:
            yield _numbers_as_text(f"{count:,} choices", name.removeprefix(diagnostics.AS_TEXT))


def _needs_for_user_ids(look: Look) -> str:
    experiment, needs = look.experiment, []
    if experiment.settings.sticky:
        needs.append(
            "the experiment is sticky: "
            "those visitors may get another arm, and count again, each time they return"
        )
    if any(experiment.arms[at].is_live(look.now) for at in experiment.frequency_capped):
        needs.append("an arm has a `max_per_user`: it is withheld from those")
    return "; and ".join(needs)


def _wrong_names(
    look: Look, aggregates: Aggregates, many_choices: float, many_rewards: float
) -> Iterator[Notice]:
    """One typo raises one warning: a silence that it explains takes it out of the similar names."""
    experiment, counts = look.experiment, aggregates.signals
    attributes = similar_names(counts, diagnostics.MISNAMED, experiment.settings.attributes)
    attributes |= similar_names(counts, diagnostics.IN_TARGETING, sorted(experiment.targeted_names))
    events = similar_names(counts, diagnostics.IN_TRACK, experiment.settings.event_names)
    yield from _nobody_enrolled(look, aggregates, attributes)
    yield from _silent_metrics(look, aggregates, events)
    for wanted, (sent, count) in attributes.items():
        if count >= many_choices:
            is_targeted = wanted in experiment.targeted_names
            use = "in the `targeting`" if is_targeted else "that the experiment learns from"
            yield Notice(
                "misnamed_context",
                f"{count:,} choices had “{sent}” in their context but not “{wanted}”, "
                f"which is the name {use}.",
            )
    for wanted, (sent, count) in events.items():
        if count >= many_rewards:
            yield Notice(
                "misnamed_metric",
                f"{count:,} events sent to /track had the metric “{sent}”, which "
                f"reached no experiment. This one measures “{wanted}”.",
            )


def _arms_with_numbers_as_text(look: Look) -> Iterator[Notice]:
    texts: defaultdict[str, list[object]] = defaultdict(list)
    for arm in look.experiment.listed:
        if arm.terms.features and not arm.record.archived:
            for name, value in arm.terms.features.items():
                if diagnostics.is_number_as_text(value):
                    texts[name].append(value)
    for name, values in texts.items():
        # Values that many arms share are learned well enough as categories.
        if len(set(values)) > max(len(values) / 4, 1):
            yield _numbers_as_text(f"{len(values):,} arms", name)


def _numbers_as_text(senders: str, feature: str) -> Notice:
    return Notice(
        "numbers_as_text",
        f"{senders} had a number in quotes for the feature “{feature}”. Text is a "
        "category, so its size teaches nothing: send a quantity as a JSON number. If it is a "
        "code, a letter in front ends this warning.",
    )


def _no_rewards(look: Look, figures: Figures) -> str | None:
    aggregates, last, now = figures.aggregates, figures.aggregates.last_reward_at, look.now
    if look.experiment.record.status != "running" or (last is not None and now - last < HOUR):
        return None
    # Rewards may be uploaded nightly, so a gap counts only once it exceeds the longest delay.
    (buckets,) = figures.until_arrival.nonzero()
    if last is not None and now - last < 2.0 ** buckets.max(initial=0):
        return None
    # With "missing": "ignore", plays stop when rewards do, so count decisions instead.
    if last is None or not aggregates.basis.missing_is_zero:
        since = volume.IN_ALL if last is None else Periods(volume.VOLUME, last)
        if volume.seen_in_this_run(aggregates.one(since)) < _MANY_DECISIONS:
            return None
        return (
            f"No reward has arrived in at least {_MANY_DECISIONS:,} decisions: "
            "unless yours take a while, check that your site calls /reward."
        )
    plays, *_, successes = figures.played.sum(axis=1).round()
    later = aggregates.one(Periods(BY_SPAN[HOUR], last + 1))
    unrewarded = round(rollups.rows_of(later, Kind.PLAYED)[2][:, 0].sum())
    # That count includes the other metrics' rewards, which may be far more frequent.
    rewards = successes if look.metrics else aggregates.signals[diagnostics.APPLIED]
    if not unrewarded or unrewarded * rewards < _REWARDS_OVERDUE * (plays - unrewarded):
        return None
    return (
        f"No reward has arrived for {(now - last) / HOUR:,.1f} hours and {unrewarded:,.0f} plays: "
        "check that your site still calls /reward."
    )


def _nobody_enrolled(look: Look, aggregates: Aggregates, similar: SimilarNames) -> Iterator[Notice]:
    if not (targeting := look.experiment.targeting) or look.experiment.record.status != "running":
        return
    lately = diagnostics.recent(aggregates.signals, diagnostics.TARGETING, look.now)
    counts = diagnostics.starting_with(lately, f"/{targeting.checksum}")
    met, requests = counts["/met"], counts["/met"] + counts["/unmet"]
    if requests < _FEWEST_REQUESTS or met >= _NEXT_TO_NONE * requests:
        return
    name = max(sorted(targeting.names), key=lambda name: counts[f"/failed/{name}"])
    failed, missing = counts[f"/failed/{name}"], counts[f"/missing/{name}"]
    how = f"was missing from the `context` of {missing:,}"
    if missing <= failed / 2:
        how = (
            f"was sent, but failed its condition in {failed - missing:,}: check its values, "
            "and that a version and its bound are both in quotes"
        )
    elif name in similar:
        how += f", and “{similar.pop(name)[0]}” was sent instead"
    yield Notice(
        "nobody_enrolled",
        f"Since yesterday, {met:,} of {requests:,} requests met the `targeting`. “{name}” {how}.",
    )


def _silent_metrics(look: Look, aggregates: Aggregates, similar: SimilarNames) -> Iterator[Notice]:
    counts, record = aggregates.signals, look.experiment.record
    settings = look.experiment.settings
    others = similar_names(counts, diagnostics.SIMILAR_EVENT, settings.event_names) | similar
    for metric in look.metrics:
        key, event = metric.settings.key, metric.settings.event_name
        if diagnostics.event_count(counts, settings, metric.number):
            continue
        since = Periods(volume.VOLUME, max(metric.basis.since, 1))
        plays = volume.seen_in_this_run(aggregates.one(since))
        guardrail = "" if metric.settings.guardrail is None else ", so its guardrail sees no harm"
        is_overdue = record.status == "running" and plays >= _MANY_DECISIONS
        # A test can finish sooner than that, on an arm that its guardrail should have stopped.
        if not (is_overdue or (guardrail and record.status == "finished")):
            continue
        advice = f"Unless they are that rare, check that they are sent as “{event}”."
        similar.pop(event, None)
        if found := others.get(event):
            name, count = found
            advice = f"{count:,} events came to /track as “{name}”: check the name."
        yield Notice(
            "silent_metric",
            f"“{key}” has had no event in {plays:,} decisions{guardrail}. {advice}",
            subject=key,
        )


def _outlying_reward(look: Look, figures: Figures) -> Iterator[Notice]:
    """The largest total, if it is far above the clip and holds much of its arm's variance."""
    experiment, clip, aggregates = look.experiment, look.basis.clip, figures.aggregates
    if clip is None or not figures.discounts.clipped.any():
        return
    snapshot, numbers = figures.reader.snapshot, _most_clipped_minute(aggregates)
    largest = scans.with_largest_totals(snapshot, aggregates.run.id, numbers, _CANDIDATES)
    candidates = [
        logged for logged in largest if tally_of(logged, experiment.exclusions).is_play(look.basis)
    ]
    if not candidates:
        return
    logged = max(candidates, key=lambda logged: abs(total_of(logged) or 0))
    decision, total = logged.decision, total_of(logged) or 0
    least_square = _SHARE_OF_SQUARES * figures.played[2, decision.arm]
    if abs(total) <= _OUTLYING_CLIPS * clip or total * total < least_square:
        return
    order = max(logged.outcomes, key=lambda outcome: abs(outcome.amount or 0))
    rest = (
        f"of {amount(order.amount or 0)}, for a decision on "
        f"“{experiment.arms[decision.arm].key}” at "
        f"{local_time(decision.time, experiment.settings.time_zone)}, is far larger than the rest. "
        f"It counts as {amount(np.copysign(clip, total))} in the verdict, the lifts and `auto`, "
        "and in full in `q`. If it is a mistake, refund it or exclude its decision."
    )
    name = f"The order “{order.event_id}”" if order.event_id else "One order"
    yield Notice("outlying_reward", f"{name} {rest}", webhook_message=f"One order {rest}")


def _keen_visitors(look: Look, figures: Figures) -> Iterator[Notice]:
    arm = int(figures.discounts.keen.argmax())
    discounted, gains = round(figures.discounts.keen[arm]), round(figures.played[3, arm])
    if discounted >= max(_FEWEST_STRAYS, _SHARE_OF_STRAYS * gains):
        yield Notice(
            "keen_visitors",
            f"About {discounted:,} of the {gains:,} rewards of "
            f"“{look.experiment.arms[arm].key}” came from one user, or a few, who earned far more "
            "often than the others. So that no one person decides, they count for little in "
            "`auto`, and widen the lifts' intervals. If that is a bot or a colleague, find the "
            "`user_id` in the export and exclude it.",
        )


def _most_clipped_minute(aggregates: Aggregates) -> range:
    """The decision numbers of that minute. Finding its day and hour first spares a scan."""
    start, end = 0, END_OF_TIME
    for span in (DAY, HOUR, MINUTE):
        rollup = aggregates.one(Periods(BY_SPAN[span], start, end))
        periods, _, plain = rollups.rows_of(rollup, Kind.PLAYED)
        robust = rollups.rows_of(rollup, Kind.ROBUST)[2]
        if not 0 < len(plain) == len(robust):
            return range(0)
        start = int(periods[(plain - robust)[:, 2].argmax()])
        end = start + span
    return range(start * MICROSECONDS, end * MICROSECONDS)


def _slow_rewards(look: Look, figures: Figures) -> Iterator[Notice]:
    wait, happened = look.basis.wait_seconds, figures.until_happening
    slow, count = round(happened[delay_bucket(wait) + 1 :].sum()), round(happened.sum())
    if wait and not look.obstacle and count >= FEWEST_DELAYS and slow > count / 2:
        yield Notice(
            "slow_rewards",
            f"At least {slow:,} of {count:,} rewards came later than the wait of "
            f"{duration(wait)}. Those cannot confirm a winner, so none may come: raise "
            "`verdict.wait_seconds`, or send each reward's `time` if you upload them later.",
        )
