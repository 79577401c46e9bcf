"""The commands that run the service or a demo, and look after its experiments and database."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from manyarms.errors import Problem, StartupError
from manyarms.progress import progress_bar

if TYPE_CHECKING:
    from manyarms.store.database import Database


@contextmanager
def explained() -> Iterator[None]:
    """What cannot work as it is set up ends in one line, not a traceback."""
    try:
        yield
    except (StartupError, Problem) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


@contextmanager
def _configured_database() -> Iterator["Database"]:
    from manyarms.config import read_config
    from manyarms.store import database_at

    with explained(), closing(database_at(read_config().database_url)) as database:
        yield database


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="More than one needs PostgreSQL.")] = 1,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes choices repeatable.")] = None,
) -> None:
    """Run the service on MANYARMS_DATABASE_URL, or on manyarms.db in this folder."""
    from manyarms.config import read_config
    from manyarms.server import running

    with explained():
        config = read_config()
        if seed is not None:
            config.seed = seed
        running.serve(config, host, port, workers)


def apply(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="Experiments, in YAML or JSON.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the changes.")] = False,
) -> None:
    """Make the experiments at MANYARMS_URL match a file, with the admin key in MANYARMS_KEY.

    Experiments that the file does not name are left alone.
    """
    from manyarms.cli.apply_file import apply_file

    with explained():
        apply_file(file, dry_run=dry_run)


def migrate() -> None:
    """Bring the database's schema up to date. `serve` does so too."""
    from manyarms.maintenance.upgrading import upgrade
    from manyarms.telemetry.logs import set_up_logs

    set_up_logs()
    with _configured_database() as database:
        upgrade(database, progress_bar)
        typer.echo(f"The schema of {database} is up to date.")


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    hours: Annotated[int, typer.Option(min=0, help="How much history to simulate first.")] = 48,
) -> None:
    """Try the dashboard on a throwaway service with simulated visitors."""
    # A shell starts a background job with SIGINT ignored.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with explained(), suppress(KeyboardInterrupt), ExitStack() as cleanup:
        typer.echo(f"Simulating {hours} hours of a shop's visitors...")
        from manyarms.demo.shop import open_shop

        shop = cleanup.enter_context(open_shop(hours=hours, port=port))
        typer.echo(f"\nThe dashboard is live, and this link signs you in:\n\n  {shop.link}\n")
        typer.echo("Ctrl-C stops the demo and deletes its data.")
        while True:
            shop.trade()
            time.sleep(1)


def verify(
    repair: Annotated[
        bool, typer.Option("--repair", help="Correct them. On SQLite, stop the service first.")
    ] = False,
) -> None:
    """Rebuild every aggregate from the log and compare. Exits with 1 if any stay wrong."""
    from manyarms.maintenance import verifying
    from manyarms.store import scans
    from manyarms.store.migrate import require_schema

    checked = wrong = repaired = 0
    with _configured_database() as database:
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
    from manyarms.store.backup import back_up

    with _configured_database() as database:
        back_up(database, file)
    typer.echo(f"Backed up to {file}.")
