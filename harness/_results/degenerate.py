"""Warnings that follow from a cell's predictions."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .._contracts.errors import Caveat
from .._contracts.metrics import TIE, metric
from .._contracts.results import Cell, TaskColumn
from .._contracts.tasks import WITH_CANDIDATES
from .._data.load import FEW
from .bootstrap import Bootstrap

_COLLAPSED = 0.99
_FEW_CHANGED = 0.02


def prediction_caveats(cell: Cell, column: TaskColumn, bootstrap: Bootstrap) -> Iterator[Caveat]:
    yield from _degenerate(cell, column)
    yield from _ties(cell, column)
    yield from _ignored_knowledge(cell, column)
    if cell.score is not None:
        yield from _at_chance(cell, column, bootstrap)


def _at_chance(cell: Cell, column: TaskColumn, bootstrap: Bootstrap) -> Iterator[Caveat]:
    if column.chance is not None and not bootstrap.clears(cell, column.chance):
        yield Caveat(
            f"does not clear chance on {column.title}: the 95% interval of the score does not lie "
            f"above {100 * column.chance:.2f}.",
            "chance",
        )


def _ignored_knowledge(cell: Cell, column: TaskColumn) -> Iterator[Caveat]:
    shares = zip(cell.seeds, cell.answers_changed, strict=False)
    if seeds := [str(seed) for seed, share in shares if share <= _FEW_CHANGED]:
        yield Caveat(
            f"ignores its knowledge on {column.title} (seed {', '.join(seeds)}): given other "
            f"examples' facts, it changes at most {_FEW_CHANGED:.0%} of its answers.",
            "ignores-knowledge",
        )


def _degenerate(cell: Cell, column: TaskColumn) -> Iterator[Caveat]:
    runs = zip(cell.seeds, cell.predictions, strict=True)
    if column.shape == "regression":
        if any(None in score.scores for score in cell.metrics.values()):
            yield Caveat(
                f"the correlation on {column.title} is undefined for a seed, since its "
                "predictions, or the labels, are all the same.",
                "undefined",
            )
    elif not _is_one_answer(column.gold) and (
        seeds := [str(seed) for seed, predicted in runs if _has_collapsed(predicted, column)]
    ):
        [(majority, _)] = Counter(column.gold).most_common(1)
        always = [majority] * len(column.gold)
        scores = (metric(name).score(column.gold, always) or 0 for name in column.metrics)
        yield Caveat(
            f"collapsed to one class on {column.title} (seed {', '.join(seeds)}). Always "
            f"answering the majority class scores {'/'.join(f'{100 * s:.2f}' for s in scores)}.",
            "collapse",
        )


def _has_collapsed(predicted: Sequence[float], column: TaskColumn) -> bool:
    """Under cross-validation, each fold's model may have collapsed to another class."""
    folds: dict[int, list[float]] = {}
    for fold, answer in zip(column.folds or [0] * len(predicted), predicted, strict=True):
        folds.setdefault(fold, []).append(answer)
    return all(map(_is_one_answer, folds.values()))


def _is_one_answer(answers: Sequence[float]) -> bool:
    [(answer, count)] = Counter(answers).most_common(1)
    return answer != TIE and count >= _COLLAPSED * len(answers)


def _ties(cell: Cell, column: TaskColumn) -> Iterator[Caveat]:
    ties = [list(seed).count(TIE) for seed in cell.predictions if column.shape in WITH_CANDIDATES]
    if ties and max(ties) >= FEW * len(column.gold):
        yield Caveat(
            f"the best candidates tie in {'up to ' if min(ties) < max(ties) else ''}{max(ties):,} "
            f"of the {len(column.gold):,} examples of {column.title}, and a tie counts as wrong.",
            "ties",
        )
