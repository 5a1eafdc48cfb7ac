"""A leaderboard for error analysis: flat records, and the examples that a row fixed or broke."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from .._contracts.metrics import name_answer
from .._contracts.results import (
    Cell,
    Change,
    Changes,
    Difference,
    LeaderboardData,
    Score,
    TaskColumn,
)
from .._contracts.tasks import Shape
from .files import CellTexts, ExampleTexts, load_texts
from .resampled import Floats

_SHOWN, _DESCRIPTIONS_SHOWN = 8, 4
_REGRESSION_CHANGE = 0.25
"""For regression, the share of the labels' SD by which the mean error must move."""

_NAMES = ("model", "method", "injector", "retriever", "knowledge", "control", "task", "status")
_COSTS = ("train_seconds", "peak_memory_bytes", "parameters")
_REFERENCES = ("baseline", "random", "empty")
_TEST = ("value", "low", "high", "p", "p_holm", "detectable", "verdict")


def score_records(
    cell: Cell, column: TaskColumn, groups: Sequence[str], rival: str | None
) -> list[dict[str, Any]]:
    """A record per metric. With several, their mean has one too, and carries the differences."""
    scores = {name: cell.metrics[name] for name in column.metrics}
    if len(scores) > 1:
        seeds = zip(*(score.scores for score in scores.values()), strict=True)
        scores["mean"] = Score.over([Score.over(seed).mean for seed in seeds])
    tested = list(scores)[-1]
    scores |= cell.metrics
    return [
        _score_record(cell, column, name, score, tested=name == tested)
        | _rival(cell, rival, tested=name == tested)
        | _groups(cell, name, groups, tested=name == tested)
        for name, score in scores.items()
    ]


def _rival(cell: Cell, rival: str | None, *, tested: bool) -> dict[str, Any]:
    found = cell.differences.get("rival") if tested else None
    return {"rival": rival, **_difference("rival", found)} if rival else {}


def _groups(cell: Cell, metric: str, groups: Sequence[str], *, tested: bool) -> dict[str, Any]:
    """Each group's score, and its test against the baseline."""
    line = {}
    for group in groups:
        score = cell.groups.get(group, {}).get(metric) if cell.status == "complete" else None
        found = cell.group_differences.get(group, {}).get("baseline") if tested else None
        line[f"group_{group}_mean"] = score and score.mean
        for name in ("value", "verdict"):
            line[f"group_{group}_vs_baseline_{name}"] = getattr(found, name, None)
    return line


def _score_record(
    cell: Cell, column: TaskColumn, metric: str, score: Score, *, tested: bool
) -> dict[str, Any]:
    complete = cell.status == "complete"
    line = {name: getattr(cell, name) for name in _NAMES}
    line |= {"metric": metric, "examples": cell.examples, "seeds": len(cell.seeds)}
    line |= {"mean": score.mean if complete else None, "sd": score.sd if complete else None}
    differences = cell.differences if tested else {}
    for kind in _REFERENCES:
        line |= _difference(kind, differences.get(kind))
    line |= {name: fmean(cell.cost[name]) if cell.cost.get(name) else None for name in _COSTS}
    line["batches"] = cell.settings.get("batches", "random")
    line |= {"reason": cell.reason, "warnings": " ".join(cell.warnings)}
    # Programs may read these columns by position, so new ones come last.
    line |= _difference("gold", differences.get("gold"))
    line["chance"] = column.chance if tested else None
    line["query"] = cell.settings.get("query", "example") if cell.retriever else None
    shares = {"recall": cell.recall, "answers_changed": cell.answers_changed}
    shares |= {name: cell.cost.get(name, ()) for name in ("score_seconds", "trainable_parameters")}
    line |= {name: fmean(seeds) if seeds else None for name, seeds in shares.items()}
    return line | {
        "learning_rate": cell.settings.get("learning_rate"),
        "forgetting": cell.forgetting,
        "folds": column.fold_count,
        **dict(
            zip(
                ("forgetting_low", "forgetting_high"),
                cell.forgetting_interval or (None, None),
                strict=True,
            )
        ),
        **{
            f"answer_{name}": fmean(own) if (own := cell.answers.get(name)) else None
            for name in ("words", "empty")
        },
    }


