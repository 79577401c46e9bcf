"""Choosing and rewarding: what a `server` key may do."""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, Unpack

from pydantic_core import from_json

from . import arguments
from .answers import Decision, Identified, Receipt, Tracked
from .arguments import Amount, ChoiceOptions, Identifier, Name, NewArm
from .base import BaseClient, Result, Transport, operation, route
from .errors import ManyarmsError, error_for, logger
from .stock import read_decisions, stock_of

Item = TypeVar("Item", Decision, Receipt, Tracked, Identified)
_Request = Mapping[str, Any]

_FALLBACK_ID = "fallback"
"""The id of every decision that a client makes up. It needs no state, so any client knows it."""
_IGNORED = {"status": "ignored", "decision_id": _FALLBACK_ID, "arm": None, "reason": "uncounted"}


class TrafficMethods(BaseClient[Transport]):
    @operation
    async def choose(
        self,
        experiment: Name,
        *,
        fallback: Name | NewArm | None = None,
        **options: Unpack[ChoiceOptions],
    ) -> Decision:
        """Picks an arm. Given a `fallback`, it serves that arm in place of raising an error."""
        body = {"experiment": experiment, **options}
        own = None if fallback is None else lambda: _made_up(experiment, fallback)
        return await self._pick("/choose", Decision.model_validate_json, body, own)

    @operation
    async def rank(
        self,
        experiment: Name,
        count: int,
        *,
        fallback: Sequence[Name | NewArm] | None = None,
        **options: Unpack[ChoiceOptions],
    ) -> list[Decision]:
        """Picks up to `count` different arms, the best slot first."""
        body = {"experiment": experiment, "count": count, **options}
        make_up = partial(_made_up, experiment)
        own = None if fallback is None else lambda: list(map(make_up, fallback[:count]))
        return await self._pick("/rank", read_decisions, body, own)

    @route("POST", "/choose/ahead", under="decisions")
    def choose_ahead(
        self, experiment: Name, count: int, *, context: arguments.Attributes | None = None
    ) -> list[Decision]:
        """Up to 1,000 deferred decisions for visitors yet to come. `prefetch` manages these."""

    @operation
    async def seen(
        self, decision: Decision | str, **options: Unpack[arguments.SeenOptions]
    ) -> Receipt:
        """Makes a deferred decision count. One that has no user is given to `user_id`."""
        return await self._tell("/seen", Receipt, {**_naming(decision), **options})

    @operation
    async def reward(
        self,
        decision: Decision | str | None = None,
        reward: Amount = 1,
        **options: Unpack[arguments.RewardOptions],
    ) -> Receipt:
        """Credits a decision, or the newest one of `experiment` for a `user_id` or an `arm`."""
        named = {} if decision is None else _naming(decision)
        return await self._tell("/reward", Receipt, {**named, "reward": reward, **options})

    @operation
    async def track(
        self,
        user_id: Identifier,
        metric: Name,
        value: Amount = 1,
        **options: Unpack[arguments.TrackOptions],
    ) -> Tracked:
        """Rewards the user's decision in every experiment that has this metric."""
        body = {"user_id": user_id, "metric": metric, "value": value, **options}
        return await self._tell("/track", Tracked, body)

    @operation
    async def identify(self, anonymous_id: Identifier, user_id: Identifier) -> Identified:
        """Says that a device has signed in. From then on, either id names that person."""
        body = {"anonymous_id": anonymous_id, "user_id": user_id}
        return await self._tell("/identify", Identified, body)

    @operation
    async def choose_batch(
        self, requests: Iterable[arguments.ChoiceItem]
    ) -> list[Decision | ManyarmsError]:
        """Up to 1,000 choices. One that fails has its error in its place."""
        read, body = partial(_read_batch, Decision), {"requests": list(requests)}
        return await self._call("POST", "/choose/batch", read, body)

    @operation
    async def seen_batch(
        self, decisions: Iterable[Decision | str]
    ) -> list[Receipt | ManyarmsError]:
        """Marks up to 1,000 decisions as seen."""
        return await self._tell_all("/seen/batch", Receipt, list(map(_naming, decisions)))

    @operation
    async def reward_batch(
        self, requests: Iterable[arguments.RewardItem]
    ) -> list[Receipt | ManyarmsError]:
        """Up to 1,000 rewards. One that fails has its error in its place."""
        return await self._tell_all("/reward/batch", Receipt, list(requests))

    @operation
    async def track_batch(
        self, requests: Iterable[arguments.TrackItem]
    ) -> list[Tracked | ManyarmsError]:
        """Up to 1,000 events. One that fails has its error in its place."""
        return await self._tell_all("/track/batch", Tracked, list(requests))

    @operation
    async def identify_batch(
        self, requests: Iterable[arguments.IdentifyItem]
    ) -> list[Identified | ManyarmsError]:
        """Up to 1,000 links. One that fails has its error in its place."""
        return await self._tell_all("/identify/batch", Identified, list(requests))

    async def _pick(
        self,
        path: str,
        read: Callable[[bytes], Result],
        body: _Request,
        fallback: Callable[[], Result] | None,
    ) -> Result:
        try:
            return await self._call(
                "POST", path, read, body, timeout=self._timeout, retry=not fallback
            )
        except ManyarmsError as error:
            if fallback is None:
                raise
            logger.warning("Serving the fallback, because %s failed with %s", path, error)
            return fallback()

    async def _tell(self, path: str, kind: type[Item], request: _Request) -> Item:
        if _is_made_up(request):
            return kind.model_validate(_IGNORED)
        await stock_of(self).report_before(self, [request])
        read, safe = kind.model_validate_json, _counts_once(request)
        return await self._call("POST", path, read, request, timeout=self._timeout, idempotent=safe)

    async def _tell_all(
        self, path: str, kind: type[Item], requests: Sequence[_Request]
    ) -> list[Item | ManyarmsError]:
        results = []
        if sent := [request for request in requests if not _is_made_up(request)]:
            await stock_of(self).report_before(self, sent)
            read, safe = partial(_read_batch, kind), all(map(_counts_once, sent))
            results = await self._call("POST", path, read, {"requests": sent}, idempotent=safe)
        for index, request in enumerate(requests):
            if _is_made_up(request):
                results.insert(index, kind.model_validate(_IGNORED))
        return results


def _made_up(experiment: Name, arm: Name | NewArm) -> Decision:
    key, payload = (arm["key"], arm.get("payload")) if isinstance(arm, dict) else (arm, None)
    return Decision(
        decision_id=_FALLBACK_ID,
        experiment=str(experiment),
        arm=str(key),
        payload=payload,
        probability=1.0,
        counted=False,
        reason="fallback",
    )


def _is_made_up(request: _Request) -> bool:
    return request.get("decision_id") == _FALLBACK_ID


def _naming(decision: Decision | str) -> _Request:
    return {"decision_id": decision.decision_id if isinstance(decision, Decision) else decision}


def _counts_once(request: _Request) -> bool:
    return any(request.get(id_) is not None for id_ in ("decision_id", "event_id", "anonymous_id"))


def _read_batch(kind: type[Item], content: bytes) -> list[Item | ManyarmsError]:
    return [_item(kind, result) for result in from_json(content)["results"]]


def _item(kind: type[Item], result: dict[str, Any]) -> Item | ManyarmsError:
    if "error" in result:
        error = result["error"]
        return error_for(error["code"], error["detail"], error.get("status", 400))
    return kind.model_validate(result)
