"""The test counts all the noise that there is, and none that there is not."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import pearsonr
from sklearn.metrics import f1_score, matthews_corrcoef

import tiny
from boards import board, cell, column
from harness import Injector, Leaderboard
from harness import compare as compare_in_python
from harness.nn import Encoder

STAGED = "continue:batch_size=8:learning_rate=0.01"


def stage_of(run):
    return json.loads(Path(f"results/runs/{run}.json").read_bytes())["stages"][0]


def test_each_seed_has_its_own_stage_which_tasks_and_folds_share(compare, trained, general_text):
    compare(f"--injectors {STAGED} --task toy,toy-score --seeds 2 --folds 2 --workers 0")
    assert sum("pretraining" in title for title in trained) == 2
    staged = tiny.cells()[STAGED.replace(":batch_size=8", "") + ":batch_size=8", "toy"]
    reports = [stage_of(run) for run in staged["runs"]]
    losses = [report["general_loss"]["after"] for report in reports]
    assert losses[0] == losses[1] != losses[2] == losses[3]
    assert staged["stages"][0]["general_loss"]["after"] == pytest.approx(np.mean(losses))


def folded(gold, metrics, folds):
    return replace(column(gold, metrics), folds=[n % folds for n in range(len(gold))], by_fold=True)


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("pearson", lambda a, b: pearsonr(a, b).statistic),
        ("f1", f1_score),
        ("matthews", matthews_corrcoef),
    ],
)
def test_a_score_is_the_mean_of_the_folds_scores(metric, reference):
    random = np.random.default_rng(0)
    gold, offsets = random.integers(2, size=200), np.arange(200) % 4 - 1.5
    predicted = gold + random.normal(size=200) + offsets
    predicted = predicted if metric == "pearson" else (predicted > 0.5).astype(int)
    of = folded(gold, [metric], 4)
    ours = cell("none", [predicted], of)
    assert ours.score == pytest.approx(
        np.mean([reference(gold[k::4], predicted[k::4]) for k in range(4)])
    )
    assert board([of], [ours]).fault(ours) is None
    pooled = replace(of, by_fold=False)
    assert cell("none", [predicted], pooled).score == pytest.approx(reference(gold, predicted))
    assert not of.scores_as(pooled)


@pytest.mark.parametrize("metric", ["f1", "matthews", "pearson"])
def test_a_fold_with_one_label_costs_a_perfect_model_nothing(metric):
    of = folded([int(number in (0, 1, 2, 7)) for number in range(100)], [metric], 5)
    cells = [cell(name, [of.gold] * 2, of) for name in ("none", "ok")]
    _, ours = board([of], cells).merge().cells
    assert (ours.score, ours.differences["baseline"].value) == (pytest.approx(1), 0)


def regression_difference(random, seeds):
    """Two equally good methods. One's predictions are moved by another amount in each fold."""
    gold = random.normal(size=200)
    of, shared = folded(gold, ["pearson"], 5), random.normal(size=200)
    cells = [
        cell(name, gold + own + random.normal(0, spread, (seeds, 5))[:, of.folds], of)
        for name, spread in (("ok", 2), ("none", 0.1))
        for own in [shared + random.normal(size=200) + random.normal(0, 0.5, (seeds, 200))]
    ]
    return board([of], cells).differences([tuple(cells)])[0]


def stage_difference(random, seeds, folds=10):
    """Two equally good methods. The luck of one's stage moves all of a seed's folds together."""
    gold = np.arange(1000) % 2
    of = folded(gold, ["accuracy"], folds) if folds else column(gold)
    difficulty, cells = random.normal(size=1000), []
    for name, spread in (("continue", 0.15), ("none", 0)):
        luck = random.normal(0, spread, (seeds, 1)) + random.normal(0, 0.3, (seeds, 1000))
        stages = [{"seconds": 1, "fingerprint": name, "seeds": seeds}] if spread else []
        cells.append(cell(name, (difficulty + luck > 0) == of.gold, of, stages=stages))
    return board([of], cells).differences([tuple(cells)])[0]


