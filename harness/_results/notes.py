"""The notes and warnings that follow from a cell's runs and from its predictions.

Those that are known before training are in its `Description`. The table puts the row's name before
each, and each stands alone, so that a table lists it once.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from .._contracts.errors import Caveat
from .._contracts.metrics import TIE, metric
from .._contracts.results import Cell, TaskColumn, count
from .._contracts.tasks import WITH_CANDIDATES
from .._data.load import FEW
from .bootstrap import Bootstrap
from .result import Description, Note, Result, StageDescription

_FEW_MATCHED = 0.05
_MANY_UNKNOWN = 0.1
_MANY_EMPTY = 0.1
_COLLAPSED = 0.99
_FEW_CHANGED = 0.02


def run_notes(described: Description, cell: Cell, folds: Sequence[Result]) -> Iterator[Note]:
    """`folds` are the runs of the cell's first seed."""
    title, first = described.column.title, folds[0]
    is_fine_tuned = cell.settings["epochs"] > 0
    if is_fine_tuned and not first.losses:
        yield f"it freezes every parameter, so unlike the baseline it is not fine-tuned on {title}."
    yield from _input_notes(described, folds)
    if cell.retriever or cell.control == "gold":
        yield _describe_matches(cell, title, folds)
    for stage, report in zip(described.stages, cell.stages, strict=False):
        yield _describe_stage(stage, report)
        yield from _describe_additions(stage, report)
        if report["capped"] and not cell.control:
            yield Caveat(
                f"its stage for {title} stopped at its cap of {report['epochs']} epochs before "
                "it had learnt its texts. More epochs, or another rate, may raise its score.",
                "stage-cap",
            )
    if cut := _describe_counts([fold.truncated for fold in folds]):
        yield f"{cut} of {title} were truncated to fit in {first.max_length} tokens."
    if cut := _describe_counts([fold.knowledge_truncated for fold in folds]):
        cap = "their cap or " if cell.options.get("description_length") else ""
        yield (
            f"{cut} of {title} had descriptions cut short or left out, to fit "
            f"{cap}{first.max_length} tokens."
        )
    if cell.answers and (empty := fmean(cell.answers["empty"])) >= _MANY_EMPTY:
        yield Caveat(f"{empty:.0%} of its answers on {title} are empty.", "empty-answers")
    if cell.answers and (cut_short := fmean(cell.answers["cut"])):
        yield f"{cut_short:.0%} of its answers on {title} were cut at the cap on their tokens."
    if cell.answers_changed:
        yield (
            f"given other examples' facts, it changes {fmean(cell.answers_changed):.1%} of its "
            f"answers on a sample of {title}."
        )


def _input_notes(described: Description, folds: Sequence[Result]) -> Iterator[Note]:
    """On inputs that make the score say something other than it seems to."""
    scored, model, total = described.scored_title, described.cell.model, described.cell.examples
    if (unknown := fmean(fold.unknown_tokens for fold in folds)) >= _MANY_UNKNOWN:
        yield Caveat(
            f"{unknown:.0%} of the tokens of {scored} are unknown to {model}, which therefore "
            "sees little of the text. Use a model for its language or script.",
            "unknown-tokens",
        )
    has_candidates = described.cell.shape in WITH_CANDIDATES
    equal = "have two equal candidates" if has_candidates else "have the same input as another"
    causes = {
        "truncation": f"truncation to {folds[0].max_length} tokens. Raise --max-length.",
        "tokenizer": f"tokenising for {model}, which drops case or has unknown tokens.",
    }
    for name, cause in causes.items():
        if number := sum(fold.made_equal.get(name, 0) for fold in folds):
            text = f"{number:,} of the {total:,} examples of {scored} {equal} after {cause}"
            yield text if number < FEW * total else Caveat(text, "equal-inputs")
    if quoted := sum(fold.descriptions[0].quoted for fold in folds):
        yield Caveat(
            f"its retrieved knowledge quotes {quoted:,} of the {total:,} examples of {scored}, "
            "which may raise its score.",
            "leak",
        )


def _describe_matches(cell: Cell, title: str, folds: Sequence[Result]) -> Note:
    train, least = (fmean(fold.matched[split] for fold in folds) for split in ("train", "scored"))
    what = "retrieved something" if cell.retriever else "have gold facts"
    note = f"{least:.1%} of the scored examples of {title} {what}."
    if cell.settings["epochs"]:
        note, least = f"{train:.1%} of the training and {note}", min(train, least)
    return Caveat(note, "retrieval") if least < _FEW_MATCHED else note


def _describe_counts(folds: Sequence[Mapping[str, int]]) -> str | None:
    """An example is scored once, but it is in the training sets of many folds."""
    train = max(fold.get("train", 0) for fold in folds)
    scored = sum(fold.get("scored", 0) for fold in folds)
    return f"{train:,} training and {scored:,} scored examples" if train or scored else None


def _describe_stage(stage: StageDescription, report: Mapping[str, Any]) -> Note:
    if stage.loss is None:
        changed = count(report["changed_tensors"], "tensor")
        note = (
            f"{stage.title}, from {count(report['texts'], 'text')}, changed {changed} of weights."
        )
        return note if report["changed_tensors"] else Caveat(note, "untrained")
    objective, texts = stage.title, f"{report['texts']:,} texts"
    if stage.next_sentence and report["next_sentence"]:
        objective += " and next sentence"
    elif stage.next_sentence:
        objective += " alone (the model has no next-sentence head)"
    if report["texts"] == stage.max_texts:
        texts = f"a cap of {report['texts']:,} of the {report['texts_available']:,} texts"
    if stage.sources:
        texts += f" of {stage.sources}"
    most, loss = "up to " if report["epochs"] > stage.epochs else "", report["held_out_loss"]
    return (
        f"{objective} for {most}{count(report['epochs'], 'epoch')} on {texts}; {stage.loss} "
        f"{loss['before']:.2f} before, {loss['after']:.2f} after."
    )


def _describe_additions(stage: StageDescription, report: Mapping[str, Any]) -> Iterator[str]:
    if report.get("note"):
        yield str(report["note"])
    if stage.against_forgetting:
        yield f"against forgetting, its stage has {stage.against_forgetting}."
    if stage.augmentation:
        kinds = (count(report[f"written_{kind}s"], kind) for kind in ("text", "question"))
        yield (
            f"its stage trains on {' and '.join(kinds)} ({stage.augmentation}), the same for every "
            f"seed. Its time includes {report['writing_seconds']:,.0f} s for them."
        )
        if scored := report["written_scored"]:
            yield f"a scored question or passage was taken out of {scored:,} of the written items."


def prediction_warnings(cell: Cell, column: TaskColumn, bootstrap: Bootstrap) -> Iterator[Caveat]:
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
    [(answer, most)] = Counter(answers).most_common(1)
    return answer != TIE and most >= _COLLAPSED * len(answers)


def _ties(cell: Cell, column: TaskColumn) -> Iterator[Caveat]:
    ties = [list(seed).count(TIE) for seed in cell.predictions if column.shape in WITH_CANDIDATES]
    if ties and max(ties) >= FEW * len(column.gold):
        yield Caveat(
            f"the best candidates tie in {'up to ' if min(ties) < max(ties) else ''}{max(ties):,} "
            f"of the {len(column.gold):,} examples of {column.title}, and a tie counts as wrong.",
            "ties",
        )
