"""The arms' counters as Prometheus series. They come from the database, so all replicas agree."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from manyarms.engine import Engine
from manyarms.errors import DatabaseAway
from manyarms.store import reports as store

MAX_ARMS_IN_METRICS = 1_000


class ArmMetrics(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        try:
            arms = list(self._of_arms()) if self._engine.database_is_up else []
        except DatabaseAway:
            arms = []
        yield GaugeMetricFamily("manyarms_database_up", "Whether the database answers.", bool(arms))
        yield from arms

    def _of_arms(self) -> Iterator[Metric]:
        with self._engine.database.read() as connection:
            busiest, arm_count = store.busiest_arms(connection, MAX_ARMS_IN_METRICS)
        labels = ["experiment", "arm"]
        plays = CounterMetricFamily("manyarms_arm_plays", "The arm's n.", labels=labels)
        sums = GaugeMetricFamily("manyarms_arm_reward_sum", "The arm's n times q.", labels=labels)
        for experiment, arm, n, total in busiest:
            plays.add_metric([experiment, arm], n)
            sums.add_metric([experiment, arm], total)
        yield plays
        yield sums
        yield GaugeMetricFamily(
            "manyarms_arms_omitted",
            "Arms of running experiments that have too few plays to be given a series.",
            arm_count - len(busiest),
        )
