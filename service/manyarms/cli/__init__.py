"""The `manyarms` command. Each subcommand imports what it needs, so that `--help` is quick."""

import typer

from manyarms.cli.demo import demo
from manyarms.cli.service import migrate, serve
from manyarms.cli.simulate import simulate
from manyarms.cli.upkeep import backup, verify

app = typer.Typer(
    help="Bandit recommendation and A/B testing, as a service that you host.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (serve, demo, simulate, migrate, verify, backup):
    app.command()(command)
