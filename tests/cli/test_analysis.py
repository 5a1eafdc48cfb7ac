"""Kept models, and the analyses."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.torch import load_file

import tiny
from harness import hookimpl

PNG = b"\x89PNG"


def keep(compare, line):
    """The last row's first run."""
    outcome = compare(f"{line} --keep-models")
    assert outcome.status == 0, outcome.err
    return tiny.board()["cells"][-1]


@pytest.mark.parametrize(
    "line",
    [
        "--injectors ok:site=phrase:wiring=released --task toy",
        "--injectors ok:encoder=frozen --task toy-cloze",
        "--injectors expbert:interpreter=frozen:mlp=4 --task toy-score",
        "--injectors expbert --task toy-choice --precision bf16",
        "--injectors continue --task toy-score",
        "--injectors stagewise:corpora=toy --task toy-cloze --formulation multiple-choice",
    ],
)
def test_a_kept_model_gives_its_runs_predictions(compare, harness, line):
    cell = keep(compare, line)
    again = harness(f"predict {cell['runs'][0]} --split dev --json --device cpu").json
    assert [one["prediction"] for one in again] == cell["predictions"][0]


def test_a_model_of_the_first_release_predicts_as_it_did(harness):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/model-1", Path("kept"))
    Path("a.tsv").write_text("text\tpair\nTom vorovoks Anna.\tAnna likes it.\nthe cat\tgood\n")
    known, unknown = harness("predict kept a.tsv --json --device cpu").json
    assert (known["answer"], len(known["knowledge"]), unknown["knowledge"]) == ("true", 3, [])
    outputs = [known["outputs"][1], unknown["outputs"][1]]
    assert outputs == pytest.approx([0.503526, 0.503439], abs=3e-6)

    manifest = folder / "run.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 99'))
    assert "is from a newer" in harness("predict kept a.tsv").err


def test_only_a_run_without_its_model_is_trained_again(compare, trained):
    compare("--injectors none")
    compare("--injectors none --keep-models")
    compare("--injectors none --keep-models")
    assert len(trained) == 2


def test_a_kept_model_carries_its_explanations(compare, harness, plugins):
    examples = [
        replace(e, entities=("cat", tiny.NOUNS[n % 8]))
        for n, e in enumerate(tiny.examples(8, 0, float))
    ]
    data = tiny.generated(lambda: examples)
    train = tiny.generated(lambda: [replace(e, text=f"a {e.text}") for e in examples])
    task = replace(tiny.harness_tasks()["toy-score"], splits={"train": train, "dev": data})
    plugins["more"] = SimpleNamespace(harness_tasks=hookimpl(lambda: {"pairs": task}))
    Path("list.txt").write_text("{e1} help {e2}\n{e2} feels bad\n")
    assert "has 0 entities" in compare("--injectors expbert:explanations=list.txt").err

    row = "expbert:explanations=list.txt:explanation_length=16"
    cell = keep(compare, f"--injectors {row} --task pairs")
    assert (cell["method"], cell["retriever"], cell["knowledge"]) == (
        row,
        None,
        None,
    )
    Path("list.txt").unlink()
    Path("new.csv").write_text(f"text,pair,e1,e2\n{examples[1].text},good,cat,dog\n")
    [one] = harness(f"predict {cell['runs'][0]} new.csv --json").json
    assert one["knowledge"] == ["cat help dog", "dog feels bad"]
    assert one["prediction"] == pytest.approx(cell["predictions"][0][1], abs=1e-5)


def test_new_text_is_read_from_each_kind_of_file(compare, harness):
    cell = keep(compare, "--injectors ok --task toy-score")
    example = tiny.examples(12, 1, float)[3]
    files = {
        "a.tsv": f"Sentence1\tSentence2\n{example.text}\t{example.pair}\n",
        "a.csv": f"id,pair,text\n1,{example.pair},{example.text}\n",
        "a.jsonl": json.dumps({"text": example.text, "pair": example.pair}),
    }
    for name, content in files.items():
        Path(name).write_text(content)
        answer = harness(f"predict {cell['runs'][0][:6]} {name}").out
        assert float(answer) == pytest.approx(cell["predictions"][0][3], abs=1e-5)

    Path("a.txt").write_text("one text")
    assert "line 1: there is no column 'pair'" in harness(f"predict {cell['runs'][0]} a.txt").err
    assert "toy-score-ok-window-seed0" in harness("predict nothing a.txt").err


def test_a_file_in_the_tasks_official_format_is_read_as_it_is(compare, harness):
    Path("data/cola").mkdir(parents=True)
    for split, noun in (("train", "dog"), ("dev", "cat")):
        Path(f"data/cola/{split}.tsv").write_text(f"x\t1\t\tthe {noun}\nx\t0\t*\t{noun} the\n")
    cell = keep(compare, "--injectors none --task cola --data-dir data")
    answers = harness(f"predict {cell['runs'][0]} data/cola/dev.tsv").out.split()
    assert answers == [("unacceptable", "acceptable")[n] for n in cell["predictions"][0]]


def test_a_winograd_model_takes_a_blank_and_candidates(compare, harness):
    run = keep(compare, "--injectors ok --task toy-cloze")["runs"][0]
    Path("a.tsv").write_text("text\tchoice1\tchoice2\tchoice3\nand _ feels\tcat\tdog\t\n")
    [one] = harness(f"predict {run} a.tsv --json").json
    assert (one["answer"] in ("cat", "dog"), len(one["outputs"])) == (True, 2)
    Path("a.tsv").write_text("text\tchoice1\tchoice2\nand it feels\tcat\tdog\n")
    assert "line 2: Toy takes a text with one _" in harness(f"predict {run} a.tsv").err


