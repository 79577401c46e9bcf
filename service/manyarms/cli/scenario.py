"""Reads the options that say what to simulate or replay."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import typer
from pydantic import TypeAdapter, ValidationError

from manyarms.arrays import Floats
from manyarms.models.strategies.base import Strategy
from manyarms.models.strategies.registry import AnyStrategy


def print_note(note: str) -> None:
    typer.echo(note, err=True)


def read_strategy(given: str) -> Strategy:
    try:
        return TypeAdapter(AnyStrategy).validate_json(given if "{" in given else json.dumps(given))
    except ValidationError as error:
        fault = error.errors()[0]
        culprit = fault["loc"][-1] if fault["loc"] else given
        raise typer.BadParameter(f"{culprit}: {fault['msg']}", param_hint="--strategy") from error


@contextmanager
def blaming(option: str | None) -> Iterator[None]:
    """Turns bad input into a usage error that names the option."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise typer.BadParameter(str(error), param_hint=option) from error


def read_headings(columns: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    headings = {}
    for given in columns:
        name, _, heading = (part.strip() for part in given.partition("="))
        if name not in known or not heading:
            advice = f"{given!r} is not one of {', '.join(known)}, then = and the file's heading."
            raise typer.BadParameter(advice, param_hint="--column")
        headings[name] = heading
    return headings


def read_names(text: str | None, most: int, option: str) -> list[str] | None:
    if text is None:
        return None
    names = [name.strip() for name in text.split(",") if name.strip()]
    if len(names) > most:
        raise typer.BadParameter(f"Name at most {most}.", param_hint=option)
    return names


def read_values(text: str) -> Floats:
    with suppress(ValueError):
        values = np.array(text.split(","), np.float64)
        if ((values > 0) & (values <= 1e12)).all():
            return values
    advice = f"{text!r} is not a number above 0 for each arm, such as 1,3."
    raise typer.BadParameter(advice, param_hint="--values")


def read_rates(text: str) -> Floats:
    with suppress(ValueError):
        rates = np.array(text.split(","), np.float64)
        if len(rates) > 1 and ((rates >= 0) & (rates <= 1)).all():
            return rates
    advice = f"{text!r} is not two or more rates from 0 to 1. For 2% and 3%, write 0.02,0.03."
    raise typer.BadParameter(advice, param_hint="--rates")
