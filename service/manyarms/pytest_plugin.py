"""Pytest finds this by itself. It loads the service only for tests that ask for it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from manyarms.testing import Service


@pytest.fixture
def manyarms_service() -> Iterator["Service"]:
    """A fresh, seeded manyarms, with `url`, `admin_key`, `transport` and `advance(seconds)`."""
    from manyarms.testing import Service

    with Service() as service:
        yield service
