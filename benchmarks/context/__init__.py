"""Regret and cost with context, rankings and eligibility lists."""
