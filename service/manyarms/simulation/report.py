"""Charts of a comparison, as one HTML page that needs no network."""

import html
from collections.abc import Mapping
from itertools import cycle

from plotly.colors import qualitative  # type: ignore[import-untyped]
from plotly.subplots import make_subplots  # type: ignore[import-untyped]

from manyarms.simulation.outcome import Outcome


def render_report(outcomes: Mapping[str, Outcome], title: str) -> str:
    """Mean regret and the best arm's share over time, a line for each strategy."""
    figure = make_subplots(rows=2, cols=1, shared_xaxes=True, vertical_spacing=0.06)
    for (name, outcome), colour in zip(outcomes.items(), cycle(qualitative.D3)):
        for row, curves in enumerate((outcome.regret, outcome.best_share), start=1):
            figure.add_scatter(
                x=outcome.visitors.tolist(),
                y=curves.mean(axis=0).tolist(),
                # Plotly reads tags in labels.
                name=html.escape(name, quote=False),
                legendgroup=name,
                showlegend=row == 1,
                line_color=colour,
                row=row,
                col=1,
            )
    figure.update_yaxes(title="Mean regret", rangemode="tozero", hoverformat=",.1f", row=1)
    figure.update_yaxes(title="Best arm's share", range=[0, 1], tickformat=".0%", row=2)
    figure.update_xaxes(title="Visitors", row=2)
    figure.update_layout(title=html.escape(title), template="plotly_white", hovermode="x unified")
    return str(figure.to_html(include_plotlyjs=True, config={"displaylogo": False}))
