import json
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from scipy.stats import pearsonr

import tiny
from harness import Injector, Retriever, Shape, hookimpl
from harness._results.store import read_result
from harness._run.trainer import Trainer

ALL = "--injectors ok,expbert,continue"


@dataclass(frozen=True)
class Faulty(Injector):
    def wrap(self, backbone, context):
        raise OSError("cannot open /some/where/weights.bin")


class RegressionOnly(Injector):
    shapes = frozenset({Shape.REGRESSION})


class Late(Injector):
    def wrap(self, backbone, context):
        context.knowledge()


@dataclass(frozen=True)
class Sloppy(Retriever):
    entry: int = -1

    def index(self, entries, cache):
        from harness import Hit

        return lambda queries: [[Hit(self.entry, 1.0)] for _ in queries[self.entry == 0 :]]


@pytest.fixture(autouse=True)
def more_plugins(plugins):
    injectors = {"faulty": Faulty, "scores": RegressionOnly, "late": Late}
    plugins["more"] = SimpleNamespace(
        harness_injectors=hookimpl(lambda: injectors),
        harness_retrievers=hookimpl(lambda: {"sloppy": Sloppy}),
    )


def test_the_table_and_its_files_agree_with_the_predictions(compare, tmp_path):
    outcome = compare(f"{ALL} --task toy,toy-score --seeds 3")
    assert outcome.status == 0
    assert outcome.err.startswith("Preset   quick\n")
    assert "Runs     24 " in outcome.err

    text = Path("results/leaderboard.json").read_text()
    board, cells = json.loads(text), tiny.cells()
    assert str(tmp_path.parent) not in text
    assert "feels" not in text
    assert tiny.sentences(1, seed=1)[0] not in text
    assert board["format"] == 1
    assert [method for method, task in cells if task == "toy"] == [
        "none",
        "ok + window",
        "expbert + window",
        "continue",
    ]
    ok = cells["ok + window", "toy-score"]
    expected = {"model": "tiny-bert", "injector": "ok", "retriever": "window", "knowledge": "toy"}
    expected |= {"control": None, "status": "complete", "examples": 12, "seeds": [0, 1, 2]}
    assert expected.items() <= ok.items()
    assert ok["options"]["max_knowledge"] == 8
    assert len(ok["cost"]["train_seconds"]) == 3
    assert cells["none", "toy"]["knowledge"] is None

    gold = board["tasks"]["toy-score"]["gold"]
    assert gold == [0, 1] * 6
    scores = [pearsonr(gold, predictions).statistic for predictions in ok["predictions"]]
    assert len(set(scores)) == 3
    assert ok["metrics"]["pearson"]["scores"] == pytest.approx(scores)
    shown = f"{100 * statistics.mean(scores):.2f} ± {100 * statistics.stdev(scores):.2f}"
    for table in (outcome.out, Path("results/leaderboard.md").read_text()):
        [line] = (
            line for line in table.splitlines() if line.lstrip("| ").startswith("ok + window ")
        )
        assert shown in line
        assert "ok + window, expbert + window: at most 8 descriptions" in table


def test_only_what_is_missing_runs(compare, trained, monkeypatch):
    from harness_retrievers.window import Window

    indexed, index = [], Window.index
    monkeypatch.setattr(Window, "index", lambda *args: indexed.append(1) or index(*args))

    first = compare(f"{ALL} --task toy,toy-score")
    assert len(trained) == 8 + 1
    assert trained.count("continue: pretraining, seed 0") == 1

    trained.clear()
    assert compare(f"{ALL} --task toy,toy-score").out == first.out
    shutil.move("results", "moved")
    assert compare(f"{ALL} --task toy,toy-score --out moved").out == first.out
    assert trained == []

    compare(f"{ALL} --seeds 2 --out moved")
    methods = ("none", "ok + window", "expbert + window", "continue")
    assert trained == ["continue: pretraining, seed 1", *(f"{m}, Toy, seed 1" for m in methods)]
    assert indexed == [1]


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ("--lr 0.002", {"none", "ok", "continue"}),
        ("--epochs 2", {"none", "ok", "continue"}),
        ("--batch-size 4", {"none", "ok", "continue"}),
        ("--max-length 12", {"none", "ok", "continue"}),
        ("--limit 10", {"none", "ok", "continue"}),
        ("--precision bf16", {"none", "ok", "continue"}),
        ("--set ok.max_knowledge=2", {"ok"}),
        ("--set window.size=3", {"ok"}),
        ("--set continue.epochs=2", {"continue"}),
        ("--set ok.max_knowledge=8", set()),
    ],
)
def test_a_change_reruns_the_cells_it_bears_on(compare, trained, change, rerun):
    compare("--injectors ok,continue")
    trained.clear()
    assert compare(f"--injectors ok,continue {change}").status == 0
    assert {title.replace(":", " ").replace(",", " ").split()[0] for title in trained} == rerun


