"""The command that shows the dashboard with simulated visitors."""

import signal
import time
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from manyarms.cli.service import explained


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    hours: Annotated[int, typer.Option(min=0, help="How much history to simulate first.")] = 48,
) -> None:
    """Try the dashboard on a throwaway service with simulated visitors."""
    # A shell starts a background job with SIGINT ignored.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.default_int_handler)
    with explained(), suppress(KeyboardInterrupt), ExitStack() as cleanup:
        typer.echo(f"Simulating {hours} hours of a shop's visitors...")
        from manyarms.demo import open_shop

        shop = cleanup.enter_context(open_shop(hours=hours, port=port))
        typer.echo(f"\nThe dashboard is live, and this link signs you in:\n\n  {shop.link}\n")
        typer.echo("Ctrl-C stops the demo and deletes its data.")
        while True:
            shop.trade()
            time.sleep(1)
