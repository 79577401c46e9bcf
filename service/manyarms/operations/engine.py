"""What the API calls to choose, reward and look at a verdict. It runs on the event loop."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from manyarms.domain import enrolment, fallback
from manyarms.domain.events import RewardEvent, by_id
from manyarms.domain.experiment import Experiment, Reference
from manyarms.domain.fallback import Slate, UncountedSlate
from manyarms.domain.users import user_of
from manyarms.errors import DatabaseAway, Overloaded, Problem, UnknownDecision, UnknownExperiment
from manyarms.operations import conclude
from manyarms.operations.choose import choose_ahead, choose_all, log_returns
from manyarms.operations.identify import Linker
from manyarms.operations.kept_users import KeptUsers
from manyarms.operations.look import Look, take_look
from manyarms.operations.rebuild import Rebuilder
from manyarms.operations.reward import apply_all, track_all
from manyarms.schemas.traffic import ChooseRequest, Receipt
from manyarms.store import Database
from manyarms.writer.backlog import Backlog, Waiting
from manyarms.writer.dispatcher import Dispatcher, one_by_one, open_experiments
from manyarms.writer.retries import Retry, Unfinished
from manyarms.writer.transaction import Transaction

REWARD_TIMEOUTS = 5
"""A reward has no degraded answer, so it waits this many times as long as a choice."""
_SECONDS_BETWEEN_LOG_LINES = 10.0

logger = logging.getLogger(__name__)


class Engine(Dispatcher):
    traffic = choose_all, choose_ahead, apply_all, track_all

    def __init__(
        self,
        database: Database,
        *,
        timeout: float,
        seed: int | None = None,
        clock: Callable[[], float] = time.time,
        has_webhooks: bool = False,
    ) -> None:
        super().__init__(database, clock, seed, timeout)
        self.state.has_webhooks = has_webhooks
        self.rebuilder = Rebuilder(self)
        self.linker = Linker(self, timeout * REWARD_TIMEOUTS)
        self.kept_users = KeptUsers(self)
        self.backlog = Backlog(
            {
                "clicks": self._apply_clicks,
                "returns": partial(self.serve, log_returns, timeout=timeout * REWARD_TIMEOUTS),
                "diagnostics": partial(self.serve, _add_counts, timeout=timeout * REWARD_TIMEOUTS),
            },
            database.folder,
            self.secret,
        )
        self._quiet_until = 0.0

    async def choose(
        self, requests: Sequence[ChooseRequest], *, ahead: bool = False
    ) -> Sequence[Slate | Problem]:
        handler = choose_ahead if ahead else choose_all
        outcomes: Any = None
        try:
            outcomes = await self.queue.submit(handler, requests, self.timeout)
            if type(outcomes) is Unfinished:
                await self.finish(handler, requests, outcomes, self.timeout)
        except DatabaseAway as outage:
            # In an outage each visitor asks for themselves, and so a sticky one keeps their arm.
            if ahead:
                return [outage if isinstance(o, Retry) else o for o in outcomes or [outage]]
            return self._degrade(requests, outcomes or [Retry()] * len(requests), outage)
        except Overloaded as refusal:
            if outcomes is None:
                raise
            return [refusal if isinstance(outcome, Retry) else outcome for outcome in outcomes]
        live = self.state.cache.live
        for request, slate in zip(requests, outcomes, strict=True):
            if isinstance(slate, list) and ("context" in request or not slate[0]["counted"]):
                self._add_diagnostics(live.get(request["experiment"]), request, slate)
        slates: Sequence[Slate | Problem] = outcomes
        return slates

    def _degrade(
        self, requests: Sequence[ChooseRequest], outcomes: list[Any], outage: DatabaseAway
    ) -> list[Any]:
        """Answers from memory whatever has no answer yet."""
        now = self.clock()
        known = {key: self.last_known(key) for key in {r["experiment"] for r in requests}}
        for index, request in enumerate(requests):
            if not isinstance(outcomes[index], Retry):
                continue
            if (experiment := known[request["experiment"]]) is None:
                outcomes[index] = outage
                continue
            person = self.state.recent_people.get(request.get("user_id") or "")
            is_kept = self.kept_users.has(experiment, person.place if person else user_of(request))
            slate = fallback.degraded(self.ids, experiment, request, person, now, is_kept=is_kept)
            outcomes[index] = slate
            self.metrics.degraded.inc()
            self._add_diagnostics(experiment, request, slate)
            user, reason = user_of(request), slate[0]["reason"] if isinstance(slate, list) else None
            if user and enrolment.is_return_after_finish(experiment, request, reason, now):
                self.backlog.add("returns", (experiment.record.id, user), now)
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
                logger.warning(
                    "The database is slow or away, so choices are degraded and not counted"
                )
        return outcomes

    def _add_diagnostics(
        self, experiment: Experiment | None, request: ChooseRequest, slate: Slate | Problem
    ) -> None:
        """They go by the backlog, so that an uncounted answer needs no write."""
        if experiment and isinstance(slate, list):
            now = self.clock()
            why = slate.why if isinstance(slate, UncountedSlate) else None
            for name in enrolment.diagnostics_of(experiment, request, slate[0], why, now):
                self.backlog.add("diagnostics", (experiment.record.id, name))

    async def apply(
        self, events: Sequence[RewardEvent], timeouts: float = REWARD_TIMEOUTS
    ) -> Sequence[Receipt | Problem]:
        receipts = await self.serve(apply_all, events, self.timeout * timeouts)
        await self._follow_up(events, receipts)
        return receipts

    async def track(self, events: Sequence[RewardEvent]) -> list[dict[str, Receipt | Problem]]:
        """For each event, what became of it in each experiment that it reached."""
        timeout = self.timeout * REWARD_TIMEOUTS
        tracked = await self.queue.submit(track_all, events, timeout)
        rewards = [reward for spread, _ in tracked for reward in spread.rewards]
        receipts = [receipt for _, own in tracked for receipt in own]
        if type(tracked) is Unfinished:
            await self.finish(apply_all, rewards, receipts, timeout)
        await self._follow_up(rewards, receipts)
        answered, answers = zip(rewards, receipts, strict=True), []
        for spread, own in tracked:
            for key, name in spread.near_misses:
                self.backlog.add("diagnostics", (key, name))
            pairs = islice(answered, len(own))
            answers.append({one.experiment: got for one, got in pairs if not one.is_passed_over})
        return answers

    async def click(self, event: RewardEvent) -> None:
        """Waits no longer than a choice does. What cannot be committed now is tried again later."""
        try:
            await self.apply([event], timeouts=1)
        except (DatabaseAway, Overloaded):
            self.backlog.add("clicks", event.decision_id)

    async def _follow_up(
        self, events: Sequence[RewardEvent], receipts: Sequence[Receipt | Problem]
    ) -> None:
        for event, receipt in zip(events, receipts, strict=True):
            if event.reward is not None:
                self.metrics.rewards(_label_of(receipt)).inc()
        if self.state.seeded:
            await self._look_at_once({event.experiment for event in events})

    async def refresh(self, reference: Reference, *, hurried: bool = False) -> None:
        """Brings `last_known` up to date."""
        timeout = self.timeout * (1 if hurried else REWARD_TIMEOUTS)
        await self.serve(open_experiments, [reference], timeout)

    async def look(self, reference: Reference, *, patiently: bool = False) -> Look:
        """Finds the verdict and acts on it. If the sums need a rebuild, it starts that."""
        while True:
            look = await self.read(partial(take_look, reference=reference))
            run, wait = look.experiment.record.run, patiently or self.state.seeded
            if look.is_rebuilding and await self.rebuilder.rebuild(
                run, look.wanted_basis, patiently=wait
            ):
                continue
            if not conclude.needs_conclusion(look):
                return look
            # If it has just been deleted, the next look will say so by the caller's name for it.
            with suppress(UnknownDecision):
                if concluded := await self.run(partial(conclude.conclude, look=look)):
                    return concluded

    async def look_if_it_exists(self, experiment_id: int, *, patiently: bool = False) -> None:
        with suppress(UnknownDecision, UnknownExperiment):
            await self.look(experiment_id, patiently=patiently)

    async def _apply_clicks(self, clicks: list[Waiting]) -> None:
        # Those from a damaged file may not be ids.
        readable = (click.key for click in clicks if self.ids.read(click.key))
        await self.apply([by_id(self.ids, id_, 1, public=True) for id_ in readable])

    async def _look_at_once(self, references: set[Reference]) -> None:
        """With a seed, no draw may depend on when the housekeeping happens to run."""
        for reference in references:
            experiment = self.state.cache.live.get(reference)
            if experiment and conclude.is_watched(
                experiment.settings,
                experiment.record.status,
                rewarded=experiment.settings.strategy.robust_rewards,
            ):
                await self.look_if_it_exists(experiment.record.id)


def _label_of(receipt: Receipt | Problem) -> str:
    """Its label in Prometheus."""
    if isinstance(receipt, Problem):
        return receipt.code
    return receipt.get("reason") or receipt["status"]


@one_by_one
def _add_counts(transaction: Transaction, diagnostic: Waiting) -> None:
    reference, name = diagnostic.key
    transaction.add_diagnostic(transaction.experiment(reference), name, diagnostic.times)
