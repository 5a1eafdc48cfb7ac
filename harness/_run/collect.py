"""Makes a comparison's leaderboard from its stored runs, whose descriptions it renews first."""

import json
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache
from itertools import count, starmap
from pathlib import Path

from .._contracts.results import Changes
from .._plan.run import Run
from .._plan.wording import describe_point
from .._results.cells import join_folds, make_cell
from .._results.files import CellTexts, ExampleTexts, save_texts
from .._results.folder import record_request
from .._results.leaderboard import Leaderboard
from .._results.predictions import find_changes
from .._results.result import Description, Experiment, Result
from .._results.store import ResultStore
from .._results.tables import make_table
from .description import describe_runs, described, retrieved_sources, retrieved_texts
from .jobs import Comparison, Failures


def collect(comparison: Comparison, folder: Path) -> Leaderboard:
    """It also leaves in `folder` the texts that `Leaderboard.predictions` quotes."""
    plan, experiments, changes = comparison.plan, [], dict[str, Changes]()
    baselines: dict[tuple[str, str], Experiment] = {}
    for runs in comparison.runs:
        experiments.append(each := _experiment(runs, comparison.store, comparison.failures))
        # A model's baseline comes before its other rows.
        baseline = baselines.setdefault((each.cell.model, each.cell.task), each)
        if each.cell.status == "complete":
            changes |= _quote(each, baseline, runs, folder)
    record_request(plan.request.out, experiments)
    columns = {each.cell.task: each.description.column for each in experiments}
    board = make_table(Leaderboard, experiments, columns, changes, plan.request.against)
    return replace(board, folders=[folder.resolve()])


def _experiment(runs: Sequence[Run], store: ResultStore, failures: Failures) -> Experiment:
    description, seeds = describe_runs(runs), len(runs[0].plan.seeds)
    # An unsupported cell can share a fingerprint with one that ran.
    if description.cell.status == "unsupported":
        return Experiment(description=description, cell=description.cell, runs=[], seeds=seeds)
    results = sorted(_load(runs, description, store), key=lambda result: result.seed)
    cell = make_cell(description, results, seeds)
    if reason := _why_it_failed(runs, failures):
        cell = replace(cell, status="failed", reason=reason)
    return Experiment(description=description, cell=cell, runs=results, seeds=seeds)


def _load(runs: Sequence[Run], description: Description, store: ResultStore) -> Iterator[Result]:
    """With any later seeds that other commands ran, so that none keeps an older description."""
    present, seeds = _content(description), len(runs[0].plan.seeds)
    for first in (run for run in runs if run.repeat == 0):
        for repeat in count():
            run = replace(first, repeat=repeat) if repeat else first
            if result := store.load(run.fingerprint, len(run.scored.items)):
                same = [own for own in result.descriptions if _content(own) == present]
                if not same:
                    store.save(result := described(result, run, description))
                yield replace(result, descriptions=same or result.descriptions)
            elif repeat >= seeds:
                break


def _content(description: Description) -> object:
    """As a file holds it, without the parts that differ from run to run."""
    return json.loads(json.dumps(asdict(replace(description, recall=(), quoted=0))))


def _why_it_failed(runs: Sequence[Run], failures: Failures) -> str:
    failed: dict[str, list[str]] = {}
    for run in runs:
        if failures and (reason := failures.get(run.fingerprint)):
            where = f"At {describe_point(run.schedule)}: " if len(run.cell.grid) > 1 else ""
            which = f"{run.repeat} in fold {run.fold.number + 1}" if run.fold else str(run.repeat)
            failed.setdefault(where + reason, []).append(which)
    return " ".join(f"{reason} (seed {', '.join(seeds)})" for reason, seeds in failed.items())


def _quote(
    experiment: Experiment, baseline: Experiment, runs: Sequence[Run], folder: Path
) -> dict[str, Changes]:
    """Store the cell's texts, and return the examples that it fixed or broke."""
    cell, column = experiment.cell, experiment.description.column
    folds = list({run.fold and run.fold.number: run for run in runs}.values())
    by_seed = _by_seed(experiment)
    places = join_folds(
        column, [[(n, i) for i in range(len(run.scored.items))] for n, run in enumerate(folds)]
    )

    def retrieved(seed: Sequence[Result], index: int) -> list[str]:
        fold, place = places[index]
        return retrieved_texts(folds[fold], seed[fold], place)

    @cache
    def of_examples() -> ExampleTexts:
        items = join_folds(column, [run.scored.items for run in folds])
        return ExampleTexts(
            texts=[e.query for e in items],
            choices=[e.choices for e in items],
            answers=[e.answers for e in items if e.answers],
        )

    @cache
    def of_cell() -> CellTexts:
        texts: dict[str, int] = {}
        given = [[retrieved(seed, index) for index in range(len(places))] for seed in by_seed]
        numbers = [[[texts.setdefault(t, len(texts)) for t in own] for own in s] for s in given]
        chances = [join_folds(column, [run.probabilities for run in seed]) for seed in by_seed]
        pairs = (pair for seed in by_seed for pair in zip(folds, seed, strict=True))
        sources = dict(ChainMap(*starmap(retrieved_sources, pairs)))
        return CellTexts(
            probabilities=chances,
            retrieved=numbers,
            descriptions=[*texts],
            sources=[sources.get(text, "") for text in texts] if any(sources.values()) else [],
            answers=_answers(experiment),
        )

    save_texts(folder, column.digest, of_examples)
    save_texts(folder, cell.key, of_cell)
    if baseline is experiment or baseline.cell.status != "complete":
        return {}
    written = (_answers(baseline), of_cell().answers)
    return {cell.key: find_changes(column, cell, baseline.cell, of_examples(), of_cell(), written)}


def _by_seed(experiment: Experiment) -> list[list[Result]]:
    """For each seed, the run of each fold."""
    results = {result.fingerprint: result for result in experiment.runs}
    chosen = [results[name] for name in experiment.cell.runs]
    folds = experiment.description.column.fold_count or 1
    return [chosen[start : start + folds] for start in range(0, len(chosen), folds)]


def _answers(experiment: Experiment) -> list[list[str]]:
    """Each seed's generated answers, if there are any."""
    column = experiment.description.column
    seeds = [join_folds(column, [run.answers for run in seed]) for seed in _by_seed(experiment)]
    return seeds if all(seeds) else []
