"""`manyarms simulate`. Heavy imports wait until it runs, so that `--help` answers at once."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from manyarms.cli.progress import progress_bar

if TYPE_CHECKING:
    from manyarms.simulation import Outcome, Traffic, Workload
    from manyarms.simulation.audiences import AudienceWorkload
    from manyarms.strategies import Strategy
    from manyarms.strategies.arrays import Floats

DEFAULT_STRATEGIES = ["auto", "thompson", "epsilon_greedy", "ucb1", "split"]


def simulate(
    rates: Annotated[str | None, Option(help="True click rates, such as 0.02,0.03.")] = None,
    data: Annotated[
        Path | None,
        Option(help="A CSV of test_id, arm, impressions, clicks.", exists=True, dir_okay=False),
    ] = None,
    testbed: Annotated[bool, Option("--testbed", help="The 10-armed Gaussian testbed.")] = False,
    audiences: Annotated[
        Literal["each", "pair", "none", "base"] | None,
        Option(help="Made-up audiences, by what sets their tastes apart."),
    ] = None,
    context: Annotated[
        str | None, Option(help="Columns of --data that tell audiences apart: country,device.")
    ] = None,
    values: Annotated[str | None, Option(help="What each arm's reward is worth: 1,3.")] = None,
    strategy: Annotated[
        list[str], Option(help="A name, or settings in JSON as the API takes them. Repeatable.")
    ] = DEFAULT_STRATEGIES,
    visitors: Annotated[
        int | None, Option(min=1, help="In each run.", show_default="100000; testbed 1000")
    ] = None,
    runs: Annotated[
        int | None, Option(min=1, help="For each strategy.", show_default="200; with context 10")
    ] = None,
    batch: Annotated[
        int | None, Option(min=1, help="Visitors between updates.", show_default="100; testbed 1")
    ] = None,
    days: Annotated[float, Option(min=0.001, max=36500, help="How long a run lasts.")] = 7,
    delay: Annotated[float, Option(min=0, max=1e9, help="Median seconds until a click.")] = 0,
    end_known: Annotated[bool, Option("--end-known", help="As if ends_at were set.")] = False,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same figures.")] = 0,
    workers: Annotated[
        int | None, Option(min=1, help="Processes.", show_default="every core")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    report: Annotated[
        Path | None, Option(help="Draw charts in this HTML file.", dir_okay=False)
    ] = None,
) -> None:
    """Compare strategies on simulated visitors, with the code that the server runs."""
    from manyarms.simulation import Traffic

    if (rates is not None) + (data is not None) + testbed + (audiences is not None) != 1:
        raise typer.BadParameter("Give exactly one of --rates, --data, --testbed and --audiences.")
    if context and data is None:
        raise typer.BadParameter("It names columns of --data.", param_hint="--context")
    if report and not report.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {report.parent}.", param_hint="--report")
    visitors = visitors or (1000 if testbed else Traffic.visitors)
    batch = batch or (1 if testbed else Traffic.batch)
    runs = runs or (10 if audiences or context else 200)
    traffic = Traffic(visitors, batch, days, end_known, delay)
    workload: Workload | AudienceWorkload
    if audiences or context:
        workload = _audience_workload(audiences, data, context or "", runs, traffic, seed)
    else:
        workload = _workload(rates, data, runs, traffic, seed)
    if values is not None:
        workload = replace(workload, values=_values(values))
    outcomes = _compare({given: _strategy(given) for given in strategy}, workload, seed, workers)

    title = f"{runs:,} runs of {visitors:,} visitors"
    if as_json:
        figures = {name: outcome.figures() for name, outcome in outcomes.items()}
        setup = {"runs": runs, "visitors": visitors, "batch": batch, "seed": seed}
        typer.echo(json.dumps({"strategies": figures, **setup}, indent=2))
    else:
        _print_table(outcomes, title, "value" if values else "reward" if testbed else "clicks")
    if report:
        from manyarms.simulation.report import render_report

        with _blaming("--report"):
            report.write_text(render_report(outcomes, title), encoding="utf-8")


@contextmanager
def _blaming(option: str | None) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise typer.BadParameter(str(error), param_hint=option) from error


def _strategy(given: str) -> "Strategy":
    from pydantic import TypeAdapter, ValidationError

    from manyarms.strategies import AnyStrategy

    try:
        return TypeAdapter(AnyStrategy).validate_json(given if "{" in given else json.dumps(given))
    except ValidationError as error:
        fault = error.errors()[0]
        culprit = fault["loc"][-1] if fault["loc"] else given
        raise typer.BadParameter(f"{culprit}: {fault['msg']}", param_hint="--strategy") from error


def _workload(
    rates: str | None, data: Path | None, runs: int, traffic: "Traffic", seed: int
) -> "Workload":
    import numpy as np

    from manyarms.simulation import past_tests, testbed
    from manyarms.simulation.spreadsheet import read_tests

    rng = np.random.default_rng(seed)
    if data is not None:
        with _blaming("--data"):
            return past_tests(read_tests(data.read_bytes()), runs, traffic, rng)
    if rates is not None:
        return past_tests([np.array(_rates(rates))], runs, traffic, rng)
    return testbed(runs, traffic, rng)


def _audience_workload(
    kind: str | None, data: Path | None, context: str, runs: int, traffic: "Traffic", seed: int
) -> "AudienceWorkload":
    import numpy as np

    from manyarms.audiences import MAX_ATTRIBUTES
    from manyarms.simulation.audiences import EFFECTS, AudienceWorkload, made_up_population
    from manyarms.simulation.spreadsheet import read_populations
    from manyarms.simulation.workloads import dealt

    rng = np.random.default_rng(seed)
    if data is None:
        effects = EFFECTS[str(kind)]
        return AudienceWorkload([made_up_population(effects, rng) for _ in range(runs)], traffic)
    attributes = [name.strip() for name in context.split(",")]
    if len(attributes) > MAX_ATTRIBUTES:
        raise typer.BadParameter(f"Name at most {MAX_ATTRIBUTES}.", param_hint="--context")
    with _blaming("--data"):
        tests = read_populations(data.read_bytes(), attributes)
    return AudienceWorkload(dealt(tests, runs, rng), traffic)


def _values(text: str) -> "Floats":
    import numpy as np

    with suppress(ValueError):
        values = np.array(text.split(","), np.float64)
        if ((values > 0) & (values <= 1e12)).all():
            return values
    advice = f"{text!r} is not a number above 0 for each arm, such as 1,3."
    raise typer.BadParameter(advice, param_hint="--values")


def _rates(text: str) -> list[float]:
    with suppress(ValueError):
        rates = [float(rate) for rate in text.split(",")]
        if len(rates) > 1 and all(0 <= rate <= 1 for rate in rates):
            return rates
    advice = f"{text!r} is not two or more rates from 0 to 1. For 2% and 3%, write 0.02,0.03."
    raise typer.BadParameter(advice, param_hint="--rates")


def _compare(
    strategies: Mapping[str, "Strategy"],
    workload: "Workload | AudienceWorkload",
    seed: int,
    workers: int | None,
) -> dict[str, "Outcome"]:
    from manyarms.simulation import compare

    runs = len(strategies) * len(workload.runs)
    with progress_bar("Simulating", runs) as advance, _blaming(None):
        return compare(strategies, workload, seed, workers=workers, advance=advance)


def _print_table(outcomes: Mapping[str, "Outcome"], title: str, unit: str) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    headers = (f"Mean {unit} lost", "99th percentile", "Best arm's final share")
    table = Table(
        Column("Strategy", overflow="fold"),
        *(Column(header, justify="right") for header in headers),
        title=title,
        caption="Against always showing the best arm; ± is one standard error.",
    )
    for name, outcome in sorted(outcomes.items(), key=lambda item: item[1].final_regret.mean()):
        figures = outcome.figures()
        table.add_row(
            name,
            _with_error(figures["regret_mean"], figures["regret_se"], ",.1f"),
            f"{figures['regret_p99']:,.1f}",
            _with_error(figures["best_arm_share"], figures["best_arm_share_se"], ".1%"),
        )
    Console(markup=False).print(table)


def _with_error(value: float | None, error: float | None, style: str) -> str:
    return " ± ".join(format(number, style) for number in (value, error) if number is not None)
