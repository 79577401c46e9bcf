"""`manyarms replay`. Heavy imports wait until it runs, so that `--help` answers at once."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from manyarms.progress import progress_bar

DEFAULT_STRATEGIES = ["auto", "thompson", "epsilon_greedy"]


def replay(
    log: Annotated[
        Path,
        Argument(
            help="An export, or a CSV of arm, probability, reward and context.",
            exists=True,
            dir_okay=False,
        ),
    ],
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
    from manyarms.simulation.replay import learning
    from manyarms.simulation.replay.estimates import Estimator
    from manyarms.simulation.replay.log import COLUMNS, read_log
    from manyarms.simulation.replay.report import print_findings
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
    estimator = Estimator(read)
    findings = {name: estimator.policy(run.chances) for name, run in runs.items()}
    learned_from = {name: run.learned_from for name, run in runs.items()}
    even_split, arms = estimator.even_split(), estimator.fixed_arms()
    if not as_json:
        print_findings(read, findings, learned_from, even_split, arms, better)
        return
    figures = {
        "decisions": len(read),
        "logged": float(read.rewards.mean()),
        "better": better,
        "context": list(read.context),
        "features": list(read.features),
        "strategies": {
            name: {**asdict(finding), "learned_from": learned_from[name]}
            for name, finding in findings.items()
        },
        "even_split": asdict(even_split),
        "arms": {key: asdict(arms[key]) for key in sorted(arms)},
        "seed": seed,
    }
    typer.echo(json.dumps(figures, indent=2))
