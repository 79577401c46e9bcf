"""The commands that start the service and prepare its database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from manyarms.errors import Problem, StartupError
from manyarms.progress import progress_bar

if TYPE_CHECKING:
    from manyarms.config import Config


@contextmanager
def explained() -> Iterator[None]:
    """What cannot work as it is set up ends in one line, not a traceback."""
    try:
        yield
    except (StartupError, Problem) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


@contextmanager
def configured() -> Iterator["Config"]:
    from manyarms.config import read_config

    with explained():
        yield read_config()


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="More than one needs PostgreSQL.")] = 1,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes choices repeatable.")] = None,
) -> None:
    """Run the service on MANYARMS_DATABASE_URL, or on manyarms.db in this folder."""
    from manyarms.server import running

    with configured() as config:
        if seed is not None:
            config.seed = seed
        running.serve(config, host, port, workers)


def migrate() -> None:
    """Bring the database's schema up to date. `serve` does so too."""
    from manyarms.maintenance.upgrading import upgrade
    from manyarms.store import database_at
    from manyarms.telemetry.logs import set_up_logs

    set_up_logs()
    with configured() as config, closing(database_at(config.database_url)) as database:
        upgrade(database, progress_bar)
        typer.echo(f"The schema of {database} is up to date.")
