"""What rows must have in common to share a table, and how two cells differ in it."""

from collections.abc import Mapping

from .._contracts.results import Cell

REBUILT = "rebuilt"
"""Marks the settings of a cell that was made from its stored runs alone."""

_SHARED_SETTINGS = ("epochs", "max_length", "folds", "train_examples", "prompt")
_NOT_IN_RUNS = ("train_examples", "prompt", "selection", "training task")


def protocol(cell: Cell) -> dict[str, object]:
    """What all of a model's rows on a task must share, for their differences to mean anything."""
    settings, grid = cell.settings, cell.selection.get("grid") or [cell.settings]
    # A row with a rate of its own is compared by the rates that its grid was scaled from.
    rates = settings.get("usual_rates") or [point.get("learning_rate") for point in grid]
    shared = {
        **{name: settings.get(name) for name in _SHARED_SETTINGS},
        "grid": sorted(
            {f"{rate} with batch {point.get('batch_size')}" for rate in rates for point in grid}
        ),
        "selection": cell.selection.get("on"),
        "batches": settings.get("batches", "random"),
        "training task": (cell.trained_on, cell.shape),
    }
    unknown = _NOT_IN_RUNS if settings.get(REBUILT) else ()
    return {name: value for name, value in shared.items() if name not in unknown}


def sources(cell: Cell) -> list[str]:
    """The content of each knowledge source that it read. They are the last of its digests."""
    names = cell.knowledge.split("+") if cell.knowledge else []
    return list(cell.digests.values())[-len(names) :] if names and cell.digests else names


def details(cell: Cell) -> dict[str, object]:
    """What the leaderboard records of how a cell was trained."""
    options = {f"{cell.injector}.{name}": value for name, value in cell.options.items()}
    options |= {f"{cell.retriever}.{name}": value for name, value in cell.retriever_options.items()}
    digests = {f"content of {title}": value[:8] for title, value in cell.digests.items()}
    return {**cell.settings, **options, **digests, "trained on": cell.trained_on}


def differing(first: Mapping[str, object], second: Mapping[str, object]) -> str:
    """Each setting that differs, with both its values."""
    names = (name for name in {**first, **second} if first.get(name) != second.get(name))
    return "; ".join(f"{name}: {first.get(name)} and {second.get(name)}" for name in names)


def differing_where_known(first: Mapping[str, object], second: Mapping[str, object]) -> str:
    known = [name for name in first if name in second]
    return differing({name: first[name] for name in known}, {name: second[name] for name in known})
