"""Quality against cost."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

from prp_active.errors import needs_extra

_PANELS_A_ROW = 3


class Point(NamedTuple):
    """One at no cost is drawn as a level line."""

    panel: str
    curve: str
    cost: float
    value: float
    low: float | None = None
    high: float | None = None
    unit: str = "calls"


def draw_curves(points: Sequence[Point], measure: str, path: str | os.PathLike[str]) -> None:
    with needs_extra("eval"):
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogLocator, NullFormatter

    panels = list(dict.fromkeys(point.panel for point in points))
    curves = list(dict.fromkeys(point.curve for point in points if point.cost))
    columns, rows = min(len(panels), _PANELS_A_ROW), math.ceil(len(panels) / _PANELS_A_ROW)
    figure = Figure(figsize=(2.4 + 4.4 * columns, 4 * rows), layout="constrained")
    legend = {}
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        shown = [point for point in points if point.panel == panel]
        for curve in dict.fromkeys(point.curve for point in shown):
            line = sorted(point for point in shown if point.curve == curve)
            _, _, costs, values, lows, highs, _ = zip(*line, strict=True)
            if not any(costs):
                legend[curve] = axes.axhline(values[0], color="grey", linestyle="--")
                continue
            colour = f"C{curves.index(curve)}"
            style = "o-" if len(line) > 1 else "D"
            (legend[curve],) = axes.plot(costs, values, style, color=colour, markersize=4)
            if None not in lows:
                axes.vlines(costs, lows, highs, color=colour, alpha=0.35)
        axes.set(xscale="log", xlabel=f"{shown[0].unit} a query", ylabel=measure)
        axes.set_title(panel, fontsize="medium", parse_math=False)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
    figure.legend([*legend.values()], [*legend], loc="outside right upper", fontsize="small")
    figure.savefig(path, dpi=110)
