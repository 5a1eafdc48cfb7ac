"""What it takes to repeat the experiment."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from harness import Cell, Leaderboard

from .grid import Grid, words

_SELECTION = {"holdout": "held-out training rows", "dev": "dev split"}


def appendix(board: Leaderboard) -> list[Grid]:
    cells = [cell for cell in board.cells if cell.status != "unsupported"]
    titles = {name: column.title for name, column in board.tasks.items()}
    digests = [
        (f"{titles[name]}, as scored", column.digest) for name, column in board.tasks.items()
    ]
    digests += [(f"{c.model}, commit on the Hub", c.model_commit) for c in cells if c.model_commit]
    return [
        _grid(
            "Settings",
            "What each cell was trained with. The best epoch is listed for each seed.",
            (
                "Method",
                "Task",
                "Learning rate",
                "Batch",
                "Epochs",
                "Best epoch",
                "Length",
                "Examples",
            ),
            ((board.name(cell), titles[cell.task], *_settings(cell)) for cell in cells),
        ),
        _grid(
            "Search",
            "The bounds of each search, and the optimiser: AdamW, linear warm-up and decay.",
            (
                "Task",
                "Learning rates",
                "Batches",
                "Validation set",
                "Warm-up",
                "Weight decay",
                "Gradient clipping",
            ),
            ((titles[cell.task], *_search(cell)) for cell in cells),
        ),
        _grid(
            "Options",
            "Every option of each injector and retriever.",
            ("Method", "Option", "Value"),
            ((cell.method, *option) for cell in cells for option in _options(cell)),
        ),
        _grid("Runs", "All that was trained for this table.", ("What", "Amount"), _runs(cells)),
        _grid(
            "Environment",
            f"Versions and hardware, at {board.precision}.",
            ("What", "Value"),
            (
                (key, str(value))
                for environment in board.environments
                for key, value in environment.items()
            ),
        ),
        _grid(
            "Data",
            "Digests of the content, as the harness computes them.",
            ("What", "Digest"),
            [*digests, *(item for cell in cells for item in cell.digests.items())],
        ),
    ]


def _grid(title: str, caption: str, header: Sequence[str], rows: Iterable[tuple[str, ...]]) -> Grid:
    block = [words(*row) for row in dict.fromkeys(rows)]
    return Grid(
        title=title, caption=caption, header=words(*header), blocks=[block], labels=len(header)
    )


def _settings(cell: Cell) -> list[str]:
    settings = cell.settings
    best_epochs = _listed(cell.selection.get("epochs", ())) or "last"
    sizes = [settings.get(name) for name in ("train_examples", "auxiliary_examples")]
    examples = "–" if None in sizes else f"{sum(filter(None, sizes)):,}"
    points = cell.selection.get("folds") or [settings]
    chosen = [
        _listed(dict.fromkeys(point.get(name) for point in points))
        for name in ("learning_rate", "batch_size")
    ]
    chosen.append(_listed([settings.get("epochs")]))
    return [*chosen, best_epochs, _listed([settings.get("max_length")]), examples]


def _search(cell: Cell) -> list[str]:
    grid = cell.selection.get("grid") or [cell.settings]
    bounds = [
        _listed(sorted({point.get(key) for point in grid}))
        for key in ("learning_rate", "batch_size")
    ]
    fixed = [
        _listed([cell.settings.get(key)]) for key in ("warmup", "weight_decay", "max_gradient_norm")
    ]
    return [*bounds, _SELECTION.get(cell.selection.get("on", ""), "none"), *fixed]


def _listed(values: Iterable[object]) -> str:
    """A dash stands for a value that the leaderboard lacks."""
    return ", ".join(f"{value:g}" if isinstance(value, int | float) else "–" for value in values)


def _options(cell: Cell) -> list[tuple[str, str]]:
    parts: Mapping[Any, Mapping[str, Any]] = {
        cell.injector: cell.options,
        cell.retriever: cell.retriever_options,
    }
    options = [(f"{part}.{k}", str(v)) for part, values in parts.items() for k, v in values.items()]
    return options + ([("knowledge", cell.knowledge)] if cell.knowledge else [])


def _runs(cells: Sequence[Cell]) -> list[tuple[str, str]]:
    total = Counter[str]()
    # Tasks that share a training count it once.
    for cell in {cell.training: cell for cell in cells}.values():
        alone = {"runs": len(cell.runs), "train_seconds": sum(cell.cost.get("train_seconds", ()))}
        for point in cell.selection.get("grid") or [alone]:
            total.update({name: point[name] for name in alone})
    # A stage's time is the mean of its seeds'. In older leaderboards all seeds share one stage.
    reports = sorted((s for cell in cells for s in cell.stages), key=lambda s: s.get("seeds", 1))
    for stage in {stage["fingerprint"]: stage for stage in reports}.values():
        seeds = stage.get("seeds", 1)
        total.update(stages=seeds, train_seconds=seeds * stage["seconds"])
    return [
        ("Seeds", _listed(sorted({seed for cell in cells for seed in cell.seeds}))),
        ("Fine-tuning runs, search included", f"{total['runs']:,}"),
        ("Pretraining stages", f"{total['stages']:,}"),
        ("Seconds of training", f"{total['train_seconds']:,.0f}"),
    ]
