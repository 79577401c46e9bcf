"""Makes a running service match a file. A `StartupError` says why it could not."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from httpx import InvalidURL

from manyarms.cli.apply_order import in_order
from manyarms.cli.experiment_file import read_experiments
from manyarms.client import Client, ManyarmsError, Refused
from manyarms.client.answers import Preview
from manyarms.errors import StartupError

_DEFAULT_URL = "http://127.0.0.1:8000"


def apply_file(file: Path, *, dry_run: bool) -> None:
    try:
        experiments = read_experiments(file)
    except ValueError as error:
        raise StartupError(f"{file}: {error}") from None
    with _connect() as client:
        try:
            previews = _preview(client, experiments)
            steps = in_order(client, experiments, previews)
        except (ValueError, ManyarmsError) as error:
            raise StartupError(f"Nothing was changed.\n{error}") from None
        puts = Counter(key for key, _ in steps)
        for key, preview in previews.items():
            typer.echo("\n".join(_describe(key, preview, experiments[key])))
            if puts[key] > 1:
                typer.echo("  enrols nobody for a moment, while the ranges change hands")
        if not dry_run:
            _put(client, steps)
    counts = Counter(preview.action for preview in previews.values())
    summary = f"{counts['create']} created, {counts['change']} changed, {counts['none']} unchanged"
    typer.echo(f"Dry run. It would be {summary}." if dry_run else f"Applied: {summary}.")


def _connect() -> Client:
    if not (key := os.environ.get("MANYARMS_KEY")) or not key.isascii():
        raise StartupError("Set MANYARMS_KEY to an admin key.")
    try:
        return Client(os.environ.get("MANYARMS_URL") or _DEFAULT_URL, key)
    except (ValueError, InvalidURL) as error:
        raise StartupError(f"MANYARMS_URL: {error}") from None


def _preview(client: Client, experiments: dict[str, Any]) -> dict[str, Preview]:
    """Names every experiment that would be refused, before any is changed."""
    previews, faults = {}, []
    for key, experiment in experiments.items():
        try:
            previews[key] = client.preview_experiment(key, experiment)
        except ManyarmsError as error:
            faults.append(f"{key}: {error.detail}")
            if not isinstance(error, Refused) or error.code == "unauthorized":
                break
    if faults:
        raise ValueError("\n".join(faults))
    return previews


def _put(client: Client, steps: list[tuple[str, dict[str, Any]]]) -> None:
    for done, (key, body) in enumerate(steps):
        try:
            client.put_experiment(key, body)
        except ManyarmsError as error:
            waiting = ", ".join(sorted(dict(steps[done:])))
            raise StartupError(f"{key}: {error.detail}\nStill to be applied: {waiting}.") from None


def _describe(key: str, preview: Preview, experiment: dict[str, Any]) -> Iterator[str]:
    if preview.action == "create":
        yield f"{key}: create, with the arms {_some([arm.key for arm in preview.arms])}"
    else:
        yield f"{key}: {'change' if preview.action == 'change' else 'no change'}"
        yield from (f"  {line}" for line in _differences(preview.before, preview.after))
        for arm in preview.arms:
            yield f"  {arm.action} arm {arm.key}"
            yield from (f"    {line}" for line in _differences(arm.before, arm.after))
    changed = experiment if preview.action == "create" else preview.after
    for metric in changed.get("metrics") or ():
        if (share := metric.get("guardrail")) is not None:
            yield f"  guardrail on {metric['key']}: pauses an arm over {share * 100:,g}% worse"


def _differences(before: dict[str, Any], after: dict[str, Any], path: str = "") -> Iterator[str]:
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{path}{name}.")
        elif name not in before:
            yield f"{path}{name}: {_text(new)}"
        elif _text(old) != _text(new):
            yield f"{path}{name}: {_text(old)} -> {_text(new)}"


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _some(keys: list[str], most: int = 10) -> str:
    return ", ".join(keys[:most]) + (f" and {len(keys) - most:,} more" if keys[most:] else "")
