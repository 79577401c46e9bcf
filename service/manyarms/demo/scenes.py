"""The demo's experiments, each with the truth that it has to find."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Scene:
    key: str
    rates: Mapping[str, float]
    """Each arm's true chance of a reward."""
    visitors_per_hour: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    arm_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    audiences: Sequence[tuple[Mapping[str, str], str]] = ()
    """Contexts, each with the arm that does twice as well there."""
    slots: Sequence[float] = ()
    """For a ranking: the share of visitors who look at each slot."""
    typical_order: float | None = None
    """Makes the reward an amount of money."""


SCENES = (
    Scene(
        "headline",
        {"Winter collection": 0.08, "Never be cold again": 0.108, "Wool, done well": 0.088},
        visitors_per_hour=200,
        settings={"strategy": "race", "sticky": False, "verdict": {"wait_seconds": 600}},
    ),
    Scene(
        "home-ad",
        {"boots": 0.05, "scarves": 0.075, "parkas": 0.045, "gloves": 0.06, "gift-cards": 0.04},
        visitors_per_hour=150,
        settings={"strategy": "thompson", "time_zone": "Europe/Berlin"},
        arm_settings={
            "boots": {"payload": {"title": "Boots for deep snow"}},
            "scarves": {"payload": {"title": "Scarves in twelve colours"}},
            "parkas": {"payload": {"title": "Parkas, down to −30°"}, "value": 2},
            "gloves": {"payload": {"title": "Lined gloves"}, "max_decisions_per_day": 500},
            "gift-cards": {"payload": {"title": "Let them choose"}, "max_decisions": 5000},
        },
    ),
    Scene(
        "checkout-revenue",
        {"three-steps": 0.20, "one-page": 0.21},
        visitors_per_hour=80,
        settings={"strategy": "split", "reward": {"type": "real"}},
        typical_order=45,
    ),
    Scene(
        "welcome-offer",
        {"free-shipping": 0.09, "ten-percent-off": 0.09, "get-the-app": 0.07},
        visitors_per_hour=120,
        settings={"context": ["country", "device"]},
        audiences=(
            ({"country": "DE", "device": "desktop"}, "free-shipping"),
            ({"country": "US", "device": "desktop"}, "ten-percent-off"),
            ({"country": "DE", "device": "phone"}, "get-the-app"),
            ({"country": "US", "device": "phone"}, "get-the-app"),
        ),
    ),
    Scene(
        "product-shelf",
        {"socks": 0.15, "beanie": 0.3, "thermos": 0.45, "blanket": 0.22, "slippers": 0.1},
        visitors_per_hour=5,
        slots=(1, 0.6, 0.35),
    ),
)
