"""How exactly and evenly two bookings are delivered over two weeks, whatever goes wrong.

python -m benchmarks.ads.delivery
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import typer
from rich import print as show
from rich.table import Table

from benchmarks.ads.campaign import DAY, Campaign
from manyarms.testing import Service

DAYS = 14
RATES = {"house": [0.03], "weak": [0.005], "strong": [0.08]}
SOLD = {"weak": 2000, "strong": 4000}


class Scenario(NamedTuple):
    name: str
    busy: Sequence[float] = (1,) * DAYS
    """Each day's traffic over the usual."""
    seen_share: float = 1.0
    users: int = 0
    terms: dict[str, Any] | None = None


SCENARIOS = [
    Scenario("A daily cycle"),
    Scenario("Weekends at half the traffic", busy=(1, 1, 1, 1, 1, 0.5, 0.5) * 2),
    Scenario("No traffic on the fifth day", busy=(1, 1, 1, 1, 0, *(1,) * 9)),
    Scenario("Half of the decisions never seen", seen_share=0.5),
    Scenario(
        "500 users, one play a day each",
        users=500,
        terms={"max_per_user": {"count": 1, "seconds": DAY}},
    ),
]


def measure(scenario: Scenario, seed: int) -> list[str]:
    with Service(seed=seed) as service:
        campaign = Campaign([service], RATES, 3000, seed, scenario.seen_share, scenario.users)
        paid = [campaign.booking(*each, DAYS) | (scenario.terms or {}) for each in SOLD.items()]
        campaign.create(["house", *paid])
        for busy in scenario.busy:
            campaign.run(24, busy)
    idle = [day for day, busy in enumerate(scenario.busy) if not busy]
    gaps = np.max([campaign.gap_to_traffic(arm) for arm in SOLD], axis=0)
    return [
        ", ".join(f"{campaign.by_hour(arm).sum():,.0f}" for arm in SOLD),
        f"{max(campaign.worst_day(*each, DAYS, idle) for each in SOLD.items()):.0%}",
        f"{gaps[0]:.0%}",
        f"{gaps[1:].max():.0%}",
    ]


def main(seed: int = 1) -> None:
    """Print what was delivered, the worst day, and how far the hours left the traffic."""
    table = Table("Traffic", "Delivered", "Worst day", "Hours, first day", "Hours, later")
    for scenario in SCENARIOS:
        table.add_row(scenario.name, *measure(scenario, seed))
    show(table)


if __name__ == "__main__":
    typer.run(main)
