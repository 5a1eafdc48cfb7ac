"""Every prediction of a leaderboard as a flat record, for error analysis."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._contracts.metrics import name_answer
from .._contracts.results import Cell, LeaderboardData, TaskColumn
from .._contracts.tasks import Shape
from .._plan.run import Run
from .retrieved import retrieved_texts
from .store import Result
from .texts import CellTexts, ExampleTexts, load_texts, save_texts


def keep_texts(
    folder: Path, column: TaskColumn, cell: Cell, run: Run, results: Sequence[Result]
) -> None:
    examples = run.scored.items

    def of_examples() -> ExampleTexts:
        return ExampleTexts(
            texts=[e.query for e in examples], choices=[e.choices for e in examples]
        )

    def of_cell() -> CellTexts:
        places: dict[str, int] = {}
        retrieved = [
            [
                [places.setdefault(text, len(places)) for text in retrieved_texts(run, result, i)]
                for i in range(len(examples))
            ]
            for result in results
        ]
        probabilities = [result.probabilities for result in results]
        return CellTexts(probabilities=probabilities, retrieved=retrieved, descriptions=[*places])

    if cell.status == "complete":
        save_texts(folder, column.digest, of_examples)
        save_texts(folder, cell.key, of_cell)


def prediction_records(board: LeaderboardData) -> Iterator[dict[str, Any]]:
    """One for each complete cell, seed and example."""
    for task, column in board.tasks.items():
        examples = load_texts(board.folders, column.digest, ExampleTexts, 1, len(column.gold))
        for cell in board.cells:
            if cell.task == task and cell.status == "complete":
                texts = load_texts(
                    board.folders, cell.key, CellTexts, len(cell.seeds), len(column.gold)
                )
                for place in range(len(cell.seeds)):
                    for index in range(len(column.gold)):
                        record = _record(column, cell, place, index, examples)
                        yield record | (
                            _quoted(place, index, examples, texts) if board.folders else {}
                        )


def _record(
    column: TaskColumn, cell: Cell, place: int, index: int, examples: ExampleTexts | None
) -> dict[str, Any]:
    gold, prediction = column.gold[index], cell.predictions[place][index]
    names = column.labels or (examples.choices[index] if examples else ())
    return {
        "row": cell.row,
        "task": cell.task,
        "seed": cell.seeds[place],
        "id": index,
        "fold": column.folds[index] + 1 if column.folds else None,
        "group": column.groups[index] if column.groups else None,
        "gold": gold,
        "prediction": prediction,
        "correct": None if column.shape == Shape.REGRESSION else gold == prediction,
        "gold_answer": name_answer(gold, names) if names else None,
        "predicted_answer": name_answer(prediction, names) if names else None,
    }


def _quoted(
    place: int, index: int, examples: ExampleTexts | None, texts: CellTexts | None
) -> dict[str, Any]:
    probabilities = texts.probabilities[place] if texts else None
    return {
        "text": examples.texts[index] if examples else None,
        "probabilities": probabilities[index] if probabilities else None,
        "retrieved": [texts.descriptions[i] for i in texts.retrieved[place][index]]
        if texts
        else None,
    }
