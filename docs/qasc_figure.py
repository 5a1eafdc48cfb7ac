"""Draws the README's figure from the published QASC leaderboard: `python docs/qasc_figure.py`."""

from pathlib import Path

from matplotlib.figure import Figure

from harness import Leaderboard

DOCS = Path(__file__).parent
CONTROLS = {
    "random": ("With random or shuffled facts", "x", "#57606a"),
    "gold": ("With gold facts (upper bound)", "D", "#d4a72c"),
}


def draw(board: Leaderboard) -> Figure:
    rows = [cell for cell in board.cells if not cell.control]
    figure = Figure(figsize=(8, 4.2), dpi=130, layout="constrained")
    axes = figure.add_subplot(xlabel="Accuracy, %", xlim=(0, 100))
    axes.set_title(f"Open-book QASC: mean ± SD over {len(board.seeds)} seeds", fontsize="medium")
    axes.barh(
        [cell.method for cell in rows],
        [100 * (cell.score or 0) for cell in rows],
        xerr=[100 * (cell.metrics["accuracy"].sd or 0) for cell in rows],
        color="#7fb2e5",
    )
    for kind, (label, marker, colour) in CONTROLS.items():
        tested = [cell for cell in rows if kind in cell.differences]
        scores = [100 * ((cell.score or 0) - cell.differences[kind].value) for cell in tested]
        axes.plot(scores, [cell.method for cell in tested], marker, color=colour, label=label)
    chance = 100 * (board.tasks["qasc"].chance or 0)
    axes.axvline(chance, color="black", linestyle=":", linewidth=1, label="Chance")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    return figure


if __name__ == "__main__":
    published = Leaderboard.read(DOCS.parent / "leaderboards/published/qasc.json")
    draw(published).savefig(DOCS / "qasc.png")
