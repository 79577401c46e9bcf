"""Finds arms by a tag, and experiments and arms by their words, whatever the case or accents.

Words are matched here, since neither database ignores those in every alphabet.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from manyarms.domain.arm import Arm
from manyarms.domain.experiment import Experiment
from manyarms.store import experiments as store
from manyarms.store.database import Snapshot
from manyarms.writer.reader import Reader

_ACCENTS = re.compile("[\u0300-\u036f]")
# Unicode does not take these apart into a plain letter and an accent. Quotes lose their curls too.
_PLAIN = list(zip("øłđ\u0131\u2018\u2019“”", "oldi''\"\"", strict=True))

_Words = dict[str, str]
"""Each word with its longest run of letters and digits, which JSON stores as they are."""


def tagged(reader: Reader, experiment: Experiment, tag: str) -> list[Arm]:
    """In order, and archived ones too: an advertiser is billed for those as well."""
    return [arm for arm in mentioning(reader, experiment, tag) if tag in arm.terms.tags]


def mentioning(reader: Reader, experiment: Experiment, text: str) -> list[Arm]:
    """In order, all listed arms, and the other archived ones whose settings have that text."""
    archived = store.archived_mentioning(reader.snapshot, experiment.record.id, text)
    arms = {arm.position: arm for arm in (*map(Arm, archived), *experiment.listed)}
    return [arms[position] for position in sorted(arms) if position < len(experiment.arms)]


def arms_with(snapshot: Snapshot, experiment_id: int, search: str) -> set[int]:
    """The positions of those whose key, payload and tags hold all the words."""
    words, rows = _words(search), store.arm_texts(snapshot, [experiment_id])
    return {position for _, position, *texts in rows if not _missing(words, *texts)}


def experiments_with(snapshot: Snapshot, rows: list[Any], search: str) -> list[Any]:
    """Those that hold all the words, in their key, description and tags or in any of their arms."""
    if not (words := _words(search)):
        return rows
    missing = {id_: _missing(words, key, "null", settings) for *_, key, id_, settings in rows}
    unsettled = [id_ for id_, left in missing.items() if left]
    for id_, _, key, payload, terms in store.arm_texts(snapshot, unsettled):
        if left := missing[id_]:
            missing[id_] = _missing(left, key, payload, terms)
    return [row for row, left in zip(rows, missing.values(), strict=True) if not left]


def _words(search: str) -> _Words:
    words = _folded(search).split()
    return {word: max(re.findall(r"\w*", word), key=len) for word in words}


def _missing(words: _Words, key: str, payload: str, settings: str) -> _Words:
    """Decoding JSON is slow, so most texts are ruled out as they are stored."""
    stored = f"{payload} {settings}"
    folded = _folded(f"{key} {stored}")
    for letters in words.values():
        # The name of a field does not count: every arm may have a "title".
        is_there = letters in folded and folded.count(letters) > stored.count(f'"{letters}":')
        if is_there or "\\u" in stored:
            text = _folded(_decoded(key, payload, settings))
            return {word: words[word] for word in words if word not in text}
    return words


def _decoded(key: str, payload: str, settings: str) -> str:
    """A payload may hold an integer beyond 64 bits, which orjson rounds or refuses."""
    described = map(from_json(settings).get, ("description", "tags"))
    return "\n".join(_flattened([key, from_json(payload), *described]))


def _flattened(value: Any) -> Iterator[str]:
    """Without the names of fields."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _flattened(item)
    elif value is not None:
        yield str(value)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _PLAIN:
        text = text.replace(letter, plain)
    return text
