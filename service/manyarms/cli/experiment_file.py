"""Reads a file of experiments."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.reader import ReaderError

_NOT_UNICODE = "It is not Unicode text. Save it as UTF-8."


class _TimesAsText(SafeConstructor):
    """So that a payload stays as it was written, and the service says if a time lacks its zone."""


_TimesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_experiments(path: Path) -> dict[str, dict[str, Any]]:
    """By key. A `ValueError` names any fault."""
    found: dict[str, dict[str, Any]] = {}
    for document in _documents(path):
        if isinstance(document, dict) and document.keys() == {"experiments"}:
            document = document["experiments"]
        for each in document if isinstance(document, list) else [document]:
            if not (isinstance(each, dict) and type(each.get("key")) in (str, int)):
                raise ValueError(f"Experiment {len(found) + 1} should be an object with a `key`.")
            if (key := str(each["key"])) in found:
                raise ValueError(f"Experiment {key!r} is listed twice.")
            found[key] = each
    if not found:
        raise ValueError("It holds no experiment.")
    return found


def _documents(path: Path) -> list[Any]:
    """No encoding is guessed, since a wrong guess would garble live payloads."""
    data = path.read_bytes()
    # This reads YAML 1.2, in which `on`, `off` and the country `NO` are text.
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _TimesAsText
    try:
        if path.suffix.lower() == ".json":
            return [json.loads(data, object_pairs_hook=_without_repeats)]
        return [each for each in yaml.load_all(data) if each is not None]
    except (UnicodeError, ReaderError):
        raise ValueError(_NOT_UNICODE) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"Invalid JSON: {error}") from None
    except RecursionError:
        raise ValueError("It nests too deeply.") from None
    except YAMLError as error:
        raise ValueError(str(error).strip()) from None


def _without_repeats(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(fields)) < len(fields):
        [(name, _)] = Counter(name for name, _ in fields).most_common(1)
        raise ValueError(f"An object has the field {name!r} twice.")
    return unique
