"""What an experiment has earned over an even split and over its control."""

from manyarms.engine.aggregates import baselines
from manyarms.engine.aggregates.reading import Aggregates
from manyarms.engine.experiments.stopping import Look
from manyarms.stats import Earnings
from manyarms.stats.earnings import earnings_by_weights


def earnings_of(look: Look, aggregates: Aggregates) -> Earnings:
    if look.obstacle:
        return Earnings()
    if not look.experiment.settings.is_tailored:
        return look.comparison.earnings
    # One ratio between two arms would miss what is gained by giving each visitor their own.
    values = look.experiment.schedule(look.now).values
    moments = baselines.by_arm(aggregates.one(baselines.BASELINES), len(values))
    return earnings_by_weights(moments, values)
