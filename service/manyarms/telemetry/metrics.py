"""What the service measures about itself, for Prometheus."""

import os
from functools import cache, partial
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

WORKERS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that makes workers keep their numbers in files, so that any one can sum them."""

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_SIZES = (1, 4, 16, 64, 256, 1024)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        counter = partial(Counter, namespace="manyarms", registry=self._registry)
        gauge = partial(Gauge, namespace="manyarms", registry=self._registry)
        histogram = partial(Histogram, namespace="manyarms", registry=self._registry)
        self.request_seconds = histogram(
            "request_seconds", "Time to answer a request.", ["route"], buckets=_SECONDS
        )
        self.errors = counter("errors", "Requests that were refused or failed.", ["code"])
        self.commit_seconds = histogram(
            "commit_seconds", "Time that a commit of choices or rewards took.", buckets=_SECONDS
        )
        self.batch_size = histogram(
            "batch_size", "Choices and rewards that shared a commit.", buckets=_SIZES
        )
        self.queue_depth = gauge(
            "queue_depth", "Requests that are waiting for the writer.", multiprocess_mode="livesum"
        )
        self.degraded = counter(
            "degraded_choices", "Choices answered from memory while the database was away."
        )
        self.webhook_attempts = counter(
            "webhook_attempts", "Attempts to deliver a webhook.", ["outcome"]
        )
        rewards = counter("rewards", "Rewards, by what became of them.", ["outcome"])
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
