"""A comparison as a table for the terminal."""

from collections.abc import Mapping

from rich.console import Console
from rich.table import Column, Table

from manyarms.simulation.outcome import Outcome


def print_table(outcomes: Mapping[str, Outcome], title: str, unit: str) -> None:
    headers = (f"Mean {unit} lost", "99th percentile", "Best arm's final share")
    table = Table(
        Column("Strategy", overflow="fold"),
        *(Column(header, justify="right") for header in headers),
        title=title,
        caption="Against always showing the best arm; ± is one standard error.",
    )
    for name, outcome in sorted(outcomes.items(), key=lambda item: item[1].final_regret.mean()):
        figures = outcome.figures()
        table.add_row(
            name,
            _with_error(figures["regret_mean"], figures["regret_se"], ",.1f"),
            f"{figures['regret_p99']:,.1f}",
            _with_error(figures["best_arm_share"], figures["best_arm_share_se"], ".1%"),
        )
    Console(markup=False).print(table)


def _with_error(value: float | None, error: float | None, style: str) -> str:
    return " ± ".join(format(number, style) for number in (value, error) if number is not None)
