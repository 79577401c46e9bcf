"""All the arms that an experiment has had. Only the listed ones are kept as objects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import orjson
from numpy.typing import NDArray

from manyarms.arrays import Flags
from manyarms.domain.arm import Arm
from manyarms.models.regression.encoding import Attributes
from manyarms.store.experiments import RECENT_ARMS, PackedArms, StoredArms
from manyarms.store.records import ArmRecord

_BLANK_TERMS = b'{"status":"archived"}'


class Arms:
    """By position. An unlisted arm is unpacked each time that it is asked for, with no payload."""

    def __init__(self, stored: StoredArms, made: Sequence[Arm] = ()) -> None:
        """`made` are the listed arms, if they are objects already."""
        self.listed = list(made or map(Arm, stored.listed))
        self._listed = {arm.position: arm for arm in self.listed}
        self._packed, self._count = _Packed(stored.packed, self.listed), stored.total
        is_whole = len(self.listed) == stored.total
        self.by_key: Mapping[str, Arm] = self._packed.listed if is_whole else self._packed

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, position: int) -> Arm:
        return self._listed.get(position) or self._packed.unpack(position)

    @cached_property
    def are_listed(self) -> Flags:
        return self.flags(self._listed)

    def flags(self, positions: Iterable[int]) -> Flags:
        """For every arm, whether it is among them."""
        flags = np.zeros(self._count, np.bool_)
        flags[list(positions)] = True
        return flags

    def stored(self) -> StoredArms:
        return StoredArms(self._count, [arm.record for arm in self.listed], self._packed.lines)

    def booked(self) -> list[Arm]:
        """In order, with the recent archived ones."""
        archived = [self[position] for position, _ in self._archived_with(b'"deliver"')]
        booked = (arm for arm in (*self.listed, *archived) if arm.booked)
        return sorted(booked, key=lambda arm: arm.position)

    def features(self) -> list[Attributes | None]:
        """By position, with those of the recent archived arms."""
        features: list[Attributes | None] = [None] * self._count
        for position, line in self._archived_with(b'"features"'):
            features[position] = orjson.loads(line.partition(b" ")[2]).get("features")
        for arm in self.listed:
            features[arm.position] = arm.terms.features
        return features

    def revised(self, changed: Sequence[ArmRecord]) -> "Arms":
        """With these arms added or replaced. They come in order."""
        count = max(self._count, changed[-1].position + 1)
        arms = self._listed | {record.position: Arm(record) for record in changed}
        listed = [arms[position] for position in sorted(arms) if arms[position].is_listed]
        packed = self._packed.extended(count, arms) if len(listed) < count else self._packed.lines
        return Arms(StoredArms(count, [], packed), listed)

    def _archived_with(self, text: bytes) -> Iterable[tuple[int, bytes]]:
        lines = self._packed.recent() if text in self._packed.lines.recent else {}
        return ((position, line) for position, line in lines.items() if text in line)


class _Lines:
    """Finds a line by its number, with eight bytes for each line."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        self._edges = np.concatenate([[-1], breaks])

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitem__(self, number: int) -> bytes:
        return self._text[self._edges[number] + 1 : self._edges[number + 1]]


class _Packed(Mapping[str, Arm]):
    """All arms by key. Its indexes are built on first use, since a choice needs none of them."""

    def __init__(self, lines: PackedArms, listed: Iterable[Arm]) -> None:
        self.lines, self.listed = lines, {arm.key: arm for arm in listed}

    def __getitem__(self, key: str) -> Arm:
        if arm := self.listed.get(key):
            return arm
        (keys, _, _), (hashes, positions), wanted = self._columns, self._by_hash, key.encode()
        start, stop = hashes.searchsorted([hash(wanted), hash(wanted) + 1])
        for position in positions[start:stop].tolist():
            if keys[position] == wanted:
                return self.unpack(position)
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, self.lines.keys.splitlines())

    def __len__(self) -> int:
        return self.lines.keys.count(b"\n")

    def unpack(self, position: int) -> Arm:
        keys, nonces, recent = self._columns
        if not 0 <= position < len(keys):
            raise IndexError(position)
        revision, terms = b"0", _BLANK_TERMS
        if (line := position - (len(keys) - len(recent))) >= 0:
            revision, _, terms = recent[line].partition(b" ")
        owner = next(iter(self.listed.values())).record.experiment_id
        key, nonce = keys[position].decode(), int(nonces[position])
        return Arm(
            ArmRecord(owner, position, int(revision), key, nonce, terms.decode(), "null", True)
        )

    def recent(self) -> dict[int, bytes]:
        """The lines of `PackedArms.recent`, by position."""
        lines = self.lines.recent.splitlines()
        return dict(enumerate(lines, len(self) - len(lines)))

    def extended(self, count: int, arms: Mapping[int, Arm]) -> PackedArms:
        """To `count` arms. `arms` has every one that is new, has changed or is listed."""
        new = [arms[position].record for position in range(len(self), count)]
        recent = self.recent()
        for position, arm in arms.items():
            line = "" if arm.is_listed else f"{arm.record.revision} {arm.record.terms}"
            recent[position] = line.encode()
        return PackedArms(
            self.lines.keys + "".join(f"{record.key}\n" for record in new).encode(),
            self.lines.nonces + "".join(f"{record.nonce}\n" for record in new).encode(),
            b"".join(recent[at] + b"\n" for at in range(count)[-RECENT_ARMS:]),
        )

    @cached_property
    def _columns(self) -> tuple[_Lines, _Lines, _Lines]:
        return _Lines(self.lines.keys), _Lines(self.lines.nonces), _Lines(self.lines.recent)

    @cached_property
    def _by_hash(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """The hashes of the keys in ascending order, and the position that each belongs to."""
        hashes = np.fromiter(map(hash, self.lines.keys.splitlines()), np.int64)
        positions = hashes.argsort()
        return hashes[positions], positions
