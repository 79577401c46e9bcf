"""What the service measures about itself, for Prometheus."""

import os
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

WORKERS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that makes workers keep their numbers in files, so that any one can sum them."""

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.request_seconds = Histogram(
            "manyarms_request_seconds",
            "Time to answer a request.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.errors = Counter(
            "manyarms_errors", "Requests that were refused or failed.", ["code"], registry=registry
        )
        self.commit_seconds = Histogram(
            "manyarms_commit_seconds",
            "Time that a commit of choices or rewards took.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch_size = Histogram(
            "manyarms_batch_size",
            "Choices and rewards that shared a commit.",
            buckets=(1, 4, 16, 64, 256, 1024),
            registry=registry,
        )
        self.queue_depth = Gauge(
            "manyarms_queue_depth",
            "Requests that are waiting for the writer.",
            multiprocess_mode="livesum",
            registry=registry,
        )
        self.degraded = Counter(
            "manyarms_degraded_choices",
            "Choices answered from memory while the database was away.",
            registry=registry,
        )
        self.webhook_attempts = Counter(
            "manyarms_webhook_attempts",
            "Attempts to deliver a webhook.",
            ["outcome"],
            registry=registry,
        )
        rewards = Counter(
            "manyarms_rewards", "Rewards, by what became of them.", ["outcome"], registry=registry
        )
        self.rewards = cache(rewards.labels)

    def exposition(self) -> bytes:
        if WORKERS_FOLDER not in os.environ:
            return generate_latest(self._registry)
        _forget_dead_workers(Path(os.environ[WORKERS_FOLDER]))
        return generate_latest(MultiProcessCollector(None))  # type: ignore[no-untyped-call]


def _forget_dead_workers(folder: Path) -> None:
    """Their queues are gone with them; their counts stay."""
    for file in folder.glob("gauge_live*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            mark_process_dead(pid)  # type: ignore[no-untyped-call]
