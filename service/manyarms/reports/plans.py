"""Visitors and days to a verdict."""

from manyarms.client.answers import Duration, Plan
from manyarms.durations import DAY
from manyarms.models.stats.planning import visitors_needed, visitors_to_plan
from manyarms.schemas.plans import PlanRequest


def plan(request: PlanRequest) -> Plan:
    def days(visitors: int) -> float | None:
        if request.visitors_per_day is None:
            return None
        return float(f"{visitors / request.visitors_per_day + request.wait_seconds / DAY:.3g}")

    half, most = visitors_needed(request.rate, request.lift, request.arms)
    planned = visitors_to_plan(request.rate, request.lift, request.arms)
    return Plan(
        planned_visitors=planned,
        planned_days=days(planned),
        visitors=half,
        days=days(half),
        four_in_five=Duration(visitors=most, days=days(most)),
    )
