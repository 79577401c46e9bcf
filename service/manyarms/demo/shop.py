"""Simulated visitors, who use the service as a real site would."""

from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import Any

from manyarms.client import Client, Decision
from manyarms.demo.scenes import SCENES, Scene
from manyarms.testing import Service

_HOUR = 3600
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
        for scene in SCENES:
            arms: list[Any] = [
                {"key": arm, **scene.arm_settings.get(arm, {})} for arm in scene.rates
            ]
            client.create_experiment(scene.key, arms, **scene.settings)

    def trade(self, hours: float = _HOURS_PER_LIVE_SECOND) -> None:
        """Brings that many hours' visitors at once."""
        for scene in SCENES:
            visitors = int(scene.visitors_per_hour * hours + self._random.random())
            self._client.reward_batch(
                {"decision_id": decision.decision_id, "reward": self._amount(scene)}
                for decision, appeal in self._show(scene, visitors)
                if self._random.random()
                < scene.rates.get(decision.arm, _RATE_OF_ADDED_ARMS) * appeal
            )

    def _show(self, scene: Scene, visitors: int) -> Iterator[tuple[Decision, float]]:
        """Each decision, with what its slot or its audience does to the arm's rate."""
        # The dashboard's user is free to delete an experiment, or to pause all its arms.
        if scene.slots:
            for _ in range(visitors):
                ranking = self._client.rank(scene.key, len(scene.slots), fallback=[])
                yield from zip(ranking, scene.slots, strict=False)
            return
        audiences = self._random.choices(scene.audiences or [({}, "")], k=visitors)
        decisions = self._client.choose_batch(
            {"experiment": scene.key, "context": context} for context, _ in audiences
        )
        for decision, (_, favourite) in zip(decisions, audiences, strict=True):
            if isinstance(decision, Decision):
                yield decision, 2 if decision.arm == favourite else 1

    def _amount(self, scene: Scene) -> float:
        if scene.typical_order is None:
            return 1
        return round(scene.typical_order * self._random.lognormvariate(0, 0.5), 2)


class _BackdatedService(Service):
    """Its clock starts in the past, so that the history ends at the present."""

    def __init__(self, hours: int, **settings: Any) -> None:
        super().__init__(**settings)
        self._behind = hours * _HOUR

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
        for _ in range(hours):
            service.advance(_HOUR)
            shop.trade(hours=1)
        yield shop
