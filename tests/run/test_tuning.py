"""`--tune` and `--sweep`."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness as api
import tiny
from harness import Leaderboard
from harness._plan.request import make_request
from harness._plan.sweep import read_sweep
from harness._plugins.registry import Registry


def write_task(*, flipped):
    Path("moods").mkdir(exist_ok=True)
    texts = list(dict.fromkeys(tiny.sentences(120)))
    for split, own in (("train", texts[:80]), ("dev", texts[80:100])):
        flip = flipped and split == "dev"
        rows = "".join(f"{text},{'ab'[('cat' in text or 'dog' in text) != flip]}\n" for text in own)
        Path(f"moods/{split}.csv").write_text(f"text,label\n{rows}")


def choices(out="results"):
    rows = (cell.settings["tuning"]["rows"] for cell in Leaderboard.read(out).cells)
    return [[(row["options"], row["scores"]) for row in own] for own in rows]


def test_tuning_never_reads_a_scored_label(compare, trained):
    line = (
        "--injectors continue+concat --task ./moods --knowledge toy --tune 3 --epochs 2 --lr 3e-3"
    )
    for flipped in (False, True):
        write_task(flipped=flipped)
        outcome = compare(f"{line} --out {flipped}")
        assert outcome.status == 0, outcome.err
    assert choices("False") == choices("True")
    trials = [
        {run.name for run in Path(out, "tuning/runs").glob("*.json")} for out in ("False", "True")
    ]
    assert trials[0] == trials[1]
    assert len(trials[0]) == 3 * 3
    scores = [Leaderboard.read(out).cells[0].score for out in ("False", "True")]
    assert sum(scores) == pytest.approx(1)

    none, first, second, both = choices("True")
    assert both == first + second
    assert [len(own[0][1]) for own in (none, first, second)] == [3, 3, 3]
    assert "tuning chose" in outcome.out
    trained.clear()
    assert compare(f"{line} --out True").status == 0
    assert not trained


@dataclass(frozen=True)
class Lucky(api.Injector):
    """Only `key=2` lets it see its input."""

    key: int = 0
    other: int = 0

    def search_space(self):
        return {"key": (1,), "other": (5,)}

    def wrap(self, backbone, context):
        encoder = api.Injector.wrap(self, backbone, context)
        encoder.register_forward_hook(lambda _, __, states: states * (self.key == 2))
        return encoder


def test_the_best_trial_of_the_users_space_is_chosen(compare, plugins):
    plugins["lucky"] = SimpleNamespace(harness_injectors=api.hookimpl(lambda: {"lucky": Lucky}))
    write_task(flipped=False)
    line = "--injectors lucky:other=0:lr=0.003 --task ./moods --epochs 15 --batch-size 8 --tune 3"
    outcome = compare(f"{line} --space lucky.key=1,2 --space none.lr=1e-4")
    assert outcome.status == 0, outcome.err
    none, cell = Leaderboard.read("results").cells
    [row] = cell.settings["tuning"]["rows"]
    assert (cell.method, cell.options["key"], row["options"]) == ("lucky:lr=0.003", 2, {"key": 2})
    assert (len(row["scores"]), len(none.settings["tuning"]["rows"][0]["scores"])) == (3, 1)
    assert row["seconds"] > 0


def test_without_a_training_split_some_questions_are_held_out(compare, stock_models):
    texts = list(dict.fromkeys(tiny.sentences(40)))[:30]
    Path("q.csv").write_text(
        "question,answer\n" + "".join(f"{t}?,owl {n}\n" for n, t in enumerate(texts))
    )
    line = "--injectors concat --task q.csv --knowledge toy --tune 2 --controls random --model"
    assert compare(line, stock_models("gpt2")).status == 0
    held, scored = (
        set(Leaderboard.read(out).predictions().text) for out in ("results/tuning", "results")
    )
    assert (len(held), len(scored), len(held | scored)) == (3, 27, 30)
    assert "random" in Leaderboard.read("results").cells[1].differences


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--tune 2 --folds 2", "none is left"),
        ("--space ok.site=cls", "is for --tune"),
        ("--tune 2 --space okay.site=cls", "injector in --space"),
        ("--tune 2 --space ok.site=nowhere", "is not valid"),
        ("--sweep limit=4", "NAME=A,B,C"),
        ("--sweep limits=4,8", "option to sweep"),
        ("--sweep max_knowledge=1,0", "is not valid"),
    ],
)
def test_bad_input_is_refused_before_any_training(compare, trained, flags, advice):
    outcome = compare(f"--injectors ok --format terminal {flags}")
    assert (outcome.status, advice in outcome.err, trained) == (2, True, []), outcome.err


@pytest.mark.parametrize(
    ("name", "flag"), [("max_knowledge", "--set concat.max_knowledge="), ("limit", "--limit ")]
)
def test_a_sweep_is_one_comparison_for_each_value(compare, trained, name, flag):
    line = "--injectors concat --task toy-score --seeds 2 --format terminal"
    outcome = compare(f"{line} --sweep {name}=4,8")
    assert outcome.status == 0, outcome.err
    assert len(trained) == (8 if name == "limit" else 6)
    assert outcome.out.split()[:3] == ["Method", "4", "8"]
    assert Path("results/sweep/toy-score.png").stat().st_size
    points = json.loads(Path("results/sweep/sweep.json").read_text())
    assert [point["row"] for point in points] == ["none", "concat + window"] * 2
    assert compare(f"{line} {flag}4 --out alone").status == 0
    for point, cell in zip(points, Leaderboard.read("alone").cells, strict=False):
        assert point["low"] < point["score"] == cell.score < point["high"]


def test_a_sweep_keeps_a_tasks_own_settings_and_reaches_its_options():
    Path("c.toml").write_text(
        'injectors = "ok"\ntask = "facts"\nepochs = 2\n[settings.facts]\nepochs = 5\n'
    )

    def swept(sweep):
        request = make_request({"sweep": sweep}, Path("c.toml"))
        each = read_sweep(request, Registry.discover()).requests.values()
        return [(own.task, own.schedule_for(own.task[0])["epochs"]) for own in each]

    assert swept("count=8,16") == [(["facts:count=8"], 5), (["facts:count=16"], 5)]
    assert swept("epochs=1,3") == [(["facts"], 1), (["facts"], 3)]


def test_gold_rows_alone_are_tuned_on_their_gold_facts(compare, models):
    Path("book").mkdir()
    texts = list(dict.fromkeys(tiny.sentences(60)))
    for split, own in (("train", texts[:30]), ("dev", texts[30:40])):
        rows = "".join(f"{t},good,bad,{n % 2},{t.upper()} feels good\n" for n, t in enumerate(own))
        Path(f"book/{split}.csv").write_text(f"question,choice0,choice1,label,fact\n{rows}")
    Path("book/task.toml").write_text('facts = ["fact"]')
    line = "--injectors knowbert --task ./book --retrievers gold --tune 2 --epochs 1 --workers 0"
    outcome = compare(f"{line} --set knowbert.sentence_encoder={models['bert']}")
    assert outcome.status == 0, outcome.err
    _, gold = Leaderboard.read("results").cells
    assert (gold.control, gold.status, gold.retriever) == ("gold", "complete", None)
    [(_, scores)] = choices()[1]
    assert len(scores) == 2
    assert None not in scores
    assert "One seed gives no verdict on knowbert" in Leaderboard.read("results").render()
