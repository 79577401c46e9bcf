"""The share of a new story's first readers who get the best style of headline.

python -m benchmarks.features.newsroom [--runs 10]
"""

from random import Random
from statistics import mean, stdev
from typing import Any

import typer

from manyarms import Client
from manyarms.testing import Service

CLICK_RATES = {"plain": 0.04, "question": 0.03, "number": 0.04, "quote": 0.06}
STORIES, LAST_STORIES = 16, 5


def run_story(service: Service, client: Client, arms: list[Any], random: Random) -> float:
    """Returns the best style's share of the first of four batches of readers."""
    appeal = random.lognormvariate(0, 0.4)
    rates = {
        arm["key"]: CLICK_RATES[arm["key"].split("-")[1]] * appeal * random.lognormvariate(0, 0.15)
        for arm in arms
    }
    shares = []
    for _ in range(4):
        decisions = client.choose_batch([{"experiment": "headlines", "arms": list(rates)}] * 500)
        shares.append(mean(decision.arm.endswith("quote") for decision in decisions))
        client.reward_batch(
            {"decision_id": decision.decision_id, "reward": 1}
            for decision in decisions
            if random.random() < rates[decision.arm]
        )
        service.advance(1800)
    return shares[0]


def start_of_last_stories(seed: int, *, features: bool) -> float:
    random, starts = Random(seed), []
    with (
        Service(seed=seed) as service,
        Client(service.url, service.admin_key, transport=service.transport) as client,
    ):
        for story in range(STORIES):
            arms: list[Any] = [
                {"key": f"{story}-{style}", "features": {"style": style} if features else {}}
                for style in CLICK_RATES
            ]
            (client.put_arms if story else client.create_experiment)("headlines", arms)
            starts.append(run_story(service, client, arms, random))
            client.put_arms("headlines", [{**arm, "status": "archived"} for arm in arms])
    return mean(starts[-LAST_STORIES:])


def main(runs: int = 10) -> None:
    for name, features in ("With the style as a feature", True), ("Without", False):
        shares = [start_of_last_stories(seed, features=features) for seed in range(runs)]
        print(f"{name}: {mean(shares):.0%} ± {stdev(shares) / runs**0.5:.0%}", flush=True)


if __name__ == "__main__":
    typer.run(main)
