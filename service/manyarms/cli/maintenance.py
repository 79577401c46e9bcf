"""The commands that look after the data."""

from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from manyarms.progress import progress_bar
from manyarms.cli.service import configured

if TYPE_CHECKING:
    from manyarms.upkeep.verifying import Finding


def verify(
    repair: Annotated[
        bool, typer.Option("--repair", help="Correct them. On SQLite, stop the service first.")
    ] = False,
) -> None:
    """Recount the log against the counters and time series. Exits with 1 if any stay wrong."""
    from manyarms.store import database_at, recounting
    from manyarms.store.migrate import require_schema
    from manyarms.upkeep import repairing, verifying

    with configured() as config, closing(database_at(config.database_url)) as database:
        require_schema(database)
        if repair:
            database.claim()
        with database.read() as connection:
            ids, plays = recounting.extent(connection)
        with progress_bar("Recounting", plays) as advance:
            findings = [found for id_ in ids if (found := verifying.check(database, id_, advance))]
        for finding in findings:
            _describe(finding)
        repaired = sum(map(partial(repairing.repair, database), findings)) if repair else 0
    typer.echo(f"Experiments: {len(ids)} checked, {len(findings)} wrong, {repaired} repaired.")
    if repaired < len(findings):
        typer.echo("To correct the rest, run: manyarms verify --repair")
        raise typer.Exit(1)


def backup(
    file: Annotated[Path, typer.Argument(help="Where to write it. It must not exist.")],
) -> None:
    """Copy the SQLite database, consistently, while the service runs."""
    from manyarms.store import database_at
    from manyarms.store.backup import back_up

    with configured() as config, closing(database_at(config.database_url)) as database:
        back_up(database, file)
    typer.echo(f"Backed up to {file}.")


def _describe(finding: "Finding") -> None:
    for stored, recounted, counters in finding.mismatches:
        faults = ", ".join(
            f"{name} is {getattr(stored, name)} and should be {getattr(recounted, name)}"
            for name in counters
        )
        typer.echo(f"{finding.experiment.key}/{stored.key}: {faults}")
    if times := [tally.time for _, tally in finding.corrections]:
        first, last = (
            datetime.fromtimestamp(time, UTC).date() for time in (min(times), max(times))
        )
        typer.echo(
            f"{finding.experiment.key}: the time series is wrong from {first} to {last}, "
            f"in {len(times):,} of its sums"
        )
