"""The settings that a run's sums depend on. Changing any of them takes a rebuild."""

from functools import lru_cache

from msgspec import Struct, json


class Basis(Struct, frozen=True, omit_defaults=True):
    binary: bool = True
    missing_is_zero: bool = True
    wait_seconds: float = 0.0
    half_life: float | None = None
    clip: float | None = None
    exclusions: frozenset[int] = frozenset()

    def to_json(self) -> str:
        return json.encode(self).decode()


@lru_cache(maxsize=1024)
def read_basis(text: str | None) -> Basis:
    return json.decode(text or "{}", type=Basis)
