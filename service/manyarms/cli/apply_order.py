"""Puts a file's changes in an order in which no two experiments ever overlap in a layer."""

import secrets
import sys
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise
from typing import Any

from manyarms.client import Client
from manyarms.client.answers import Preview
from manyarms.schemas.enrolment import Layer


def in_order(
    client: Client, experiments: dict[str, Any], previews: dict[str, Preview]
) -> list[tuple[str, dict[str, Any]]]:
    """The key and body of each PUT. A `ValueError` names the overlaps that no order avoids.

    Where experiments trade ranges, one of them comes twice, and first steps out of the way.
    """
    held, wanted = _ranges(client, experiments, previews)
    faults = [
        f"{one} and {other}: Their ranges of the `layer` {wanted[one].key!r} overlap."
        for one, other in combinations(wanted, 2)
        if wanted[one].overlaps(wanted[other])
    ]
    # A preview names one obstacle, which the file may move. Others may lie behind that one.
    for key in (key for key in wanted if previews[key].obstacle):
        for part in _outside(wanted[key], held.values()):
            body = experiments[key] | {"layer": part.model_dump()}
            if obstacle := client.preview_experiment(key, body).obstacle:
                faults.append(f"{key}: {obstacle}")
    if faults:
        raise ValueError("\n".join(faults))

    steps = []
    while True:
        waits_for: dict[str, list[str]] = {key: [] for key in experiments}
        for key, layer in wanted.items():
            waits_for[key] = [one for one in held if one != key and held[one].overlaps(layer)]
        try:
            order = list(TopologicalSorter(waits_for).static_order())
        except CycleError as cycle:
            key = cycle.args[1][0]
            # Without a layer it would enrol everyone. In this range it enrols nobody.
            aside = {"key": f"moving-{secrets.token_hex(8)}", "to": sys.float_info.min}
            body = experiments[key] | {"layer": aside}
            client.preview_experiment(key, body)
            steps.append((key, body))
            del held[key]
        else:
            changed = (key for key in order if previews[key].action != "none")
            return steps + [(key, experiments[key]) for key in changed]


def _ranges(
    client: Client, experiments: dict[str, Any], previews: dict[str, Preview]
) -> tuple[dict[str, Layer], dict[str, Layer]]:
    """Those that the experiments have now, and are to have. A finished one has none."""
    held, wanted = {}, {}
    for key, experiment in experiments.items():
        layer, status = experiment.get("layer"), experiment.get("status")
        if previews[key].action != "create" and (layer or previews[key].before.get("layer")):
            live = client.get_experiment(key)
            status = status or live.status
            if live.layer and live.status != "finished":
                held[key] = Layer.model_validate(live.layer.model_dump(by_alias=True))
        if layer and status != "finished":
            wanted[key] = Layer.model_validate(layer)
    return held, wanted


def _outside(whole: Layer, others: Iterable[Layer]) -> Iterator[Layer]:
    """The parts of a range that none of the others covers."""
    covering = [other for other in others if other.overlaps(whole)]
    edges = {edge for layer in (whole, *covering) for edge in (layer.start, layer.to)}
    for start, to in pairwise(sorted(edges)):
        part = whole.model_copy(update={"start": start, "to": to})
        if not any(map(part.overlaps, covering)):
            yield part
