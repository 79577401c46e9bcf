"""The sums that the results, their warnings and their notes all rest on."""

from manyarms.aggregates import delays, discounts, rollups
from manyarms.aggregates.registry import name_for
from manyarms.operations.look import Look, first_play_at
from manyarms.writer.reader import Reader


class Figures:
    def __init__(self, reader: Reader, look: Look) -> None:
        self.reader, self.look = reader, look
        self.aggregates = reader.aggregates(look.experiment.record.run)
        names = [name_for(metric, rollups.TOTALS) for metric in range(1 + len(look.metrics))]
        sums = self.aggregates.read(*names, delays.DELAYS, discounts.DISCOUNTS)
        count = len(look.experiment.arms)
        self.totals = [rollups.by_arm(sums[name], count) for name in names]
        """Of the reward, and then of each metric."""
        self.played = rollups.by_arm(sums[rollups.TOTALS], count, rollups.Kind.PLAYED)
        """The reward's totals without the observations."""
        self.plays = round(self.totals[0][0].sum())
        self.discounts = discounts.by_arm(sums[discounts.DISCOUNTS], count)
        self.until_arrival, self.until_happening = delays.histograms(sums[delays.DELAYS])
        self.age = look.now - first_play_at(reader, look.experiment, self.aggregates)
        """The time since the first play, and so the longest delay that could have shown."""
