"""The gold control, chance, and a model that ignores its knowledge."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tiny
from boards import board, cell, column, simulate
from harness import Example, Leaderboard, RetrievingInjector, Shape, hookimpl
from harness._results.assessment import assess
from harness.nn import Encoder


def with_gold(none, retrieved, gold, seeds=3, **details):
    of, systems = simulate(np.random.default_rng(0), [none, retrieved, gold], seeds, examples=900)
    details = {"recall": [0.4] * seeds, "facts_in_source": 1.0} | details
    cells = [
        cell("none", systems[0], of),
        cell("concat + bm25", systems[1], of, retriever="bm25", **details),
        cell("concat (gold)", systems[2], of, control="gold"),
    ]
    return assess(board([of], cells))


@pytest.mark.parametrize(
    ("scores", "details", "sentence"),
    [
        ((0.55, 0.7, 0.95), {}, "points in retrieval: the retriever did not find 60% of the facts"),
        ((0.55, 0.7, 0.95), {"recall": [0.95] * 3}, "but among others that distract"),
        ((0.55, 0.7, 0.95), {"facts_in_source": 0.5}, "the source has only 50% of the facts"),
        ((0.55, 0.95, 0.95), {}, "Retrieved facts were not shown to do worse"),
        ((0.55, 0.55, 0.55), {}, "the injector was not shown to use the facts"),
        ((0.55, 0.7, 0.95), {"seeds": 1}, "it needs more than one seed"),
    ],
)
def test_the_report_says_where_a_method_loses(scores, details, sentence):
    report = with_gold(*scores, **details).render("markdown")
    [line] = (line for line in report.splitlines() if line.startswith("- concat + bm25 on T:"))
    assert sentence in line


def test_gold_is_tested_but_never_best_and_never_ranked():
    first = with_gold(0.55, 0.7, 0.95)
    assert first.cells[2].differences["baseline"].verdict == "better"
    assert first.cells[1].differences["gold"].verdict == "worse"
    other = replace(first.tasks["t"], title="U")
    both = first.merge(board([other], [replace(c, task="u") for c in first.cells]))
    bold = re.findall(r"\\textbf\{(.*?)\}", both.render("latex"))
    assert set(bold) == {f"{100 * first.cells[1].score:.2f}"}
    header, _, *rows = (line.split("|") for line in both.render("markdown").splitlines()[2:7])
    rank = [name.strip() for name in header].index("Rank")
    assert [row[rank].strip() for row in rows] == ["2", "1", "–"]


def offer(plugins, examples, **injectors):
    task = tiny.task(Shape.REGRESSION, ("pearson",), lambda count, seed: examples(count, seed))
    plugins["mine"] = SimpleNamespace(
        harness_tasks=hookimpl(lambda: {"mine": task}),
        harness_injectors=hookimpl(lambda: injectors),
    )


def test_one_gold_row_serves_every_retriever_and_gets_the_gold_facts(compare, harness, plugins):
    def examples(count, seed):
        facts = (("owl",), ("cat", "dog", "fox"))
        return [replace(e, facts=facts[int(e.label)]) for e in tiny.examples(count, seed, float)]

    offer(plugins, examples)
    compare(
        "--injectors ok:max_knowledge=2,ok:site=phrase,continue --task mine --keep-models "
        "--retrievers window,bm25 --controls gold,empty"
    )
    cells = tiny.cells()
    gold = cells["ok:max_knowledge=2 (gold)"]
    assert (gold["retriever"], list(gold["differences"])) == (None, ["baseline", "empty"])
    assert "upper-bound" in {caveat["kind"] for caveat in gold["caveats"]}
    for retriever in ("window", "bm25"):
        assert "gold" in cells[f"ok:max_knowledge=2 + {retriever}"]["differences"]
    assert cells["ok:site=phrase (gold)"]["status"] == "complete"
    assert not [name for name in cells if name.startswith("continue") and "(" in name]
    given = harness(f"predict {gold['runs'][0]} --split dev --json --device cpu").json
    assert [answer["knowledge"] for answer in given[:2]] == [["owl"], ["cat", "dog"]]


def test_a_task_without_gold_facts_gets_a_dash(compare, trained):
    outcome = compare("--injectors concat --controls gold")
    assert (outcome.status, len(trained)) == (0, 2)
    assert tiny.cells()["concat (gold)"]["reason"] == "Toy train has no gold facts."


def test_chance_is_a_guess_among_each_examples_candidates(compare):
    outcome = compare("--injectors none --task toy-choice,toy,toy-score")
    tasks = tiny.board()["tasks"]
    assert tasks["toy-choice"]["chance"] == pytest.approx((1 / 2 + 1 / 3) / 2)
    assert tasks["toy-choice"]["group_chance"] == pytest.approx({"easy": 7 / 18, "hard": 1 / 2})
    # Always "yes" has an accuracy of 1/2 and an F1 of 2/3.
    assert (tasks["toy"]["chance"], tasks["toy-score"]["chance"]) == pytest.approx((7 / 12, 0))
    assert "chance 41.67 38.89 50.00 58.33 0.00" in " ".join(outcome.out.split())


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize(("wrong", "marked"), [(130, True), (110, True), (90, False)])
def test_a_score_is_marked_unless_its_interval_is_above_the_majority_class(seeds, wrong, marked):
    gold = np.arange(400) % 10 < 7
    # The standard error is 2.2 points, so 72.5 does not clear 70, and 77.5 does.
    predictions = [(gold ^ (np.arange(400) < wrong)).astype(int)] * seeds
    of = column(gold.astype(int))
    assessed = assess(board([of], [cell("none", predictions, of)]))
    assert assessed.tasks["t"].chance == 0.7
    assert [caveat.kind for caveat in assessed.cells[0].caveats] == ["chance"] * marked


def test_a_first_release_board_with_candidates_gets_no_made_up_chance():
    of = replace(column([0, 1, 2, 1]), shape="multiple-choice")
    merged = board([of], [cell("none", [[0, 1, 1, 1]], of)]).merge()
    assert (merged.tasks["t"].chance, "chance" in merged.render().lower()) == (None, False)


class FirstFact(Encoder):
    """Its one feature is the first token of the row's first fact, or else of its text."""

    features = 1

    def __init__(self, backbone, deaf):
        super().__init__(backbone)
        self.deaf = deaf

    def forward(self, batch):
        pairs = zip(batch.rows, batch.knowledge, strict=True)
        return torch.tensor([[(row if self.deaf else facts[0]).ids[-2]] for row, facts in pairs])