def test_content_counts_and_paths_do_not(compare, trained, models, monkeypatch):
    compare("--injectors ok")
    trained.clear()
    folder = shutil.copytree(models["bert"], Path("elsewhere").resolve())
    compare("--injectors ok --model", folder)
    assert trained == []

    entries = tiny.entries()
    monkeypatch.setattr(tiny, "entries", lambda: [entries[0]._replace(text="cat"), *entries[1:]])
    compare("--injectors ok --model", folder)
    assert trained == ["ok + window, Toy, seed 0"]

    weights = load_file(folder / "model.safetensors")
    weights["bert.pooler.dense.bias"] += 1
    save_file(weights, folder / "model.safetensors")
    compare("--injectors ok --model", folder)
    assert len(trained) == 3


@pytest.mark.parametrize("pattern", ["runs/*.json", "stages/*", "retrieval/*/*.safetensors"])
def test_a_truncated_file_is_made_again(compare, pattern):
    compare("--injectors ok,continue --task toy-score")
    before = tiny.cells()
    files = [path for path in Path().glob(f"*/{pattern}") if path.is_file()]
    for path in files:
        path.write_bytes(path.read_bytes()[:-9])
    if not pattern.startswith("runs"):
        shutil.rmtree("results")
    outcome = compare("--injectors ok,continue --task toy-score")
    assert (outcome.status, "is damaged" in outcome.err) == (0, True)
    assert all(
        cell["predictions"] == before[row]["predictions"] for row, cell in tiny.cells().items()
    )


def test_a_run_of_the_first_release_opens_whole():
    stored = json.loads((file := Path(__file__).parents[1] / "stored/run-1.json").read_text())
    del stored["format"]
    stored["truncated"] = stored.pop("cut")
    assert stored.items() <= vars(read_result(file)).items()


def test_a_failed_run_shows_its_reason_and_the_others_finish(compare, trained):
    outcome = compare("--injectors faulty,ok --seeds 2")
    assert outcome.status == 1
    cells = tiny.cells()
    assert [cell["status"] for cell in cells.values()] == ["complete", "failed", "complete"]
    assert cells["faulty"]["reason"] == "OSError: cannot open weights.bin (seed 0, 1)"
    assert cells["faulty"]["metrics"]["accuracy"]["mean"] is None
    assert "faulty on Toy: failed. OSError" in outcome.out
    assert "Traceback" in next(Path("results/runs").glob("*.log")).read_text()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--injectors late", "too late for the run's fingerprint"),
        ("--injectors ok --retrievers sloppy", "a hit that is not one of the entries"),
        ("--injectors ok --retrievers sloppy:entry=0", "answered 23 of 24 queries"),
    ],
)
def test_a_plugin_that_breaks_its_contract_fails_its_runs(compare, line, reason):
    assert compare(line).status == 1
    assert reason in list(tiny.cells().values())[1]["reason"]


def test_an_unsupported_cell_is_a_dash_and_is_announced(compare, trained):
    outcome = compare("--injectors scores --task toy,toy-score")
    assert outcome.status == 0
    assert tiny.cells()["scores", "toy"]["status"] == "unsupported"
    assert "scores does not support classification tasks" in outcome.err
    assert (
        next(line for line in outcome.out.splitlines() if line.startswith("scores")).split()[1]
        == "–"
    )
    assert len(trained) == 3


def test_continue_needs_the_models_own_masked_lm_head(compare, models):
    transformers.BertModel.from_pretrained(models["bert"]).save_pretrained("bare")
    transformers.AutoTokenizer.from_pretrained(models["bert"]).save_pretrained("bare")
    assert compare("--injectors continue --model bare").status == 0
    assert "without its masked-LM head" in tiny.cells()["continue"]["reason"]


def test_an_interruption_keeps_the_finished_runs(compare, trained, monkeypatch):
    backward = Trainer.backward

    def interrupt(*arguments):
        if len(trained) == 2:
            raise KeyboardInterrupt
        return backward(*arguments)

    monkeypatch.setattr(Trainer, "backward", interrupt)
    assert compare("--injectors ok").status == 130
    assert [cell["status"] for cell in tiny.cells().values()] == ["complete", "incomplete"]
    assert compare("--injectors ok").status == 0
    assert trained[2:] == ["ok + window, Toy, seed 0"]


