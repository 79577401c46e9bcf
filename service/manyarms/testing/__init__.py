"""A fresh, seeded service for integration tests. Pytest gets it as `manyarms_service`."""

from manyarms.testing.service import Service

__all__ = ["Service"]