@dataclass(frozen=True)
class Reading(RetrievingInjector):
    deaf: bool = False

    def wrap(self, backbone, context):
        return FirstFact(backbone, self.deaf)


def test_a_model_that_ignores_its_knowledge_is_marked(compare, plugins):
    pairs = list(zip(tiny.NOUNS[:4], tiny.VERBS, strict=False))
    Path("facts.txt").write_text("\n".join(f"{noun} {verb}" for noun, verb in pairs))
    examples = [Example(noun, label=float(n)) for n, (noun, _) in enumerate(pairs)]
    others = [replace(example, text=f"a {example.text}") for example in examples]
    offer(plugins, lambda _, is_dev: examples if is_dev else others, reading=Reading)
    line = "--injectors reading,reading:deaf=true --task mine --retrievers bm25 --controls random"
    outcome = compare(f"{line} --knowledge facts.txt --seeds 2")
    cells = Leaderboard.read("results").cells
    assert [list(cell.answers_changed) for cell in cells] == [[], [1, 1], [], [0, 0], []]
    marked = [c.method for c in cells if "ignores-knowledge" in {w.kind for w in c.caveats}]
    assert marked == ["reading:deaf=true + bm25"]
    assert "ignores its knowledge on Toy (seed 0, 1)" in " ".join(outcome.out.split())


def test_a_failed_swap_costs_no_result(compare, monkeypatch):
    monkeypatch.setattr("harness._run.scoring.answers_changed", lambda *_: 1 / 0)
    outcome = compare("--injectors ok")
    assert (outcome.status, "not scored with other examples' facts" in outcome.err) == (0, True)
