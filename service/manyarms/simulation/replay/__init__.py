"""Estimates from a log of real decisions what other strategies would have earned."""
