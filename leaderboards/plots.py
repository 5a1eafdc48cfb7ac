"""The figures of the HTML page, and the charts of the analyses."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from harness import Cell, Chart, Leaderboard, Line, replacing

from .answer import per_question
from .findings import scorecards
from .grid import seconds
from .table import is_compared
from .verdicts import comparisons

_COLOURS = {"better": "#1a7f37", "worse": "#c4321c"}
# Markers and dashes as well as colours, so that a print in grey stays readable.
MARKERS, _DASHES = "osD^v", ("-", "--", "-.", ":")


def forest(board: Leaderboard) -> Iterator[tuple[str, str]]:
    """A plot per task. Like the others, it yields a description and an image's address."""
    for task, column in board.tasks.items():
        if not (found := list(comparisons(board, task))):
            continue
        figure = Figure(figsize=(9, 1.1 + 0.3 * len(found)), layout="constrained")
        axes = figure.add_subplot(xlabel="Difference in points, with its 95% interval")
        axes.set_title(literal(column.title), fontsize="medium", loc="left")
        axes.axvline(0, color="black", linewidth=0.8)
        for y, (_, _, difference) in enumerate(found):
            colour = _COLOURS.get(difference.verdict or "", "#57606a")
            if difference.low is not None and difference.high is not None:
                axes.plot([100 * difference.low, 100 * difference.high], [y, y], color=colour)
            axes.plot(100 * difference.value, y, "o", color=colour)
        names = [literal(f"{board.name(cell)} vs {against}") for cell, against, _ in found]
        axes.set_yticks(range(len(found)), names)
        verdicts = [difference.verdict or "no verdict" for _, _, difference in found]
        axes.secondary_yaxis("right").set_yticks(range(len(found)), verdicts)
        axes.set_ylim(len(found) - 0.4, -0.6)
        axes.grid(axis="x", alpha=0.3)
        yield f"Differences on {column.title}", _address(figure)


def gain_against_price(board: Leaderboard) -> Iterator[tuple[str, str]]:
    """Narrow plots, which stand side by side on a wide screen and can be read on a phone."""
    prices: dict[str, Callable[[Cell], float | None]] = {
        "Seconds to prepare": lambda cell: sum(seconds([cell])),
        "Milliseconds per question": lambda cell: 1000 * t if (t := per_question(cell)) else None,
        # A row with no stage has no figure, although fine-tuning may make it forget.
        "Forgetting by stages, nats per token": lambda cell: cell.forgetting if cell.stages else 0,
    }
    for task, column in board.tasks.items():
        cells = [c for c in board.cells if c.task == task and is_compared(board, c)]
        cells = [cell for cell in cells if "baseline" in cell.differences]
        # With several tasks, each gets only the first plot.
        for label, price in islice(prices.items(), 1 if len(board.tasks) > 1 else None):
            if any(map(price, cells)):
                figure = _gains(board, cells, label, price)
                figure.suptitle(literal(column.title), fontsize="medium")
                yield f"Gain against {label.lower()} on {column.title}", _address(figure)


def _gains(
    board: Leaderboard, cells: Sequence[Cell], label: str, price: Callable[[Cell], float | None]
) -> Figure:
    names = [literal(fill(board.name(cell).replace(":", ": "), 44)) for cell in cells]
    lines = sum(name.count("\n") + 1 for name in names)
    figure = Figure(figsize=(4.4, 3.2 + 0.2 * lines), layout="constrained")
    axes = figure.add_subplot(xlabel=label, ylabel="Gain in points, with 95% interval")
    axes.axhline(0, color="black", linewidth=0.8)
    handles = []
    for number, cell in enumerate(cells):
        gain, x = cell.differences["baseline"], np.nan if (at := price(cell)) is None else at
        half = 0 if gain.high is None else 100 * (gain.high - gain.value)
        handles += axes.plot(x, 100 * gain.value, MARKERS[number % len(MARKERS)], markersize=7)
        axes.errorbar(x, 100 * gain.value, half, ecolor=handles[-1].get_color(), fmt="none")
    axes.update_datalim([(0, 0)])
    axes.autoscale_view()
    axes.grid(alpha=0.3)
    figure.legend(handles, names, loc="outside lower left", frameon=False, fontsize="small")
    return figure


