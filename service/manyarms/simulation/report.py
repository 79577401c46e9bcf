"""Shows a comparison as a table in the terminal, or as charts in an HTML page."""

import html
import math
from collections.abc import Mapping
from itertools import cycle

from rich.console import Console
from rich.table import Column, Table

from manyarms.arrays import Floats, Indices
from manyarms.simulation.outcome import Outcome

# Okabe and Ito's palette, which colour-blind readers can tell apart, without its faint yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_WIDTH, _HEIGHT = 760, 260
_STYLE = """
body { font: 15px system-ui, sans-serif; color: #222; max-width: 900px; margin: 2em auto }
h1, h2, ul { margin: 0.8em 1rem 0; padding: 0 }
h1 { font-size: 1.4em }
h2 { font-size: 1.1em }
li { display: inline-block; margin-right: 1.5em; padding-left: 0.4em; border-left: 1em solid }
text { font-size: 13px; fill: #555 }
line { stroke: #e4e4e4 }
polyline { fill: none; stroke-width: 2; stroke-linejoin: round; stroke-linecap: round }
polyline:hover { stroke-width: 4 }
"""


console = Console(markup=False, highlight=False, emoji=False)


def table_of_strategies(title: str, *headers: str) -> Table:
    figures = (Column(header, justify="right", overflow="fold") for header in headers)
    return Table(Column("Strategy", overflow="fold"), *figures, title=title)


def print_outcomes(outcomes: Mapping[str, Outcome], title: str, unit: str) -> None:
    headers = f"Mean {unit} lost", "99th percentile", "Best arm's final share"
    table = table_of_strategies(title, *headers)
    table.caption = "Against always showing the best arm; ± is one standard error."
    for name, outcome in sorted(outcomes.items(), key=lambda item: item[1].final_regret.mean()):
        figures = outcome.figures()
        table.add_row(
            name,
            _with_error(figures["regret_mean"], figures["regret_se"], ",.1f"),
            f"{figures['regret_p99']:,.1f}",
            _with_error(figures["best_arm_share"], figures["best_arm_share_se"], ".1%"),
        )
    console.print(table)


def _with_error(value: float | None, error: float | None, style: str) -> str:
    return " ± ".join(format(number, style) for number in (value, error) if number is not None)


def render_report(outcomes: Mapping[str, Outcome], title: str) -> str:
    """Mean regret and the best arm's share over time, in a page that needs no network."""
    visitors = next(iter(outcomes.values())).visitors
    regrets = {name: outcome.regret.mean(axis=0) for name, outcome in outcomes.items()}
    shares = {name: 100 * outcome.best_share.mean(axis=0) for name, outcome in outcomes.items()}
    highest = max(curve.max() for curve in regrets.values())
    legend = "".join(
        f'<li style="border-color: {colour}">{html.escape(name)}</li>'
        for name, colour in zip(outcomes, cycle(_COLOURS))
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{html.escape(title)}</title>
<style>{_STYLE}</style>
<h1>{html.escape(title)}</h1>
<ul>{legend}</ul>
{_chart("Mean regret", visitors, regrets, max(highest, 0.01), "")}
{_chart("Best arm's share", visitors, shares, 100, "%")}
</html>
"""


def _chart(
    heading: str, visitors: Indices, curves: Mapping[str, Floats], highest: float, unit: str
) -> str:
    x_ticks, y_ticks = _ticks(visitors[-1]), _ticks(highest)
    x_scale, y_scale = _WIDTH / x_ticks[-1], _HEIGHT / y_ticks[-1]
    marks = [f'<text x="{_WIDTH / 2}" y="{_HEIGHT + 42}" text-anchor="middle">Visitors</text>']
    for tick in x_ticks:
        x = tick * x_scale
        marks.append(f'<text x="{x:g}" y="{_HEIGHT + 20}" text-anchor="middle">{tick:,.12g}</text>')
    for tick in y_ticks:
        y = _HEIGHT - tick * y_scale
        marks.append(f'<line x2="{_WIDTH}" y1="{y:g}" y2="{y:g}"/>')
        marks.append(f'<text x="-8" y="{y + 4:g}" text-anchor="end">{tick:,.7g}{unit}</text>')
    for (name, curve), colour in zip(curves.items(), cycle(_COLOURS)):
        places = zip(visitors * x_scale, _HEIGHT - curve * y_scale, strict=True)
        points = [f"{x:.1f},{y:.1f}" for x, y in places]
        # The first point is repeated, so that a curve of one point shows as a dot.
        marks.append(
            f'<polyline stroke="{colour}" points="{points[0]} {" ".join(points)}">'
            f"<title>{html.escape(name)}: {curve[-1]:,.1f}{unit} at the end</title></polyline>"
        )
    frame = f'viewBox="-80 -15 {_WIDTH + 120} {_HEIGHT + 65}" role="img" aria-label="{heading}"'
    return f"<h2>{heading}</h2>\n<svg {frame}>{''.join(marks)}</svg>"


def _ticks(highest: float) -> list[float]:
    """Round numbers from 0 that reach `highest` in at most six steps."""
    power = 10.0 ** math.floor(math.log10(highest / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if 6 * power * factor >= highest)
    return [step * count for count in range(math.ceil(highest / step) + 1)]
