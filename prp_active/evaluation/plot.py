"""Quality against cost."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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
    is_recommended: bool = False


def draw_curves(points: Sequence[Point], measure: str, path: str | os.PathLike[str]) -> None:
    with needs_extra("eval"):
        from matplotlib.figure import Figure

    panels = list(dict.fromkeys(point.panel for point in points))
    curves = [*dict.fromkeys(point.curve for point in points if point.cost)]
    # The first level line is the first stage's, which is grey.
    curves += [*dict.fromkeys(point.curve for point in points if point.curve not in curves)][1:]
    colours = {curve: f"C{at}" for at, curve in enumerate(curves)}
    columns, rows = min(len(panels), _PANELS_A_ROW), math.ceil(len(panels) / _PANELS_A_ROW)
    figure = Figure(figsize=(3 + 4.4 * columns, 4 * rows), layout="constrained")
    legend: dict[str, Any] = {}
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        shown = [point for point in points if point.panel == panel]
        legend |= _draw_panel(axes, shown, colours)
        axes.set(xlabel=f"{shown[0].unit} a query", ylabel=measure)
        axes.set_title(panel, fontsize="medium", parse_math=False)
        axes.grid(alpha=0.25)
    names = [name.replace("$", r"\$") for name in legend]
    figure.legend([*legend.values()], names, loc="outside right upper", fontsize="small")
    figure.savefig(path, dpi=110)


def _draw_panel(axes: Any, points: Sequence[Point], colours: Mapping[str, str]) -> dict[str, Any]:
    """Returns what the legend is to show."""
    drawn = {}
    for curve in dict.fromkeys(point.curve for point in points):
        line = sorted(point for point in points if point.curve == curve)
        _, _, costs, values, lows, highs, _, is_recommended = zip(*line, strict=True)
        colour = colours.get(curve, "grey")
        if not any(costs):
            name = f"{curve} (recommended)" if any(is_recommended) else curve
            drawn[name] = axes.axhline(values[0], color=colour, linestyle="--", linewidth=1.2)
            continue
        style = "o-" if len(line) > 1 else "D"
        (drawn[curve],) = axes.plot(costs, values, style, color=colour, markersize=4)
        if None not in lows:
            axes.vlines(costs, lows, highs, color=colour, alpha=0.35)
    for point in points:
        if point.is_recommended and point.cost:
            ring = {"markersize": 12, "fillstyle": "none"}
            (drawn["recommended"],) = axes.plot(point.cost, point.value, "ko", **ring)
    _scale_costs(axes, [point.cost for point in points if point.cost] or [1])
    return drawn


def _scale_costs(axes: Any, costs: Sequence[float]) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    # The margins leave room for two ticks, however close the costs are.
    axes.set(xscale="log", xlim=(min(costs) / 2.5, max(costs) * 2.5))
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1, 3) if max(costs) > 10 * min(costs) else (1, 2, 5))
    )
    axes.xaxis.set_major_formatter(lambda cost, _: f"{cost:,.9f}".rstrip("0").rstrip("."))
    axes.xaxis.set_minor_formatter(NullFormatter())
