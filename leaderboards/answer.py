"""Train or retrieve? The best row of each kind, how sure their difference is, and their costs."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from harness import Cell, Difference, Leaderboard

from .grid import duration, seconds
from .notes import hidden_rows

_NOTICEABLE = 0.05
"""In nats per token, which is about 5% of perplexity."""

Name = Callable[[Cell], str]


def train_or_retrieve(board: Leaderboard) -> Iterator[tuple[str, list[str]]]:
    """For each model and task that has both kinds of row: a few words to lead, and sentences."""
    groups, name = dict[tuple[str, str], list[Cell]](), board.name
    # The best row may be a hidden one, and the test could not allow for the others.
    for cell in () if hidden_rows(board) else board.cells:
        if cell.score is not None and not cell.control:
            groups.setdefault((cell.model, cell.task), []).append(cell)
    for (model, task), cells in groups.items():
        retrieving = [cell for cell in cells if cell.retriever and not cell.stages]
        training = [cell for cell in cells if cell.stages and not cell.retriever]
        if retrieving and training:
            where = [f"on {board.tasks[task].title}"] if len(board.tasks) > 1 else []
            where += [f"with {model}"] if any(c.model != model for c in board.cells) else []
            yield (
                " ".join(["Train or retrieve", *where]),
                [*_sentences(board, retrieving, training, name), *_combined(cells, name)],
            )


def _sentences(
    board: Leaderboard, retrieving: Sequence[Cell], training: Sequence[Cell], name: Name
) -> Iterator[str]:
    retrieves, trains = (max(own, key=lambda c: c.score or 0) for own in (retrieving, training))
    lead = board.best_against_best(retrieving, training)
    baseline = board.baseline(retrieves)
    is_named = baseline and baseline.settings.get("baseline")
    plain = f"the baseline, {name(baseline)}," if baseline and is_named else "the model alone"
    yield _verdict(lead, retrieves, trains, name, plain.rstrip(","))
    alone = baseline.score if baseline else None
    yield (
        f"The best way of retrieving, {name(retrieves)}, scores {_percent(retrieves.score)}, and "
        f"the best way of training, {name(trains)}, {_percent(trains.score)}"
        + ("." if alone is None else f", where {plain} has {_percent(alone)}.")
    )
    if lead.low is not None and lead.high is not None:
        side, ends = "Retrieval", (lead.low, lead.high)
        if lead.value < 0:
            side, ends = "Training", (-lead.high, -lead.low)
        picked = ", which allows for having picked the best" * (len([*retrieving, *training]) > 2)
        yield (
            f"{side} is ahead by {100 * abs(lead.value):.1f} points, with a 95% interval of "
            f"{100 * ends[0]:z.1f} to {100 * ends[1]:z.1f}{picked}."
        )
    costs = [
        f"{name(cell)} takes {duration(sum(seconds([cell])))} to prepare{_per_question(cell)}"
        for cell in (trains, retrieves)
    ]
    yield f"{'; '.join(costs)}, besides its retriever's time."
    if trains.options.get("augment_from"):
        yield f"{name(trains)} also reads texts from a file, whose writing is not counted."
    yield _forgetting(trains, name)
    if others := [c for c in training if c is not trains and (c.forgetting or 0) >= _NOTICEABLE]:
        each = ", ".join(f"{name(cell)} {cell.forgetting:+.2f}" for cell in others)
        yield f"Other ways of training forget too: {each}."
    if any(caveat.kind == "stage-cap" for caveat in trains.caveats):
        yield f"{name(trains)} stopped at its cap before it had learnt, so training may do better."


def _gain(cell: Cell) -> Difference | None:
    return cell.differences.get("baseline")


def _helps(cell: Cell) -> bool:
    return (gain := _gain(cell)) is not None and gain.verdict == "better"


def _verdict(lead: Difference, retrieves: Cell, trains: Cell, name: Name, plain: str) -> str:
    if lead.verdict is None:
        return "The evidence decides nothing, since it takes two seeds or more to test training."
    if _gain(retrieves) and not (_helps(retrieves) or _helps(trains)):
        return f"The evidence decides nothing: neither was shown to beat {plain}."
    if lead.verdict == "inconclusive":
        forgets = (trains.forgetting or 0) >= _NOTICEABLE and _helps(retrieves)
        return "The scores do not decide between them" + (
            ", but training forgets and takes time, which favours retrieval."
            if forgets
            else ", so weigh what each costs."
        )
    word, winner = ("Retrieve", retrieves) if lead.verdict == "better" else ("Train", trains)
    if winner is trains and (trains.forgetting or 0) >= _NOTICEABLE:
        return f"Train, with {name(winner)}, if you can afford what it forgets."
    return f"{word}, with {name(winner)}."


def _percent(score: float | None) -> str:
    return f"{100 * (score or 0):.1f}"


def per_question(cell: Cell) -> float | None:
    """In seconds, in batches and without retrieval."""
    times = cell.cost.get("score_seconds")
    return fmean(times) / cell.examples if times else None


def _per_question(cell: Cell) -> str:
    return "" if (time := per_question(cell)) is None else f" and {duration(time)} a question"


def _forgetting(cell: Cell, name: Name) -> str:
    if (nats := cell.forgetting) is None:
        return f"The forgetting of {name(cell)} was not measured."
    factor = math.exp(min(nats, 50))
    perplexity = f"{factor:,.{2 if factor < 10 else 0}f} times what it was"
    return (
        f"The forgetting of {name(cell)} is {nats:+z.2f} nats per token, which leaves its "
        f"perplexity on general text at {perplexity}."
    )


def _combined(cells: Sequence[Cell], name: Name) -> Iterator[str]:
    for cell in cells:
        parts = {k.removeprefix("part:"): d for k, d in cell.differences.items() if "part:" in k}
        unbeaten = [part for part, difference in parts.items() if difference.verdict != "better"]
        if unbeaten:
            strongest = min(unbeaten, key=lambda part: parts[part].value)
            yield (
                f"The combination {name(cell)} scores {_percent(cell.score)}, and was not shown to "
                f"beat {strongest} alone."
            )
        elif parts:
            yield f"The combination {name(cell)} beats both its parts, with {_percent(cell.score)}."