def learnt_against_lost(board: Leaderboard) -> Iterator[tuple[str, str]]:
    for task, column in board.tasks.items():
        if not (cards := list(scorecards(board, task))):
            continue
        figure = Figure(figsize=(9, 4.6), layout="constrained")
        axes = figure.add_subplot(xlabel="Lost: points below the baseline on untouched facts")
        axes.set_ylabel("Learnt: points above it on reworded facts")
        axes.set_title(
            literal(f"{column.title}, with 95% intervals"), fontsize="medium", loc="left"
        )
        axes.axvline(0, color="black", linewidth=0.8)
        axes.axhline(0, color="black", linewidth=0.8)
        handles = []
        for number, (cell, _, learnt, kept) in enumerate(cards):
            x, y = -100 * kept.value, 100 * learnt.value
            across, up = (
                100 * (d.high - d.value) if d.high is not None else 0 for d in (kept, learnt)
            )
            axes.errorbar(x, y, up, across, ecolor="#8c959f", elinewidth=0.8, zorder=1, fmt="none")
            marker, style = MARKERS[number % len(MARKERS)], "none" if cell.control else "full"
            handles += axes.plot(x, y, marker, fillstyle=style, markersize=8)
        axes.grid(alpha=0.3)
        names = [literal(board.name(card.cell)) for card in cards]
        figure.legend(handles, names, loc="outside right upper", frameon=False)
        yield f"What was learnt against what was lost on {column.title}", _address(figure)


def loss_curves(board: Leaderboard) -> Iterator[tuple[str, str]]:
    for task, column in board.tasks.items():
        lines = {
            board.name(cell): Line(x=cell.losses["step"], y=cell.losses["loss"])
            for cell in board.cells
            if cell.task == task and cell.status == "complete" and cell.losses.get("step")
        }
        if lines:
            title = f"{column.title}: training loss, mean over seeds"
            chart = Chart(title=title, x_label="Step", y_label="Loss", lines=lines)
            yield title, _address(chart_figure(chart))


def _address(figure: Figure) -> str:
    """As an image, an SVG can run no script and cannot clash with the page's ids."""
    svg = io.BytesIO()
    # With a fixed salt and no date, the same leaderboard gives the same page.
    with rc_context({"svg.hashsalt": "harness"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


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
    present = (x for line in chart.lines.values() for x in line.x)
    ticks = sorted({*present, *range(len(chart.ticks))})
    handles = []
    for number, line in enumerate(chart.lines.values()):
        x = [ticks.index(value) for value in line.x] if chart.categorical else line.x
        marker = MARKERS[number % len(MARKERS)] if chart.categorical or len(x) == 1 else None
        handles += axes.plot(x, line.y, marker=marker, linestyle=_DASHES[number % len(_DASHES)])
        if line.sd and any(line.sd):
            low, high = np.subtract(line.y, line.sd), np.add(line.y, line.sd)
            axes.fill_between(x, low, high, color=handles[-1].get_color(), alpha=0.15, linewidth=0)
        if line.low and line.high:
            colour = handles[-1].get_color()
            axes.fill_between(x, line.low, line.high, color=colour, alpha=0.15, linewidth=0)
    if chart.categorical:
        names = list(map(literal, chart.ticks)) or [f"{tick:g}" for tick in ticks]
        axes.set_xticks(range(len(ticks)), names)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)

    banded = any(line.sd and any(line.sd) for line in chart.lines.values())
    intervals = "With 95% intervals" if any(line.low for line in chart.lines.values()) else None
    figure.legend(
        handles,
        list(map(literal, chart.lines)),
        loc="outside lower center",
        ncols=2 if max(map(len, chart.lines), default=0) < 45 else 1,
        frameon=False,
        title="Mean ± SD over seeds" if banded else intervals,
    )
    return figure
