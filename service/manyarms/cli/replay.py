"""`manyarms replay`. Heavy imports wait until it runs, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from manyarms.progress import progress_bar

DEFAULT_STRATEGIES = ["auto", "thompson", "epsilon_greedy"]
_LOG_HELP = "An export, or a CSV of arm, probability, reward and context."


def replay(
    log: Annotated[Path, Argument(help=_LOG_HELP, exists=True, dir_okay=False)],
    strategy: Annotated[
        list[str], Option(help="A name, or settings in JSON as the API takes them. Repeatable.")
    ] = DEFAULT_STRATEGIES,
    column: Annotated[
        list[str] | None,
        Option(help="What the log calls arm, probability, reward, time or user_id: 'arm=Item'."),
    ] = None,
    better: Annotated[
        Literal["higher", "lower"], Option(help="Which rewards are better: lower, for errors.")
    ] = "higher",
    context: Annotated[
        str | None, Option(help="Columns that tell audiences apart: country,device.")
    ] = None,
    features: Annotated[
        str | None, Option(help="Columns for auto to learn from as features: age,spend.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same figures.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Estimate from a log what strategies, each arm and an even split would have earned."""
    from manyarms.cli import scenario
    from manyarms.models.contextual.segments import MAX_ATTRIBUTES
    from manyarms.schemas.fields import MAX_CONTEXT
    from manyarms.simulation.replay import learning, report
    from manyarms.simulation.replay.log import COLUMNS, read_log
    from manyarms.telemetry.logs import set_up_logs

    set_up_logs()
    strategies = {given: scenario.read_strategy(given) for given in strategy}
    with scenario.blaming("LOG"):
        read = read_log(
            log.read_bytes(),
            scenario.read_headings(column or (), COLUMNS),
            scenario.read_names(context, MAX_ATTRIBUTES, "--context"),
            scenario.read_names(features, MAX_CONTEXT, "--features"),
            scenario.print_note,
            progress_bar,
        )
    taught = read.inverted() if better == "lower" else read
    with progress_bar("Replaying", len(strategies) * len(read)) as advance, scenario.blaming(None):
        runs = {
            name: learning.replay(strategies[name], taught, seed, advance) for name in strategies
        }
    if as_json:
        typer.echo(report.json_of(read, runs, better, seed))
    else:
        report.print_findings(read, runs, better)
