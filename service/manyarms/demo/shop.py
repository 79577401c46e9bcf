"""Simulated visitors, who use the service as a real site would."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random
from typing import Any

from manyarms.client import Client, Decision
from manyarms.client.arguments import RewardItem
from manyarms.demo.scenes import AD, CHECKOUT, HEADLINE, SCENES, SOLD_PER_DAY, Scene
from manyarms.durations import HOUR
from manyarms.testing import Service

_BOT = "link-checker"
_DAYS_LEFT_OF_BOOKINGS = 7
_RATE_OF_ADDED_ARMS = 0.1
_HOURS_PER_LIVE_SECOND = 1 / 60
"""The live demo is busier than its history, so that the numbers are seen to move."""


class Shop:
    def __init__(self, service: Service, client: Client, seed: int) -> None:
        self.link = f"{service.url}/#key={service.admin_key}"
        """Opens the dashboard, signed in."""
        self.service = service
        self._client = client
        self._random = Random(seed)
        self._users = count()
        for scene in SCENES:
            arms: Any = [{"key": arm, **scene.arm_settings.get(arm, {})} for arm in scene.rates]
            client.create_experiment(scene.key, arms, **scene.settings)

    def play_history(self, hours: int) -> None:
        """That many hours of visitors, and what the shop's team does meanwhile."""
        self._book_ads(days=hours // 24 + _DAYS_LEFT_OF_BOOKINGS)
        self._exclude_a_bot()
        for hour in range(hours):
            if hour == hours // 4:
                self._client.update_experiment(CHECKOUT.key, traffic=0.75)
            self.service.advance(HOUR)
            self.trade(hours=1)

    def trade(self, hours: float = _HOURS_PER_LIVE_SECOND) -> None:
        """Brings that many hours' visitors at once."""
        self._client.reward_batch(
            reward
            for scene in SCENES
            for decision, appeal in self._show(scene, hours)
            if decision.counted
            for reward in self._react(scene, decision, appeal)
        )

    def _book_ads(self, days: int) -> None:
        start = datetime.fromtimestamp(self.service.now(), UTC)
        end = start + timedelta(days=days)
        for arm, sold in SOLD_PER_DAY.items():
            self._client.update_arm(AD.key, arm, deliver=sold * days, starts_at=start, ends_at=end)

    def _exclude_a_bot(self) -> None:
        visits = self._client.choose_batch([{"experiment": HEADLINE.key, "user_id": _BOT}] * 50)
        self._client.reward_batch(
            {"decision_id": visit.decision_id, "reward": 1}
            for visit in visits
            if isinstance(visit, Decision)
        )
        self._client.add_exclusion(HEADLINE.key, user_ids=[_BOT], reason="It clicks every link")

    def _show(self, scene: Scene, hours: float) -> Iterator[tuple[Decision, float]]:
        """Each decision, with what its slot and its audience do to the arm's rate."""
        visitors = int(scene.visitors_per_hour * hours + self._random.random())
        audiences = self._random.choices(scene.audiences, k=visitors)
        # The dashboard's user is free to delete an experiment, or to pause all its arms.
        if scene.slots:
            for context, taste in audiences:
                shelf = self._client.rank(scene.key, len(scene.slots), context=context, fallback=[])
                for product, looks in zip(shelf, scene.slots, strict=False):
                    yield product, looks * taste.get(product.arm, 1)
            return
        decisions = self._client.choose_batch(
            {"experiment": scene.key, "context": context, "user_id": next(self._users)}
            for context, _ in audiences
        )
        for decision, (_, taste) in zip(decisions, audiences, strict=True):
            if isinstance(decision, Decision):
                yield decision, taste.get(decision.arm, 1)

    def _react(self, scene: Scene, decision: Decision, appeal: float) -> Iterator[RewardItem]:
        def event(metric: str | None, amount: float = 1) -> RewardItem:
            return {"decision_id": decision.decision_id, "metric": metric, "reward": amount}

        if self._random.random() < scene.rates.get(decision.arm, _RATE_OF_ADDED_ARMS) * appeal:
            yield event(None)
            if scene.typical_order:
                order = scene.typical_order * self._random.lognormvariate(0, 0.5)
                yield event("revenue", round(order, 2))
        if self._random.random() < scene.error_rates.get(decision.arm, 0):
            yield event("error")


class _BackdatedService(Service):
    """Its clock starts in the past, so that the history ends at the present."""

    def __init__(self, hours: int, **settings: Any) -> None:
        super().__init__(**settings)
        self._behind = hours * HOUR

    def now(self) -> float:
        return super().now() - self._behind


@contextmanager
def open_shop(*, hours: int, port: int = 0, seed: int = 0) -> Iterator[Shop]:
    """A shop that has traded for `hours` already. Its data is deleted at the end."""
    with (
        _BackdatedService(hours, port=port, seed=seed) as service,
        Client(service.url, service.admin_key, transport=service.transport) as client,
    ):
        shop = Shop(service, client, seed)
        shop.play_history(hours)
        yield shop