def test_changed_knowledge_is_used_only_when_asked_for(compare, harness):
    Path("facts.txt").write_text("a cat feels good\n")
    run = keep(compare, "--injectors ok --knowledge facts.txt")["runs"][0]
    Path("facts.txt").write_text("a cat feels bad\n")
    assert (
        "not the copy that this model was trained with" in harness(f"predict {run} --split dev").err
    )
    used = harness(f"predict {run} --split dev --knowledge facts.txt --json").json
    assert {text for one in used for text in one["knowledge"]} == {"a cat feels bad"}


def test_a_plugin_that_changed_since_training_is_a_warning(compare, harness, monkeypatch):
    run = keep(compare, "--injectors ok")["runs"][0]
    assert "has changed" not in harness(f"predict {run} --split dev").err
    monkeypatch.setattr("harness_retrievers.window.version", lambda _: "99")
    assert "warning: window, or a model" in harness(f"predict {run} --split dev").err


def test_influence_is_how_far_the_prediction_moves_without_a_description(compare, harness):
    facts = ["cat feels good", "the cat push a bad fox", "dog and owl"]
    Path("all.txt").write_text("\n".join(facts))
    run = keep(compare, "--injectors ok --knowledge all.txt --epochs 8 --lr 0.003")["runs"][0]
    asked = ("--text", "cat and dog", "--pair", "frog")
    whole = harness(f"explain {run} --json", *asked).json

    influences = [one["influence"] for one in whole["knowledge"]]
    assert influences == sorted(influences, reverse=True)
    assert len(influences) == 3
    assert influences[0] > 1e-4
    for one in whole["knowledge"]:
        Path("less.txt").write_text("\n".join(fact for fact in facts if fact != one["text"]))
        less = harness(f"explain {run} --json --knowledge less.txt", *asked).json
        assert one["influence"] == pytest.approx(
            math.dist(whole["outputs"], less["outputs"]), abs=3e-6
        )
    assert whole["knowledge"][0]["text"] in harness(f"explain {run} --top 1", *asked).out
    assert "runs from 0 to 11" in harness(f"explain {run} --example 12").err


def test_drift_is_the_l1_distance_from_the_pretrained_weights(compare, harness, models):
    cell = keep(compare, "--injectors ok,continue --seeds 2 --epochs 2")
    [analysis] = harness("analyze drift --json").json
    original = load_file(models["bert"] / "model.safetensors")

    def distance(run, layer):
        [folder] = Path("results/models").glob(f"*{run[:12]}")
        now = load_file(folder / "trained.safetensors")[
            f"encoder.backbone._layers.{layer}.mlp.0.weight"
        ]
        return (
            (now - original[f"bert.encoder.layer.{layer}.intermediate.dense.weight"])
            .abs()
            .sum()
            .item()
        )

    expected = [sum(distance(run, layer) for run in cell["runs"]) / 2 for layer in range(3)]
    assert analysis["distances"]["lines"]["continue"]["y"] == pytest.approx(expected, abs=1e-3)
    assert list(analysis["losses"]["lines"]) == ["none", "ok + window", "continue"]
    assert f"{expected[2]:.1f} ± " in harness("analyze drift").out
    for name in ("drift-toy-intermediate", "loss-toy"):
        assert Path(f"results/analysis/{name}.png").read_bytes().startswith(PNG)
    assert "or the --out folder" in harness("analyze drift nowhere").err


def test_low_resource_scores_only_examples_whose_descriptions_were_trained_on(
    harness, models, monkeypatch
):
    from harness._run.trainer import Trainer

    verbs, train = {}, Trainer.train

    def spy(self, model, items, *rest, **more):
        stock = model.backbone.tokenizer
        ids = dict(zip(stock.encode(tiny.VERBS[:3]), tiny.VERBS, strict=False))
        verbs[len(items)] = {
            ids[token,] for item in items for token in item.rows[0].ids if (token,) in ids
        }
        return train(self, model, items, *rest, **more)

    monkeypatch.setattr(Trainer, "train", spy)
    line = "analyze low-resource --task toy --k 1,3,12 --seeds 2 --epochs 1 --device cpu --model"
    points = harness(line, models["bert"], "--json").json
    assert [point["k"] for point in points] == [1, 3, 12]
    assert len({point["examples"] for point in points}) > 1
    for point in points:
        dev = tiny.examples(12, 1, int)
        subset = [n for n, e in enumerate(dev) if set(e.text.split()) & verbs[point["k"]]]
        assert point["examples"] == len(subset)
        for row, cell in tiny.cells(f"results/analysis/toy-k{point['k']}").items():
            if subset:
                scores = [
                    sum(own[n] == dev[n].label for n in subset) / len(subset)
                    for own in cell["predictions"]
                ]
                assert point["scores"][row]["accuracy"]["scores"] == scores
    assert Path("results/analysis/low-resource-toy.png").read_bytes().startswith(PNG)
    assert "k = 12" in harness(line, models["bert"]).out
    assert "Lower --k" in harness(line, models["bert"], "--k", "25").err
    assert "an injector that retrieves" in harness(line, models["bert"], "--injectors", "none").err
