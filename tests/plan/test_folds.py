"""`--folds`: every example is scored once, by a model that never saw it."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import tiny
from harness import (
    Entry,
    Example,
    FromTask,
    Injector,
    KnowledgeSource,
    Leaderboard,
    MaskedLM,
    Shape,
    hookimpl,
)
from harness._compare import plan_comparison
from harness._plan.request import make_request
from harness._plugins.registry import Registry


def numbered(count, seed):
    """Pairs of examples share a passage."""
    return [
        Example(f"the cat {seed} {n // 2}", f"good {n}", label=n % 2, cluster=f"{seed} {n // 2}")
        for n in range(count)
    ]


@dataclass(frozen=True)
class OwnTexts(Injector):
    shapes = frozenset(Shape)

    def stages(self, context):
        texts = [example.query for example in context.examples("numbered")]
        return [MaskedLM(texts=texts, epochs=1, learning_rate=1e-3, batch_size=8, max_length=32)]


@pytest.fixture(autouse=True)
def numbered_task(plugins):
    task = tiny.task(Shape.CLASSIFICATION, ("accuracy",), numbered, labels=("no", "yes"))
    passages = FromTask("numbered", lambda examples: [Entry(e.query, "cat") for e in examples])
    plugins["folds"] = SimpleNamespace(
        harness_tasks=hookimpl(lambda: {"numbered": task}),
        harness_injectors=hookimpl(lambda: {"own": OwnTexts}),
        harness_knowledge=hookimpl(lambda: {"own": KnowledgeSource(title="own", data=passages)}),
    )


def stored(fingerprint):
    return json.loads(Path(f"results/runs/{fingerprint}.json").read_text())


def test_no_training_selection_stage_or_knowledge_has_a_scored_passage(models):
    flags = {"injectors": "own,concat", "task": "numbered", "knowledge": "own", "folds": 3}
    flags |= {"model": str(models["bert"]), "lr": "1e-3,1e-4", "seeds": 1, "device": "cpu"}
    rows = plan_comparison(make_request(flags), Registry.discover()).runs
    scored = [{run.fold.number: run.scored.items for run in runs} for runs in rows]
    assert scored[0] == scored[1] == scored[2]
    everything = Counter(numbered(24, 0) + numbered(12, 1))
    assert Counter(e for fold in scored[0].values() for e in fold) == everything
    for data in (run for runs in rows for run in runs):
        seen = [e.query for e in (*data.train.items, *data.validation.items)]
        assert len(seen) + len(data.scored.items) == 36
        seen += [text for stage in data.stages for text in stage.texts]
        seen += [entry.text for entry in data.knowledge.items] if data.knowledge else []
        passages = {" ".join(text.split()[:4]) for text in seen}
        assert passages.isdisjoint(example.text for example in data.scored.items)


def test_a_cell_joins_its_folds_and_says_that_they_are_not_dev_scores(compare, trained):
    outcome = compare("--injectors none --task toy-score --folds 3 --seeds 2")
    [cell], column = tiny.cells().values(), tiny.board()["tasks"]["toy-score"]
    assert (outcome.status, len(trained), cell["examples"], cell["seeds"]) == (0, 6, 36, [0, 1])
    runs = [stored(name) for name in cell["runs"]]
    assert sorted(run["seed"] for run in runs) == list(range(6))
    for run in runs:
        seed, fold = divmod(run["seed"], 3)
        joined = zip(cell["predictions"][seed], column["folds"], strict=True)
        assert [answer for answer, place in joined if place == fold] == run["predictions"]
    seconds = sum(run["cost"]["train_seconds"] for run in runs)
    assert sum(cell["cost"]["train_seconds"]) == pytest.approx(seconds)
    assert "Toy (3 folds)" in outcome.out
    assert "are not dev scores" in " ".join(outcome.out.split())
    assert compare("--injectors none --task toy-score --folds 3 --seeds 3").status == 0
    assert len(trained) == 9


def test_each_fold_chooses_its_own_settings_and_its_own_knowledge(compare):
    line = "--injectors concat --retrievers bm25 --task numbered --knowledge own --folds 2"
    outcome = compare(f"{line} --lr 1e-3,1e-2")
    selection = tiny.cells()["concat + bm25"]["selection"]
    assert (outcome.status, len(selection["folds"])) == (0, 2)
    assert [point["runs"] for point in selection["grid"]] == [2, 2]
    frame = Leaderboard.read("results").predictions()
    fold_of = dict(zip(frame.text, frame.fold, strict=True))
    given = [(line.fold, fold_of[text]) for line in frame.itertuples() for text in line.retrieved]
    assert set(given) == {(1, 2), (2, 1)}


def test_a_kept_model_predicts_its_own_fold(compare, harness):
    assert compare("--injectors none --task toy-score --folds 2 --keep-models").status == 0
    name = tiny.cells()["none"]["runs"][1]
    outcome = harness(f"predict {name} --split dev --json --device cpu")
    assert [line["prediction"] for line in outcome.json] == stored(name)["predictions"]
    assert "fold 2 of 2" in outcome.err


def test_other_folds_cannot_be_merged_or_gated(compare, harness):
    for folds in (2, 3):
        assert compare(f"--injectors none --folds {folds} --out by-{folds}").status == 0
    assert "folds: 2 and 3" in harness("report by-2 by-3").err
    assert harness("gate by-2 by-3").status == 2
    assert harness("gate --strict by-2 by-2").status == 0


def test_a_collapse_is_seen_even_if_the_folds_collapse_to_different_classes():
    from boards import board, cell, column

    of = replace(column([0, 1] * 10), folds=[0] * 10 + [1] * 10)
    [assessed] = board([of], [cell("none", [of.folds], of)]).merge().cells
    assert "collapse" in [caveat.kind for caveat in assessed.caveats]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--folds 1", "--folds must be 2 or more"),
        ("--folds 30", "Lower --folds from 30"),
        ("--folds 2 --select dev", "no split is left for --select dev"),
        ("--folds 2 --train-on numbered", "is trained on another task"),
    ],
)
def test_what_cannot_be_cross_validated_is_refused(compare, trained, flags, message):
    outcome = compare(f"--injectors none {flags}")
    assert (outcome.status, trained, message in outcome.err) == (2, [], True)
