"""The demo's experiments, each with the truth that it has to find."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Rates = Mapping[str, float]
Settings = Mapping[str, Any]

# Simulated visitors react at once.
_SOON = {"wait_seconds": 60}
_AFTER_A_WEEK = _SOON | {"min_duration_seconds": 7 * 86_400}


@dataclass(frozen=True)
class Scene:
    key: str
    rates: Rates
    """Each arm's true chance of a reward."""
    visitors_per_hour: int
    settings: Settings
    arm_settings: Mapping[str, Settings] = field(default_factory=dict)
    audiences: Sequence[tuple[Settings, Rates]] = (({}, {}),)
    """Contexts, each with what it multiplies some arms' rates by."""
    slots: Sequence[float] = ()
    """For a ranking: the share of visitors who look at each slot."""
    typical_order: float | None = None
    """Sends the metric `revenue` with each reward."""
    error_rates: Rates = field(default_factory=dict)
    """Each arm's true chance of the metric `error`."""


HEADLINE = Scene(
    "headline",
    {"Winter collection": 0.08, "Never be cold again": 0.14, "Wool, done well": 0.095},
    visitors_per_hour=150,
    settings={
        "description": "Which headline gets the most readers into the winter collection?",
        "tags": ["home page"],
        "strategy": "race",
        "sticky": False,
        "verdict": _SOON,
    },
)

AD = Scene(
    "home-ad",
    {"boots": 0.05, "scarves": 0.075, "parkas": 0.045, "ski-pass": 0.04, "ski-hire": 0.06},
    visitors_per_hour=100,
    settings={
        "description": "Two bookings get what was sold, and our own ads compete for the rest.",
        "tags": ["home page", "ads"],
        "time_zone": "Europe/Berlin",
        "verdict": _AFTER_A_WEEK,
    },
    arm_settings={
        "boots": {"payload": {"title": "Boots for deep snow"}},
        "scarves": {"payload": {"title": "Scarves in twelve colours"}},
        "parkas": {"payload": {"title": "Parkas, down to −30°"}, "value": 2},
        "ski-pass": {"payload": {"title": "A week on the slopes"}, "tags": ["ski resort"]},
        "ski-hire": {"payload": {"title": "Skis from €19 a day"}, "tags": ["ski resort"]},
    },
)
SOLD_PER_DAY = {"ski-pass": 400, "ski-hire": 200}

CHECKOUT = Scene(
    "checkout",
    {"three-steps": 0.30, "one-page": 0.35, "express": 0.31},
    visitors_per_hour=150,
    settings={
        "description": "Does a shorter checkout sell more? A guardrail watches for errors.",
        "tags": ["sales"],
        "strategy": "split",
        "reward": {"metric": "purchase"},
        "metrics": [
            {"key": "revenue", "type": "real"},
            {"key": "error", "better": "lower", "guardrail": 0.2},
        ],
        "verdict": _AFTER_A_WEEK,
        "context": ["device"],
        "traffic": 0.25,
        "layer": {"key": "checkout", "from": 0, "to": 0.8},
    },
    audiences=(({"device": "desktop"}, {}), ({"device": "phone"}, {"one-page": 1.2})),
    typical_order=45,
    error_rates={"three-steps": 0.04, "one-page": 0.03, "express": 0.13},
)

OFFER = Scene(
    "welcome-offer",
    {"free-shipping": 0.09, "ten-percent-off": 0.09, "get-the-app": 0.07},
    visitors_per_hour=80,
    settings={
        "description": "Each country and device gets the offer that it likes best.",
        "tags": ["sales"],
        "context": ["country", "device"],
        "verdict": _AFTER_A_WEEK,
    },
    audiences=(
        ({"country": "DE", "device": "desktop"}, {"free-shipping": 2}),
        ({"country": "US", "device": "desktop"}, {"ten-percent-off": 2}),
        ({"country": "DE", "device": "phone"}, {"get-the-app": 2}),
        ({"country": "US", "device": "phone"}, {"get-the-app": 2}),
    ),
)

_TASTES = {
    "outdoors": {"beanie": 2.5, "thermos": 2.5, "lamp": 2.5},
    "home": {"socks": 2.5, "blanket": 2.5, "slippers": 2.5},
}
_PRICES = {"socks": 9, "beanie": 19, "thermos": 29, "blanket": 59, "slippers": 35, "lamp": 45}

SHELF = Scene(
    "product-shelf",
    {"socks": 0.2, "beanie": 0.25, "thermos": 0.3, "blanket": 0.22, "slippers": 0.1, "lamp": 0.12},
    visitors_per_hour=5,
    settings={
        "description": "Three products on a shelf, picked by their features and the visitor's.",
        "tags": ["home page"],
        "features": ["interest", "age"],
        "verdict": _AFTER_A_WEEK,
    },
    arm_settings={
        arm: {"features": {"category": category, "price": _PRICES[arm]}}
        for category, arms in _TASTES.items()
        for arm in arms
    },
    audiences=[
        ({"interest": interest, "age": age}, taste)
        for interest, taste in _TASTES.items()
        for age in range(20, 70, 5)
    ],
    slots=(1, 0.6, 0.35),
)

SCENES = (HEADLINE, AD, CHECKOUT, OFFER, SHELF)
