"""What an experiment has shown: the verdict, lifts, earnings and a check on the counts."""

from manyarms.stats.contest import Contest
from manyarms.stats.earnings import Earnings, Estimate
from manyarms.stats.lifts import Lift
from manyarms.stats.limits import MAX_CONTEST_ARMS, why_no_verdict
from manyarms.stats.verdict import Verdict

__all__ = [
    "MAX_CONTEST_ARMS",
    "Contest",
    "Earnings",
    "Estimate",
    "Lift",
    "Verdict",
    "why_no_verdict",
]
