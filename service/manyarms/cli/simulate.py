"""`manyarms simulate`. Heavy imports wait until it runs, so that `--help` answers at once."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from manyarms.progress import progress_bar

DEFAULT_STRATEGIES = ["auto", "thompson", "epsilon_greedy", "ucb1", "split"]


def simulate(
    rates: Annotated[str | None, Option(help="True click rates, such as 0.02,0.03.")] = None,
    data: Annotated[
        Path | None,
        Option(help="A CSV of arm, impressions, clicks, test_id.", exists=True, dir_okay=False),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(help="What --data calls one of those, such as 'arm=Ad name'. Repeatable."),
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
    import numpy as np

    from manyarms.cli import scenario
    from manyarms.models.contextual.segments import MAX_ATTRIBUTES
    from manyarms.simulation import workloads
    from manyarms.simulation.audiences import EFFECTS, made_up_population
    from manyarms.simulation.compare import compare
    from manyarms.simulation.past_results import COLUMNS, read_populations
    from manyarms.simulation.report import print_outcomes, render_report
    from manyarms.simulation.workloads import Population, Traffic, Workload

    if (rates is not None) + (data is not None) + testbed + (audiences is not None) != 1:
        raise typer.BadParameter("Give exactly one of --rates, --data, --testbed and --audiences.")
    if not data and (column or context):
        raise typer.BadParameter("--column and --context name columns of --data.")
    if report and not report.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {report.parent}.", param_hint="--report")
    visitors = visitors or (1000 if testbed else Traffic.visitors)
    batch = batch or (1 if testbed else Traffic.batch)
    runs = runs or (10 if audiences or context else 200)
    traffic, rng = Traffic(visitors, batch, days, end_known, delay), np.random.default_rng(seed)
    if data:
        attributes = scenario.read_names(context, MAX_ATTRIBUTES, "--context") or ()
        headings = scenario.read_headings(column or (), COLUMNS)
        with scenario.blaming("--data"):
            tests = read_populations(data.read_bytes(), attributes, headings, scenario.print_note)
        workload = Workload(workloads.deal(tests, runs, rng), traffic)
    elif audiences:
        populations = [made_up_population(EFFECTS[audiences], rng) for _ in range(runs)]
        workload = Workload(populations, traffic)
    elif rates is not None:
        workload = Workload([Population.alike(scenario.read_rates(rates))] * runs, traffic)
    else:
        workload = workloads.testbed(runs, traffic, rng)
    if values is not None:
        workload = replace(workload, values=scenario.read_values(values))
    strategies = {given: scenario.read_strategy(given) for given in strategy}
    with progress_bar("Simulating", len(strategies) * runs) as advance, scenario.blaming(None):
        outcomes = compare(strategies, workload, seed, workers=workers, advance=advance)

    title = f"{runs:,} runs of {visitors:,} visitors"
    if as_json:
        figures = {name: outcome.figures() for name, outcome in outcomes.items()}
        setup = {"runs": runs, "visitors": visitors, "batch": batch, "seed": seed}
        typer.echo(json.dumps({"strategies": figures, **setup}, indent=2))
    else:
        print_outcomes(outcomes, title, "value" if values else "reward" if testbed else "clicks")
    if report:
        with scenario.blaming("--report"):
            report.write_text(render_report(outcomes, title), encoding="utf-8")
