"""What an experiment has shown: the verdict, lifts, earnings and a check on the counts."""

from manyarms.stats.clipping import reward_clip
from manyarms.stats.comparison import Comparison, Lead, Verdict
from manyarms.stats.earnings import Earnings, Estimate
from manyarms.stats.lifts import Lift
from manyarms.stats.limits import MAX_COMPARED_ARMS, why_no_verdict
from manyarms.stats.moments import pair_moments
from manyarms.stats.plays import Plays, comparison_sums, horizon
from manyarms.stats.sequential import CONFIDENCE
from manyarms.stats.standings import Standings
from manyarms.stats.visitors import keen_visitor_weight, visitor_weight

__all__ = [
    "CONFIDENCE",
    "MAX_COMPARED_ARMS",
    "Comparison",
    "Earnings",
    "Estimate",
    "Lead",
    "Lift",
    "Plays",
    "Standings",
    "Verdict",
    "comparison_sums",
    "horizon",
    "keen_visitor_weight",
    "pair_moments",
    "reward_clip",
    "visitor_weight",
    "why_no_verdict",
]
