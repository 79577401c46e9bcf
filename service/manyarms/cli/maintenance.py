"""The commands that look after the data."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from manyarms.cli.service import configured
from manyarms.progress import progress_bar


def verify(
    repair: Annotated[
        bool, typer.Option("--repair", help="Correct them. On SQLite, stop the service first.")
    ] = False,
) -> None:
    """Rebuild every aggregate from the log and compare. Exits with 1 if any stay wrong."""
    from manyarms.maintenance import verifying
    from manyarms.store import database_at, scans
    from manyarms.store.migrate import require_schema

    checked = wrong = repaired = 0
    with configured() as config, closing(database_at(config.database_url)) as database:
        require_schema(database)
        if repair:
            database.claim()
        with database.read() as snapshot:
            total = scans.decision_count(snapshot)
        with progress_bar("Rebuilding", total) as advance:
            for finding in verifying.check_all(database, advance):
                checked += 1
                if finding.faults:
                    typer.echo("\n".join(finding.faults))
                    wrong += 1
                    repaired += repair and verifying.repair(database, finding)
    typer.echo(f"Experiments: {checked} checked, {wrong} wrong, {repaired} repaired.")
    if repaired < wrong:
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