def _difference(kind: str, found: Difference | None) -> dict[str, Any]:
    return {f"vs_{kind}_{name}": getattr(found, name, None) for name in _TEST}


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
                        record = _prediction_record(column, cell, place, index, examples)
                        if board.folders:
                            record |= _quoted(place, index, examples, texts)
                        if cell.answers:
                            record |= _generated(cell, place, index, examples, texts)
                        yield record


def _prediction_record(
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
        "retrieved": texts.given(place, index) if texts else None,
    } | (
        {"sources": [texts.sources[i] for i in texts.retrieved[place][index]]}
        if texts and texts.sources
        else {}
    )


def _generated(
    cell: Cell, place: int, index: int, examples: ExampleTexts | None, texts: CellTexts | None
) -> dict[str, Any]:
    """A leaderboard without its folder has the scores of the answers, but not their text."""
    answer = texts.answers[place][index] if texts else None
    scores = {name: seeds[place][index] for name, seeds in cell.example_scores.items()}
    if cell.shape != Shape.GENERATION:
        return {"generated": answer, **scores}
    golds = list(examples.answers[index]) if examples else None
    return {
        "gold": golds,
        "prediction": answer,
        "gold_answer": golds and golds[0],
        "predicted_answer": answer,
        **scores,
    }


def find_changes(
    column: TaskColumn,
    cell: Cell,
    baseline: Cell,
    examples: ExampleTexts,
    texts: CellTexts,
    written: Sequence[Sequence[Sequence[str]]],
) -> Changes:
    """The clearest are those with the largest change in the share of seeds that are right.

    `written` has any generated answers: the baseline's, and then the cell's.
    """
    gain = _gain(column, cell, baseline)
    least = _REGRESSION_CHANGE * np.std(column.gold) if column.shape == Shape.REGRESSION else 0
    order = [i for i in np.argsort(-np.abs(gain), kind="stable") if abs(gain[i]) > least]
    fixed, broken = ([index for index in order if sign * gain[index] > 0] for sign in (1, -1))

    def change(index: int) -> Change:
        if examples.answers:
            gold = " / ".join(examples.answers[index][:_DESCRIPTIONS_SHOWN])
            before, after = ([seed[index] for seed in seeds] for seeds in written)
        else:
            names = column.labels or examples.choices[index]
            gold = name_answer(column.gold[index], names)
            before, after = (
                [name_answer(seed[index], names) for seed in each.predictions]
                for each in (baseline, cell)
            )
        given = texts.given(0, index, with_sources=True)[:_DESCRIPTIONS_SHOWN]
        return Change(
            text=examples.texts[index], gold=gold, before=before, after=after, retrieved=given
        )

    return Changes(
        fixed=len(fixed),
        broken=len(broken),
        clearest_fixed=list(map(change, fixed[:_SHOWN])),
        clearest_broken=list(map(change, broken[:_SHOWN])),
    )


def recounted(changes: Changes, column: TaskColumn, cell: Cell, baseline: Cell) -> Changes:
    """An example counts by its change in the share of seeds that are right.

    So the two counts differ by the difference in accuracy, however many seeds there are.
    """
    if column.shape == Shape.REGRESSION:
        return changes
    gain = _gain(column, cell, baseline)
    net, least = round(gain.sum()), round(min(gain.clip(0).sum(), (-gain).clip(0).sum()))
    return replace(changes, fixed=least + max(net, 0), broken=least - min(net, 0))


def _gain(column: TaskColumn, cell: Cell, baseline: Cell) -> Floats:
    """For each example, how much smaller the cell's mean error is than the baseline's."""
    gold, is_regression = np.array(column.gold, float), column.shape == Shape.REGRESSION
    ours, theirs = (
        -np.abs(each.predictions - gold) if is_regression else gold == each.predictions
        for each in (cell, baseline)
    )
    gain: Floats = ours.mean(0) - theirs.mean(0)
    return gain
