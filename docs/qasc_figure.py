"""Draws the README's figure from the published QASC leaderboard: `python docs/qasc_figure.py`."""

from pathlib import Path

from matplotlib.figure import Figure

from harness import Leaderboard

DOCS = Path(__file__).parent
INJECTORS = ("concat", "expbert", "ok")
# What a row was given: how its name ends, and its colour.
FACTS = {
    "Random facts": (" + bm25 (random)", "#b8bec6"),
    "Retrieved by BM25": (" + bm25", "#7fb2e5"),
    "Retrieved by dense": (" + dense", "#1f63a8"),
    "Gold facts (upper bound)": (" (gold)", "#e3b341"),
}


def draw(board: Leaderboard) -> Figure:
    scores = {cell.method: cell.metrics["accuracy"] for cell in board.cells}
    figure = Figure(figsize=(8, 3.8), dpi=130, layout="constrained")
    axes = figure.add_subplot(ylabel="Accuracy, %", ylim=(0, 105))
    axes.set_title(f"Open-book QASC: mean ± SD over {len(board.seeds)} seeds", fontsize="medium")
    for place, (label, (ending, colour)) in enumerate(FACTS.items()):
        rows = [scores[injector + ending] for injector in INJECTORS]
        bars = axes.bar(
            [group + 0.2 * (place - 1.5) for group in range(len(rows))],
            [100 * (row.mean or 0) for row in rows],
            yerr=[100 * (row.sd or 0) for row in rows],
            width=0.19,
            color=colour,
            label=label,
        )
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize="small")
    baseline = 100 * (scores["none"].mean or 0)
    axes.axhline(baseline, color="black", linestyle=":", linewidth=1, label="No facts", zorder=0)
    axes.set_xticks(range(len(INJECTORS)), INJECTORS)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    return figure


if __name__ == "__main__":
    published = Leaderboard.read(DOCS.parent / "leaderboards/published/qasc.json")
    draw(published).savefig(DOCS / "qasc.png")
