"""Clicks lost with features, as a share of what `auto` loses without them, as a Markdown table.

python -m benchmarks.features.worlds useless spend catalogue [--runs 20]
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import typer

from benchmarks.context.regret import batches
from benchmarks.context.run import SlateRun
from benchmarks.regret.ratio import ratio_cells
from manyarms.arrays import Floats
from manyarms.models.regression.encoding import Attributes
from manyarms.models.strategies.auto import Auto

Visitors = Callable[[int], tuple[list[Attributes], Floats]]
"""Makes so many, with a row of click rates for each."""
CATEGORIES, BRANDS, SEGMENTS = 12, 40, 4


def useless(rng: np.random.Generator, count: int = 20) -> Visitors:
    """Ten arms that click at about 3%. A fifth of the features are categories."""
    rates = 0.03 * rng.lognormal(0, 0.25, 10)

    people = [
        {f"x{at}": x if at % 5 < 4 else str(min(int(x), 5)) for at, x in enumerate(row)}
        for row in rng.lognormal(size=(2000, count)).tolist()
    ]

    def visitors(size: int) -> tuple[list[Attributes], Floats]:
        some = rng.integers(len(people), size=size).tolist()
        return [people[each] for each in some], np.tile(rates, (size, 1))

    return visitors


def spend(rng: np.random.Generator) -> Visitors:
    """Each of four arms clicks 6% in its own quarter of a heavy-tailed `spend`, and 3% outside."""

    def visitors(size: int) -> tuple[list[Attributes], Floats]:
        scores = rng.normal(size=size)
        quarters = np.digitize(scores, [-0.674, 0, 0.674])
        cents = np.round(np.exp(8 + 2 * scores)).tolist()
        return [{"spend": each} for each in cents], 0.03 + 0.03 * np.eye(4)[quarters]

    return visitors


def by_requests(
    world: Callable[[np.random.Generator], Visitors], seed: int, *, features: bool
) -> float:
    visitors, lost = world(np.random.default_rng(seed)), 0.0
    rng, ([first], [rates]) = np.random.default_rng([seed, 1]), visitors(1)
    run = SlateRun(Auto(), np.ones(len(rates)), rng, features=list(first) * features)
    for size in batches(50_000):
        requests, rates = visitors(size)
        slates = run.draw(requests)
        chances = np.take_along_axis(rates, slates.arms, axis=1)
        run.settle(slates, rng.binomial(1, chances).astype(np.float64))
        lost += rates.max(axis=1).sum() - chances.sum()
    return lost


def catalogue(seed: int, *, features: bool, tastes: float = 0, likeness: float = 1) -> float:
    """A tenth of the items are replaced on each of 20 days, which have 10,000 visitors each.

    An item's rate comes from its category, brand and price, and a quarter of its variance is its
    own; without `likeness`, all is. With `tastes`, each of four segments has its own liking for
    each category.
    """
    world, rng, days, daily = np.random.default_rng(seed), np.random.default_rng([seed, 1]), 20, 10
    size, new = 500, 50
    count = size + days * new
    category, brand = world.integers(CATEGORIES, size=count), world.integers(BRANDS, size=count)
    scores, own = world.normal(size=(2, count))
    appeal = world.normal(size=CATEGORIES)[category] + world.normal(size=BRANDS)[brand] - scores
    liking = tastes * world.normal(size=(SEGMENTS, CATEGORIES))
    rates = np.minimum(0.02 * np.exp(0.25 * (likeness * appeal + own) + liking[:, category]), 1)
    items = [
        {"category": f"c{c}", "brand": f"b{b}", "price": price}
        for c, b, price in zip(category, brand, np.exp(8 + scores).tolist(), strict=True)
    ]
    run = SlateRun(Auto(), np.ones(size), rng, features=["segment"] * features * bool(tastes))
    lost = 0.0
    for day in range(days):
        on_sale = np.arange(day * new, day * new + size)
        run.learner.grow(on_sale[-1] + 1)
        run.values = np.ones(on_sale[-1] + 1)
        run.learner.describe_arms(items[: on_sale[-1] + 1] * features)
        for _ in range(daily):
            segments = world.integers(SEGMENTS, size=1000)
            requests = [{"segment": f"s{each}"} for each in segments]
            allocation = run.learner.allocate(run.now, open=np.arange(len(run.values)) >= day * new)
            slates = allocation.slates(requests, rng)
            chances = rates[segments[:, None], slates.arms]
            run.settle(slates, rng.binomial(1, chances).astype(np.float64))
            lost += rates[:, on_sale].max(axis=1)[segments].sum() - chances.sum()
    return lost


WORLDS = {
    "useless": partial(by_requests, useless),
    "one-useless": partial(by_requests, partial(useless, count=1)),
    "spend": partial(by_requests, spend),
    "catalogue": catalogue,
    "unlike-items": partial(catalogue, likeness=0),
    "tastes": partial(catalogue, tastes=0.5),
}


def main(worlds: list[str], runs: int = 20, first_seed: int = 1000) -> None:
    print("| World | With features | Without | Share |\n|---|---|---|---|")
    seeds = range(first_seed, first_seed + runs)
    for name in worlds:
        ours, plain = (
            np.array([WORLDS[name](seed, features=features) for seed in seeds])
            for features in (True, False)
        )
        print(f"| {name} | {ratio_cells(ours, plain)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
