"""The `manyarms` command. Each subcommand imports what it needs, so that `--help` is quick."""

from importlib.metadata import version
from typing import Annotated

import typer

from manyarms.cli.plan import plan
from manyarms.cli.replay import replay
from manyarms.cli.service import apply, backup, demo, migrate, serve, verify
from manyarms.cli.simulate import simulate

app = typer.Typer(
    help="Bandit recommendation and A/B testing, as a service that you host.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"manyarms {version('manyarms')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


for command in (serve, demo, apply, plan, simulate, replay, migrate, verify, backup):
    app.command()(command)
