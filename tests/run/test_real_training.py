"""The pretrained 2-layer model, trained in earnest."""

import statistics

import pytest
import torch
import transformers

import plain
import tiny
from harness import Injector, Model
from harness._contracts.metrics import METRICS
from harness._data.load import load_split
from harness._data.locate import Locator
from harness._plan.presets import PRESETS
from harness._progress import Progress
from harness._run.task_model import TaskModel
from harness_tasks import glue, probe, winograd

MODEL = "google/bert_uncased_L-2_H-128_A-2"
QUICK = "compare --preset quick --device cpu --precision fp32"


def test_the_probes_text_gives_nothing_away():
    train, dev = (list(data.origins[0].make()) for data in probe.TASK.splits.values())
    verbs = [example.text.split()[1] for example in train + dev]
    assert len(set(verbs)) == len(verbs) == 1400
    assert sum(example.label for example in dev) == len(dev) / 2


def test_each_probe_example_retrieves_its_own_descriptions_alone(harness):
    splits = harness("retrieve --task probe --json").json["splits"]
    for split in splits.values():
        assert (split["matched_ratio"], split["mean_retrieved"]) == (1, 3)
        assert split["distinct_descriptions"] == 3 * split["examples"]


@pytest.mark.slow  # The gate of `tox -e leaderboard` covers `none` and `ok`.
@pytest.mark.hub
def test_only_the_injectors_solve_the_probe(harness):
    assert harness(f"{QUICK} --injectors ok,expbert --seeds 1").status == 0
    scores = {row: cell["metrics"]["accuracy"]["mean"] for row, cell in tiny.cells().items()}
    assert scores["none"] <= 0.6
    assert scores["ok + window"] >= 0.9
    assert scores["expbert + window"] >= 0.9


@pytest.mark.slow
def test_kblam_and_knowbert_solve_the_probe_by_its_knowledge(harness):
    assert harness("compare --injectors kblam,knowbert --controls random --seeds 1").status == 0
    scores = {row: cell["metrics"]["accuracy"]["mean"] for row, cell in tiny.cells().items()}
    for name in ("kblam", "knowbert"):
        assert scores[f"{name} + window"] >= 0.9
        assert scores[f"{name} + window (random)"] <= 0.6


def plain_score(task, train, dev, seed):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        MODEL, num_labels=len(task.labels) or 1
    )
    # The baseline's first head and order of examples for this seed. Dropout is the loop's own.
    baseline = TaskModel(tiny.load(Model(MODEL).folder), Injector(), task, len(task.labels), seed)
    model.classifier.load_state_dict(baseline.head.output.state_dict())
    batches = tiny.batches(train, PRESETS["quick"].schedule, seed)
    torch.manual_seed(seed)
    plain.fine_tune(model, tokenizer, batches, learning_rate=1e-4)
    with torch.no_grad():
        logits = model.eval()(**plain.collate(tokenizer, dev)).logits
    predicted = logits.argmax(-1) if task.labels else logits[:, 0]
    return METRICS[task.metrics[0]].score([example.label for example in dev], predicted.tolist())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rte", "stsb"])
def test_the_baseline_is_as_good_as_a_plain_loop(harness, real_data, name):
    task, seeds = glue.TASKS[name], 3
    outcome = harness(
        f"{QUICK} --injectors none --task {name} --seeds {seeds} --data-dir", real_data
    )
    assert outcome.status == 0
    ours = tiny.cells()["none"]["metrics"][task.metrics[0]]["scores"]

    locator = Locator(real_data, Progress(), download=False)
    train, dev = (load_split(task, split, locator).items for split in ("train", "dev"))
    theirs = [plain_score(task, train, dev, seed) for seed in range(seeds)]
    for who, scores in (("none", ours), ("plain", theirs)):
        print(
            f"{name} {who}: {statistics.mean(scores):.2%} ± {statistics.stdev(scores):.2%}", scores
        )
    error = ((statistics.variance(ours) + statistics.variance(theirs)) / seeds) ** 0.5
    assert statistics.mean(ours) >= statistics.mean(theirs) - 2 * error


@pytest.mark.slow
def test_bf16_scores_within_seed_noise_of_fp32(harness, real_data):
    scores = {}
    for precision in ("fp32", "bf16"):
        line = f"{QUICK} --injectors none --task stsb --precision {precision} --data-dir"
        assert harness(line, real_data).status == 0
        scores[precision] = tiny.cells()["none"]["metrics"]["pearson"]
    print(scores)
    assert scores["bf16"]["scores"] != scores["fp32"]["scores"]
    assert abs(scores["bf16"]["mean"] - scores["fp32"]["mean"]) < scores["fp32"]["sd"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wsc273", "pdp"])
def test_untrained_cloze_agrees_with_plain_transformers(harness, real_data, name):
    bert = "google-bert/bert-base-uncased"
    line = f"{QUICK} --injectors none --task {name} --model {bert} --epochs 0 --seeds 1"
    assert harness(line, "--keep-models", "--data-dir", real_data).status == 0
    cell = tiny.cells()["none"]
    ours = harness(f"predict {cell['runs'][0]} --split dev --json --data-dir", real_data).json

    model = transformers.AutoModelForMaskedLM.from_pretrained(bert).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
    locator = Locator(real_data, Progress(), download=False)
    examples = load_split(winograd.TASKS[name], "dev", locator).items
    with torch.no_grad():
        expected = [plain.cloze_scores(model, tokenizer, example) for example in examples]
    assert cell["predictions"] == [[scores.argmax().item() for scores in expected]]
    for one, scores in zip(ours, expected, strict=True):
        assert one["outputs"] == pytest.approx(scores.softmax(0).tolist(), abs=1e-4)
    print(f"{name}: all {len(examples)} agree; accuracy {cell['metrics']['accuracy']['mean']:.2%}")
