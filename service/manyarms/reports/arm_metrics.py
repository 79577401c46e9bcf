"""The arms' counters as Prometheus series. They come from the database, so all replicas agree."""

from operator import attrgetter

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from manyarms.aggregates import rollups
from manyarms.patterns import Patterns
from manyarms.store import experiments
from manyarms.writer.reader import Reader

MAX_ARMS_IN_METRICS = 1_000


def arm_metrics(reader: Reader, within: Patterns | None) -> list[Metric]:
    busiest, arm_count = experiments.busiest_arms(reader.snapshot, MAX_ARMS_IN_METRICS, within)
    labels = ["experiment", "arm"]
    plays = CounterMetricFamily("manyarms_arm_plays", "The arm's n.", labels=labels)
    sums = GaugeMetricFamily("manyarms_arm_reward_sum", "The arm's n times q.", labels=labels)
    highest = {row.run: row for row in sorted(busiest, key=attrgetter("position"))}
    fresh = {
        run: rollups.by_arm(reader.uncompacted_totals(row), row.position + 1)
        for run, row in highest.items()
    }
    for row in busiest:
        n, total, *_ = fresh[row.run][:, row.position].tolist()
        plays.add_metric([row.experiment, row.key], row.n + n)
        sums.add_metric([row.experiment, row.key], row.total + total)
    omitted = GaugeMetricFamily(
        "manyarms_arms_omitted",
        "Arms of running experiments that have too few plays to be given a series.",
        arm_count - len(busiest),
    )
    return [plays, sums, omitted]
