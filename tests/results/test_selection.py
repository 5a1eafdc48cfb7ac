import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from scipy.stats import pearsonr, spearmanr

import tiny
from harness._data.load import Loaded
from harness._data.splits import hold_out
from harness._progress import Progress
from harness._results.store import ResultStore
from harness._run.checkpoint import BestEpoch
from training import SCHEDULE, TRAINER, prepare

GRID = "--injectors ok --task toy-score --epochs 3 --lr 0.0001,0.01 --batch-size 4,8"


@pytest.fixture
def larger(monkeypatch):
    """Enough training examples for the slice to have both labels."""
    examples = tiny.examples
    monkeypatch.setattr(
        tiny, "examples", lambda n, seed, kind: examples(n if seed else 50, seed, kind)
    )


def test_training_ends_with_the_best_epochs_weights_and_is_otherwise_the_same(models):
    (model, _, encoded), (plain, _, _) = prepare(models["bert"]), prepare(models["bert"])
    scores, seen = iter([None, 0.7, 0.7, 0.2]), []

    def score():
        seen.append(model.scores(encoded, TRAINER))
        return next(scores)

    schedule = replace(SCHEDULE, epochs=4)
    losses = TRAINER.train(model, encoded, schedule, 0, "", best=BestEpoch(score))
    assert losses == TRAINER.train(plain, encoded, schedule, 0, "")
    assert [torch.equal(model.scores(encoded, TRAINER), one) for one in seen] == [0, 1, 0, 0]


@pytest.mark.usefixtures("larger")
def test_every_row_searches_the_same_grid_and_the_best_held_out_score_wins(compare, trained):
    outcome = compare(f"{GRID} --seeds 2")
    assert (len(trained), len(set(trained))) == (16, 16)
    assert "chosen on 5 validation examples held out from training" in " ".join(outcome.out.split())
    assert "optimistic" not in outcome.out
    store = ResultStore(Path("results"), Progress())
    for cell in tiny.cells().values():
        grid, settings = cell["selection"]["grid"], cell["settings"]
        points = [(point["learning_rate"], point["batch_size"]) for point in grid]
        assert points == [(1e-4, 4), (1e-4, 8), (0.01, 4), (0.01, 8)]
        chosen = grid[points.index((settings["learning_rate"], settings["batch_size"]))]
        assert chosen["score"] == max(point["score"] for point in grid)
        runs = [store.load(run, cell["examples"]) for run in cell["runs"]]
        assert chosen["score"] == pytest.approx(sum(max(run.validation_scores) for run in runs) / 2)
        assert [run.predictions for run in runs] == cell["predictions"]
        assert settings["train_examples"] == 50 - 5 - 1  # One row repeats a scored one.


@pytest.mark.usefixtures("larger")
@pytest.mark.parametrize(("select", "swayed"), [("holdout", False), ("dev", True)])
def test_the_scored_labels_sway_the_choice_under_select_dev_alone(
    compare, monkeypatch, select, swayed
):
    outcome = compare(f"{GRID} --select {select}")
    before, examples = [cell["predictions"] for cell in tiny.cells().values()], tiny.examples

    def flipped(count, seed, kind):
        return [replace(e, label=abs(seed - e.label)) for e in examples(count, seed, kind)]

    monkeypatch.setattr(tiny, "examples", flipped)
    compare(f"{GRID} --select {select}")
    assert (before != [cell["predictions"] for cell in tiny.cells().values()]) == swayed
    assert ("every score is optimistic" in " ".join(outcome.out.split())) == swayed


def test_select_dev_reports_the_best_epoch_on_it(compare):
    compare("--injectors none --task toy-score --epochs 4 --select dev")
    cell, gold = tiny.cells()["none"], [0, 1] * 6
    [predicted], run = (
        cell["predictions"],
        ResultStore(Path("results"), Progress()).load(cell["runs"][0], cell["examples"]),
    )
    score = (pearsonr(gold, predicted).statistic + spearmanr(gold, predicted).statistic) / 2
    assert (len(run.validation_scores), max(run.validation_scores)) == (4, pytest.approx(score))
    assert cell["selection"]["epochs"] == [
        1 + run.validation_scores.index(max(run.validation_scores))
    ]
    assert compare("--injectors none --epochs 0 --select dev").status == 0


def test_a_slice_that_cannot_choose_is_a_warning(compare):
    out = compare("--injectors none --task toy-score --select holdout").out
    assert "WARNING: none: the score on Toy train (validation part) is undefined" in out


def test_a_cell_with_part_of_its_grid_failed_has_no_score(compare):
    outcome = compare("--injectors none --task toy-score --epochs 3 --lr 0.001,1e30")
    cell = tiny.cells()["none"]
    assert (outcome.status, cell["status"]) == (1, "failed")
    assert cell["reason"].startswith("At learning rate 1e+30, batch 8: ")


def test_the_slice_parts_no_cluster_and_no_copies():
    examples = [*tiny.questions(60, 0), *tiny.examples(20, 1, int) * 2]
    rest, held = (part.items for part in hold_out(Loaded("T", examples, {}, 100, None)))
    assert (len(rest), len(held)) == (90, 10)
    assert not {e.cluster or e.text for e in rest} & {e.cluster or e.text for e in held}


def test_the_paper_preset_is_the_papers_protocol_on_held_out_rows(harness):
    plan = harness("compare --injectors ok --task rte,wsc273 --preset paper --dry-run").out
    assert "google-bert/bert-base-uncased, FacebookAI/roberta-large" in plan
    assert "10 epochs, learning rate 1e-05 or 2e-05 or 5e-05, batch 8 or 16 or 32 or 64" in plan
    assert "trained on wscr): 30 epochs, learning rate 5e-06, batch 8," in plan
    assert plan.count("validated on held-out rows") == 3
    plan = harness("compare --injectors ok --task mcscript2 --preset paper --dry-run").out
    assert "Model    google-bert/bert-large-uncased\n" in plan
    assert (
        "Give --model" in harness("compare --injectors ok --task rte,mcscript --preset paper").err
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lr 0.1,0.2 --select last", "cannot choose among the 2 settings"),
        ("--lr 0.1;0.2", "should be a valid number"),
        ("--batch-size 8,0", "must be 1 or more"),
        ("--select best", "Choose from: dev, holdout, last"),
        ("--select holdout --limit 1", "too small to hold examples out"),
        ("--controls randm", "Did you mean 'random'?"),
    ],
)
def test_a_mistake_is_named_before_training(compare, trained, flags, message):
    outcome = compare(f"--injectors ok {flags}")
    assert (outcome.status, trained, message in outcome.err) == (2, [], True), outcome.err


def test_a_limit_is_a_warning_on_the_column(compare):
    assert "WARNING: Toy train: --limit kept" in compare("--injectors none --limit 5").out


@pytest.mark.parametrize("machine", ["", "--executor slurm --gpus 1 --device cuda"])
@pytest.mark.parametrize(("hidden", "rate"), [(128, "0.0001"), (768, "2e-05")])
def test_the_default_rate_follows_the_model_and_not_the_machine(
    compare, models, machine, hidden, rate
):
    config = Path(shutil.copytree(models["bert"], "model"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"hidden_size": hidden}))
    plan = compare(f"--injectors none --task rte --model model --dry-run {machine}").out
    assert f"learning rate {rate}," in plan
