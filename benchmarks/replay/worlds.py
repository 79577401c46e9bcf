"""Made-up logs, of visitors whose true mean reward on every arm is known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.context.run import SlateRun
from manyarms.arrays import Floats, Indices
from manyarms.models.strategies.auto import Auto
from manyarms.simulation.csv_table import Column
from manyarms.simulation.replay.log import Log

ARMS = ["a", "b", "c", "d"]
DEVICES = ["phone", "desktop", "tv"]
RATES = np.array([[0.04, 0.08, 0.05, 0.03], [0.08, 0.04, 0.05, 0.03], [0.03, 0.03, 0.05, 0.06]])
WEEK = 7 * 86_400

_BATCH = 400


class Sample(NamedTuple):
    log: Log
    means: Floats
    """Shaped (rows, arms)."""
    propensities: Floats
    """The same, of the policy that wrote the log."""


class World(NamedTuple):
    logger: Callable[[Indices, Floats, Floats, np.random.Generator], tuple[Indices, Floats]]
    """From devices, times and every arm's reward to the arms drawn and all probabilities."""
    revenue: bool = False
    drift: float = 0.0
    """How far all rates swing in the course of the log."""
    swap: bool = False
    """Whether the arms' rates are reversed half way."""
    visits: int = 1
    """Of each user, who then has a taste of their own."""

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        users = rng.integers(size // self.visits, size=size) if self.visits > 1 else None
        devices, times = rng.choice(3, size, p=[0.5, 0.3, 0.2]), np.linspace(0, WEEK, size)
        means = RATES[devices] * (1 + self.drift * np.cos(np.linspace(0, np.pi, size)))[:, None]
        if self.swap:
            means[size // 2 :] = means[size // 2 :, ::-1].copy()
        tastes = 1 if users is None else rng.uniform(0, 2, (size, len(ARMS)))[users]
        rewards = (rng.random(means.shape) < means * tastes).astype(np.float64)
        if self.revenue:
            rewards *= rng.lognormal(-0.5, 1, means.shape)
        arms, propensities = self.logger(devices, times, rewards, rng)
        drawn, context = (np.arange(size), arms), {"device": Column(devices, DEVICES)}
        log = Log(
            Column(arms, ARMS), propensities[drawn], rewards[drawn], times, context, {}, users
        )
        return Sample(log, means, propensities)


def fixed(*odds: float) -> Callable[..., tuple[Indices, Floats]]:
    """Each device has these probabilities, moved on by one arm."""
    table = np.array([np.roll(odds, device) for device in range(len(DEVICES))])

    def logger(
        devices: Indices, _times: Floats, _rewards: Floats, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        return rng.multinomial(1, table[devices]).argmax(axis=1), table[devices]

    return logger


def by_auto(
    devices: Indices, times: Floats, rewards: Floats, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    run = SlateRun(Auto(), np.ones(len(ARMS)), rng, ["device"])
    arms, propensities = [], []
    for start in range(0, len(devices), _BATCH):
        rows, run.now = slice(start, start + _BATCH), times[start]
        slates = run.draw([{"device": DEVICES[each]} for each in devices[rows]])
        run.settle(slates, np.take_along_axis(rewards[rows], slates.arms, axis=1))
        arms.append(slates.arms[:, 0])
        propensities.append(slates.propensities)
    return np.concatenate(arms), np.concatenate(propensities)


EVEN = fixed(0.25, 0.25, 0.25, 0.25)
WORLDS = {
    "an even split": World(EVEN),
    "uneven, by device": World(fixed(0.7, 0.15, 0.1, 0.05)),
    "revenue": World(EVEN, revenue=True),
    "20 visits a user": World(EVEN, visits=20),
    "auto": World(by_auto),
    "auto, as rates fall": World(by_auto, drift=0.5),
    "auto, as arms swap": World(by_auto, swap=True),
}


def as_csv(log: Log) -> str:
    arms, devices = np.array(ARMS)[log.arms.codes], np.array(DEVICES)[log.context["device"].codes]
    rows = zip(arms, log.probabilities.tolist(), log.rewards.tolist(), devices, strict=True)
    return "arm,probability,reward,device\n" + "".join(f"{a},{p},{r},{d}\n" for a, p, r, d in rows)