def test_settings_of_one_injector_are_rows_named_by_what_differs(compare):
    compare("--injectors ok,none,ok:max_knowledge=2,ok:max_knowledge=8 --set window.size=4")
    assert list(tiny.cells()) == [
        "none",
        "ok + window:size=4",
        "ok:max_knowledge=2 + window:size=4",
    ]


def test_every_injector_trains_in_bf16_on_every_family(compare, model):
    assert compare(f"{ALL} --task toy-score --precision bf16 --model", model).status == 0
    assert len({str(cell["predictions"]) for cell in tiny.cells().values()}) == 4


def test_limits_and_cuts_are_noted(compare):
    outcome = compare("--injectors none --limit 10 --max-length 9")
    assert "--limit kept 10 of 24 training examples" in outcome.out
    assert tiny.cells()["none"]["examples"] == 12
    assert "scored examples of Toy were truncated to fit in 9 tokens" in " ".join(
        outcome.out.split()
    )


def test_a_dry_run_prints_the_plan_and_what_is_missing(compare, trained):
    outcome = compare(f"{ALL} --task rte --dry-run --model nobody/no-such-model")
    assert (outcome.status, outcome.err) == (0, "")
    for expected in ("Runs     4 ", "RTE train", "RTE dev", "ATOMIC2020", "will be downloaded"):
        assert expected in outcome.out
    assert "To do    4; 0 already" in compare(f"{ALL} --dry-run").out
    assert (trained, list(Path().iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--injectors okk", "Did you mean 'ok'?"),
        ("--injectors ,", "Give --injectors one name or more"),
        ("--injectors ok --task RTE", "Did you mean 'rte'?"),
        ("--injectors ok --retrievers windw", "Did you mean 'window'?"),
        ("--injectors none --knowledge atomic", "Did you mean 'atomic2020'?"),
        ("--injectors ok --preset quik", "Did you mean 'quick'?"),
        ("--injectors ok --format markdwn", "Did you mean 'markdown'?"),
        ("--injectors ok --device gpu", "Choose from: auto, cpu, cuda"),
        ("--injectors ok --set ok.max_knowlege=3", "Did you mean 'max_knowledge'?"),
        ("--injectors ok --set ok.max_knowledge=0", "greater than 0"),
        ("--injectors ok:max_knowledge=many", "valid integer"),
        ("--injectors continue:learning_rate=inf", "finite"),
        ("--injectors ok:frozen", "NAME:OPTION=VALUE"),
        ("--injectors ok --set max_knowledge=3", "PLUGIN.OPTION=VALUE"),
        ("--injectors ok --set expbert.max_knowledge=3", "which this command does not use"),
        ("--injectors ok --seeds 0", "--seeds must be 1 or more"),
        ("--injectors ok --lr nan", "--lr must be a number above 0"),
        ("--injectors ok --max-length 2", "--max-length must be 8 or more"),
        ("--injectors ok --sedes 2", "--seeds"),
        ("--injectors ok --task toy,rte", "--data-dir or HARNESS_DATA"),
        ("--injectors ok --task rte --data-dir nowhere", "nowhere does not exist"),
        ("--injectors ok --model ./nowhere", "nowhere does not exist"),
        ("--injectors ok --out /dev/null/x", "Choose another --out"),
        ("--injectors ok --device cuda", "Use --device cpu"),
    ],
)
def test_a_mistake_gets_one_message_before_any_training(
    compare, trained, monkeypatch, line, message
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    outcome = compare(line)
    assert (outcome.status, outcome.out, trained) == (2, "", [])
    assert message in outcome.err
    assert outcome.err.lower().count("error:") == 1


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["bert.encoder.layer.1.output.dense.weight"]
    save_file(weights, folder / "model.safetensors")


def shrink_the_tokenizer(folder):
    transformers.BertTokenizer().save_pretrained(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer files"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_text("x"), "damaged"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "t5"}'), "a t5"),
        (drop_a_weight, "lack 1 of its weights"),
        (shrink_the_tokenizer, "tokenizer has 5 tokens"),
    ],
)
def test_a_broken_model_folder_is_refused(compare, trained, models, damage, message):
    damage(shutil.copytree(models["bert"], Path("broken")))
    outcome = compare("--injectors ok --model broken")
    assert (outcome.status, trained) == (2, [])
    assert message in outcome.err
