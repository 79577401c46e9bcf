"""A throwaway service with simulated visitors, for a first look at the dashboard."""

from manyarms.demo.shop import Shop, open_shop

__all__ = ["Shop", "open_shop"]
