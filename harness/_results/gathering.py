"""A cell's stored results, with each seed's folds joined into one result on all the examples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby
from statistics import fmean
from typing import Any

from .._plan.leaks import REPEATS
from .._plan.run import Run
from .selection import GridPoint, choose, load_grid
from .store import Result, ResultStore


@dataclass(frozen=True)
class Gathered:
    """Without cross-validation there is one fold, and nothing to join."""

    grids: Sequence[Sequence[GridPoint]]
    """Each fold's. It chooses its own point, so that no choice has seen the examples it scores."""

    @cached_property
    def chosen(self) -> list[GridPoint]:
        return [choose(grid) for grid in self.grids]

    @cached_property
    def run(self) -> Run:
        """Stands for all the cell's runs."""
        first, folds = self.chosen[0].runs[0], [point.runs[0] for point in self.chosen]
        if first.fold is None:
            return first
        knowledge = first.knowledge
        if knowledge and any(self._offsets):
            entries = [entry for data in folds if data.knowledge for entry in data.knowledge.items]
            knowledge = replace(knowledge, items=entries)
        shares = {
            name: [d.facts_in_source[name] for d in folds] for name in folds[0].facts_in_source
        }
        return replace(
            first,
            scored=first.fold.pool,
            knowledge=knowledge,
            facts_in_source={name: fmean(values) for name, values in shares.items()},
            unsupported=next(filter(None, (data.unsupported for data in folds)), None),
            train=max(
                (data.train for data in folds), key=lambda split: split.dropped.get(REPEATS, 0)
            ),
            texts_left_out=max(data.texts_left_out for data in folds),
            shuffle=max(data.shuffle for data in folds),
        )

    @cached_property
    def by_seed(self) -> list[list[Result]]:
        """For each seed that every fold has finished, each fold's result."""
        count = len(self.chosen)
        folds = [{result.seed // count: result for result in p.results} for p in self.chosen]
        seeds = [seed for seed in folds[0] if all(seed in fold for fold in folds)]
        return [[fold[seed] for fold in folds] for seed in seeds if not self.run.unsupported]

    @cached_property
    def results(self) -> list[Result]:
        """One per seed."""
        return [self._join(each) if self.run.fold else each[0] for each in self.by_seed]

    @cached_property
    def _offsets(self) -> list[int]:
        """Knowledge that is made from training examples differs by fold, and is laid end to end."""
        sources = list(filter(None, (point.runs[0].knowledge for point in self.chosen)))
        if len({source.digest for source in sources}) < 2:
            return [0] * len(self.chosen)
        return [0, *accumulate(len(source.items) for source in sources[:-1])]

    def _join(self, folds: Sequence[Result]) -> Result:
        members = [fold.members for p in self.chosen if (fold := p.runs[0].fold)]
        places = [index for indices in members for index in indices]
        order = sorted(range(len(places)), key=places.__getitem__)

        def per_example(parts: Sequence[Sequence[Any]]) -> list[Any]:
            values = [value for part in parts for value in part]
            return [values[index] for index in order] if all(parts) else []

        retrieved = [
            [[[entry + offset for entry in query] for query in each] for each in fold.retrieved]
            for fold, offset in zip(folds, self._offsets, strict=True)
        ]
        changed = [fold.answers_changed for fold in folds if fold.answers_changed is not None]
        costs = [fold.cost for fold in folds]
        seconds = {name: sum(c[name] for c in costs) for name in ("train_seconds", "score_seconds")}
        return replace(
            folds[0],
            seed=folds[0].seed // len(folds),
            predictions=per_example([fold.predictions for fold in folds]),
            normalised_predictions=per_example([fold.normalised_predictions for fold in folds]),
            probabilities=per_example([fold.probabilities for fold in folds]),
            retrieved=per_example(retrieved),
            cut_entries=per_example([fold.cut_entries for fold in folds]),
            deterministic=all(fold.deterministic for fold in folds),
            cost=_combined(max, costs) | seconds,
            truncated=_counts([fold.truncated for fold in folds]),
            knowledge_truncated=_counts([fold.knowledge_truncated for fold in folds]),
            made_equal=_combined(sum, [fold.made_equal for fold in folds]),
            matched=_combined(fmean, [fold.matched for fold in folds]),
            unknown_tokens=fmean(fold.unknown_tokens for fold in folds),
            answers_changed=fmean(changed) if changed else None,
            caveats=[caveat for fold in folds for caveat in fold.caveats],
            stages=[_stage(each) for each in zip(*(fold.stages for fold in folds), strict=True)],
        )


def gather(runs: Sequence[Run], store: ResultStore) -> Gathered:
    folds = groupby(runs, key=lambda run: run.fold and run.fold.number)
    return Gathered([load_grid(list(fold), store) for _, fold in folds])


def _combined(
    combine: Callable[[list[Any]], Any], folds: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    names = dict.fromkeys(name for fold in folds for name in fold)
    return {name: combine([fold[name] for fold in folds if name in fold]) for name in names}


def _counts(folds: Sequence[Mapping[str, int]]) -> dict[str, int]:
    """An example is scored once, but it is in many training sets."""
    scored = {"scored": sum(fold.get("scored", 0) for fold in folds)} if any(folds) else {}
    return _combined(max, folds) | scored


def mean_stages(seeds: Sequence[Result]) -> list[dict[str, Any]]:
    """Each stage's report, with its time and its losses averaged over the seeds."""
    by_stage = zip(*(result.stages for result in seeds), strict=True)
    return [_stage(reports, fmean) | {"seeds": len(seeds)} for reports in by_stage]


def _stage(
    folds: Sequence[Mapping[str, Any]], time: Callable[[list[float]], float] = sum
) -> dict[str, Any]:
    """The folds share a stage, unless it trains on their own examples."""
    distinct = {stage["fingerprint"]: stage for stage in folds}.values()
    joined = {**folds[0], "seconds": time([stage["seconds"] for stage in distinct])}
    joined |= {name: max(stage[name] for stage in distinct) for name in ("epochs", "capped")}
    if shared := [stage["runs_on_gpu"] for stage in distinct if "runs_on_gpu" in stage]:
        joined["runs_on_gpu"] = max(shared)
    for name in ("held_out_loss", "general_loss"):
        if all(stage.get(name) for stage in distinct):
            joined[name] = _combined(fmean, [stage[name] for stage in distinct])
    return joined
