"""Draws a chart."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from harness import Chart, replacing

# Markers and dashes as well as colours, so that a print in grey stays readable.
MARKERS, _DASHES = "osD^v", ("-", "--", "-.", ":")


def draw(chart: Chart, path: Path) -> Path:
    with replacing(path) as draft:
        chart_figure(chart).savefig(draft, format="png")
    return path


def literal(text: str) -> str:
    """Between dollars, matplotlib would read a user's text as a formula."""
    return text.replace("$", r"\$")


def chart_figure(chart: Chart) -> Figure:
    figure = Figure(figsize=(8, 4.8), dpi=150, layout="constrained")
    axes = figure.add_subplot(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.set_title(chart.title, fontsize="medium", parse_math=False)
    ticks = sorted({x for line in chart.lines.values() for x in line.x})
    handles = []
    for number, line in enumerate(chart.lines.values()):
        x = [ticks.index(value) for value in line.x] if chart.categorical else line.x
        marker = MARKERS[number % len(MARKERS)] if chart.categorical or len(x) == 1 else None
        handles += axes.plot(x, line.y, marker=marker, linestyle=_DASHES[number % len(_DASHES)])
        if line.sd and any(line.sd):
            low, high = np.subtract(line.y, line.sd), np.add(line.y, line.sd)
            axes.fill_between(x, low, high, color=handles[-1].get_color(), alpha=0.15, linewidth=0)
    if chart.categorical:
        axes.set_xticks(range(len(ticks)), [f"{tick:g}" for tick in ticks])
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)

    banded = any(line.sd and any(line.sd) for line in chart.lines.values())
    figure.legend(
        handles,
        list(map(literal, chart.lines)),
        loc="outside lower center",
        ncols=2 if max(map(len, chart.lines)) < 45 else 1,
        frameon=False,
        title="Mean ± SD over seeds" if banded else None,
    )
    return figure