def stage_without_folds(random, seeds):
    return stage_difference(random, seeds, folds=None)


def false_verdicts(simulate, seeds, repeats):
    random = np.random.default_rng(0)
    verdicts = [simulate(random, seeds).verdict for _ in range(repeats)]
    return np.mean([verdict in ("better", "worse") for verdict in verdicts])


def test_offsets_between_folds_give_no_verdict():
    assert false_verdicts(regression_difference, 2, 60) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [1, 2, 3, 5])
@pytest.mark.parametrize("simulate", [regression_difference, stage_difference, stage_without_folds])
def test_false_verdicts_are_at_most_five_percent(simulate, seeds):
    # With five stages the true rate is close to 5%, and 500 trials measure it only to 2 points.
    is_close = seeds == 5 and simulate is not regression_difference
    share = false_verdicts(simulate, seeds, 2000 if is_close else 500)
    print(simulate.__name__, seeds, f"{share:.1%}")
    assert share <= 0.05


def test_two_stages_that_agree_by_luck_give_no_verdict_across_folds():
    assert false_verdicts(stage_difference, 2, 60) <= 0.05


def test_a_stages_luck_widens_the_interval_and_one_stage_gives_none():
    random = np.random.default_rng(0)
    assert stage_difference(random, 1).verdict is None
    found = [stage_difference(random, 3) for _ in range(10)]
    assert sum(difference.low < 0 < difference.high for difference in found) >= 9


@dataclass(frozen=True)
class Noisy(Injector):
    def wrap(self, backbone, context):
        class Shaking(Encoder):
            def forward(self, batch):
                return (states := super().forward(batch)) + torch.randn_like(states)

        return Shaking(backbone)


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_row_with_nothing_random_is_scored_once_and_tested(plugins, stock_models, seeds, trained):
    def run():
        options = {"task": "toy-choice", "epochs": 0, "seeds": seeds, "controls": "random"}
        return compare_in_python(["concat", Noisy], model=stock_models("gpt2"), **options)

    none, concat, control, noisy = run().cells
    assert [len(c.runs) for c in (none, concat, control, noisy)] == [1, 1, seeds, seeds]
    assert {c.status for c in (none, concat, control, noisy)} == {"complete"}
    assert len(trained) == len(list(Path("results/runs").glob("*.json"))) == 2 + 2 * seeds
    assert concat.differences["baseline"].low is not None
    assert (noisy.differences["baseline"].low is None) == (seeds == 1)
    assert run().cells == Leaderboard.read("results").cells
    assert len(trained) == 2 + 2 * seeds


def test_two_deterministic_rows_get_the_paired_interval_over_examples():
    of = column([1] * 1000)
    gains = np.array([1] * 150 + [-1] * 50 + [0] * 800)
    cells = [
        cell(name, [right.astype(int)], of, settings={"deterministic": True})
        for name, right in (("concat", gains >= 0), ("none", gains <= 0))
    ]
    [found] = board([of], cells).differences([tuple(cells)])
    assert (found.value, found.verdict) == (pytest.approx(0.1), "better")
    assert found.high - found.value == pytest.approx(1.96 * gains.std() / 1000**0.5, rel=0.05)


def test_only_a_row_that_is_shown_to_be_close_is_marked_with_the_best():
    of = column([1] * 3000)

    def row(name, *scores):
        return cell(name, [(np.arange(3000) < 30 * score).astype(int) for score in scores], of)

    rows = [row("none", 80, 80, 80), row("close", 80, 80, 79.9), row("noisy", 5, 25, 70)]
    best, close, noisy = board([of], rows).merge().cells
    assert noisy.differences["baseline"].verdict == "inconclusive"
    assert [list(c.among_best) for c in (best, close, noisy)] == [["task"], ["task"], []]
    alone = board([of], [row("none", 80), row("ok", 33)]).merge()
    assert [list(c.among_best) for c in alone.cells] == [["task"], []]
