"""What an injector may add: a loss term, a stage of its own, frozen weights, rates and metrics."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors import safe_open

import tiny
from harness import (
    Example,
    HarnessError,
    Injector,
    Leaderboard,
    MaskedLM,
    Metric,
    Pretraining,
    RetrievingInjector,
    Shape,
    hookimpl,
)
from harness._contracts.metrics import PLUGGED
from harness._model.examples import encode_examples
from harness._plan.device import Device
from harness._plan.presets import Schedule
from harness._progress import Progress
from harness._run.checkpoint import Checkpoint
from harness._run.trainer import Trainer
from harness.nn import Encoder
from harness_injectors.lora import LoRA

DISTILL = Path(__file__).parents[2] / "examples/distill/distill.py"
SCHEDULE = Schedule(epochs=1, learning_rate=1e-3, batch_size=6, max_length=64, weight_decay=0)


def trainer(budget=None):
    return Trainer(Device("cpu", "fp32"), Progress(), budget)


def wrapping(encoder):
    class Wrapping(Injector):
        def wrap(self, backbone, context):
            return encoder(backbone)

    return Wrapping()


def offer(plugins, **injectors):
    plugins["mine"] = SimpleNamespace(harness_injectors=hookimpl(lambda: injectors))


def encoded(model, shape=Shape.CLASSIFICATION):
    examples = tiny.questions(6, 0) if shape is Shape.MULTIPLE_CHOICE else tiny.examples(6, 0, int)
    return encode_examples(examples, shape, model.backbone.tokenizer, 64)


class Pulling(Encoder):
    def loss_term(self, batch, states, labels):
        return (states[:, 0] - labels).square()


def test_the_term_is_a_mean_over_rows_whatever_the_micro_batches(models):
    model = tiny.task_model(models["bert"], wrapping(Pulling), Shape.MULTIPLE_CHOICE)
    examples = encoded(model, Shape.MULTIPLE_CHOICE)
    right = torch.tensor([place == e.label for e in examples for place in range(len(e.rows))])
    states = model.backbone([row for example in examples for row in example.rows])
    expected = (states[:, 0] - right.int()).square().mean()
    gradients = []
    for budget in (10_000, 60):
        _, term = trainer(budget).backward(model, examples)
        torch.testing.assert_close(term, expected)
        gradients.append(model.backbone.words.weight.grad.clone())
        model.zero_grad()
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_the_tutorials_injector_has_its_term_recorded_and_its_own_rate(compare, harness):
    outcome = compare("--injectors distill --controls random --epochs 2 --plugin", DISTILL)
    assert outcome.status == 0, outcome.err
    cells = tiny.cells()
    ours = cells["distill + window"]
    assert len(ours["losses"]["term"]) == len(ours["losses"]["loss"]) > 0
    assert "term" not in cells["none"]["losses"]
    assert ours["losses"]["term"] != cells["distill + window (random)"]["losses"]["term"]
    assert ours["settings"]["learning_rate"] == 2 * cells["none"]["settings"]["learning_rate"]
    assert "ignores its knowledge" not in outcome.out
    assert "distill + window: its own term" in harness("analyze drift --json").out


def test_the_check_accepts_knowledge_that_serves_only_in_training(harness):
    outcome = harness("plugins check distill --plugin", DISTILL)
    assert (outcome.status, outcome.out.count("skip ")) == (0, 0), outcome.out


def test_a_rate_factor_scales_its_parameters_steps_alone(models):
    class Fast(Encoder):
        def rate_factors(self):
            return {self.backbone.layer_modules()[0]: 10}

    model = tiny.task_model(models["bert"], wrapping(Fast))
    weights = [query.weight for query in model.backbone.projections("query").values()][:2]
    before = [weight.detach().clone() for weight in weights]
    trainer().train(model, encoded(model), SCHEDULE, 0, "")
    # Adam's first step is the learning rate itself.
    steps = [(a - b).abs().max().item() for a, b in zip(weights, before, strict=True)]
    assert steps == pytest.approx([1e-2, 1e-3], rel=1e-2)


def saved_names(model, path):
    trainer().train(
        model, encoded(model), SCHEDULE, 0, "", checkpoint=Checkpoint(path, 0, Progress())
    )
    with safe_open(path, "pt") as file:
        return list(file.keys())


def test_a_checkpoint_holds_only_what_changes(models, tmp_path):
    model = tiny.task_model(models["bert"], LoRA())
    names = saved_names(model, tmp_path / "lora")
    trained = {f"model/{name}" for name, p in model.named_parameters() if p.requires_grad}
    assert {name for name in names if name.startswith("model/")} == trained
    assert not any(name.startswith("adamw") for name in names)  # The training is over.

    class Averaging(Encoder):
        def __init__(self, backbone):
            super().__init__(backbone)
            self.average = torch.nn.Parameter(torch.zeros(3), requires_grad=False)

        def forward(self, batch):
            self.average.data += 1
            return super().forward(batch)

    model = tiny.task_model(models["bert"], wrapping(Averaging))
    assert "model/encoder.average" in saved_names(model, tmp_path / "averaging")


class Shifted(Encoder):
    """Its stage pulls one vector towards the labels, and the task leaves that alone."""

    def __init__(self, backbone):
        super().__init__(backbone)
        self.shift = torch.nn.Parameter(torch.randn(backbone.hidden_size))

    def enter_stage(self, stage):
        self.backbone.requires_grad_(stage is None)
        self.shift.requires_grad_(stage is not None)
        self.trains_pretrained_heads = stage is None

    def stage_loss(self, stage, batch, labels):
        return (self(batch).mean(-1) - labels).square()

    def forward(self, batch):
        return super().forward(batch) + self.shift


@dataclass(frozen=True)
class Staged(Injector):
    then_plain: bool = False

    def stages(self, context):
        examples = [Example(e.text, label=len(e.text)) for e in context.knowledge()]
        sizes = {"epochs": 2, "learning_rate": 0.1, "batch_size": 8, "max_length": 32}
        plain = [MaskedLM(texts=["a", "b"], **sizes)] if self.then_plain else []
        return [Pretraining(title="length regression", examples=examples, **sizes), *plain]

    def wrap(self, backbone, context):
        return Shifted(backbone)


def test_a_stage_of_its_own_is_trained_per_seed_cached_controlled_and_kept(
    compare, harness, plugins, trained
):
    offer(plugins, staged=Staged)
    line = "--injectors staged --task toy-score --seeds 2 --controls random --keep-models"
    assert "length regression for 2 epochs" in " ".join(compare(line).out.split())
    assert sum("pretraining" in title for title in trained) == 4
    cells = tiny.cells()
    ours, control = cells["staged"], cells["staged (random)"]
    [stage] = ours["stages"]
    assert stage["held_out_loss"]["after"] < stage["held_out_loss"]["before"]
    assert stage["held_out_loss"] != control["stages"][0]["held_out_loss"]
    with safe_open(f"cache/stages/{stage['fingerprint']}.safetensors", "pt") as file:
        assert file.keys() == ["encoder.shift"]
    assert ours["cost"]["parameters"][0] - ours["cost"]["trainable_parameters"][0] == 32

    texts = [{"text": e.text, "pair": e.pair} for e in tiny.examples(12, 1, float)]
    Path("new.jsonl").write_text("\n".join(map(json.dumps, texts)))
    kept = harness("predict", ours["runs"][1], "new.jsonl", "--json").json
    assert [answer["prediction"] for answer in kept] == ours["predictions"][1]
    compare(f"{line} --out again")
    assert sum("pretraining" in title for title in trained) == 4
    assert tiny.cells("again")["staged"]["predictions"] == ours["predictions"]


def test_a_plain_stage_after_a_wrapped_one_is_refused(compare, plugins):
    offer(plugins, staged=Staged)
    assert "Put it first" in compare("--injectors staged:then_plain=true").err


def test_descriptions_carry_key_score_and_span(compare, plugins):
    seen = []

    class Watching(Encoder):
        def preload(self, descriptions):
            seen.extend(descriptions)

    offer(
        plugins, watch=type("Watch", (RetrievingInjector,), {"wrap": lambda s, b, c: Watching(b)})
    )
    assert compare("--injectors watch").status == 0
    queries = [e.query for seed in (0, 1) for e in tiny.examples(24, seed, int)]
    assert seen
    for fact in seen:
        assert (fact.key, fact.score) == (f"PersonX {fact.phrase} PersonY", 1)
        assert any(query[slice(*fact.span)] == fact.phrase for query in queries)


def test_a_rows_rate_is_named_scales_the_grid_and_merges(compare):
    grid = "--lr 1e-4,2e-4,5e-4 --limit 12"
    outcome = compare(f"--injectors lora:lr=1e-2,lora,none:lr=1e-3 {grid} --out a")
    assert outcome.status == 0, outcome.err
    rates = {
        name: [point["learning_rate"] for point in cell["selection"]["grid"]]
        for name, cell in tiny.cells("a").items()
    }
    assert rates == {
        "none": [1e-4, 2e-4, 5e-4],
        "lora:lr=0.01": [5e-3, 1e-2, 2.5e-2],
        "lora": [1e-3, 2e-3, 5e-3],
        "none:lr=0.001": [5e-4, 1e-3, 2.5e-3],
    }
    assert "a learning rate of its own: 0.001 or 0.002 or 0.005" in " ".join(outcome.out.split())
    compare(f"--injectors concat {grid} --out b")
    merged = Leaderboard.read("a").merge(Leaderboard.read("b"))
    baseline, *others = merged.cells
    assert [cell.differences["baseline"].value for cell in others] == pytest.approx(
        [cell.score - baseline.score for cell in others]
    )
    compare("--injectors lora:lr=1e-2 --lr 3e-4 --limit 12 --select holdout --out c")
    other = Leaderboard.read("c")
    with pytest.raises(HarnessError, match=r"different settings \(grid"):
        Leaderboard.read("b").merge(replace(other, cells=other.cells[1:]))
    assert "without its baseline" in compare("--injectors lora --set none.lr=1e-3").err
    assert "lora.lr=0 is not valid" in compare("--injectors lora:lr=0").err


def test_parameters_that_nothing_trained_are_warned_of_and_an_adapter_has_no_drift(compare):
    compare("--injectors concat,ok,lora:stage_epochs=1 --task toy-cloze --epochs 0")
    cells = Leaderboard.read("results").cells
    assert [any(c.kind == "untrained" for c in cell.caveats) for cell in cells] == [0, 0, 1, 0]
    drift = json.loads(Path(f"results/runs/{cells[-1].runs[0]}.json").read_text())["drift"]
    assert list(drift[0]) == ["key", "attention_output", "intermediate", "output"]


def test_a_plugins_own_lr_option_is_refused(compare, plugins):
    @dataclass(frozen=True)
    class Old(Injector):
        lr: float = 1.0

    offer(plugins, old=Old)
    outcome = compare("--injectors old:lr=5")
    assert (outcome.status, "lr" in outcome.err) == (2, True)


def test_a_row_can_have_a_retriever_of_its_own(compare):
    compare("--injectors concat,concat:retriever=bm25 --epochs 0")
    assert list(tiny.cells()) == ["none", "concat + window", "concat + bm25"]
    assert "retrieves nothing" in compare("--injectors continue:retriever=bm25").err


def recall(gold, predicted):
    return sum(a == b == 1 for a, b in zip(gold, predicted, strict=True)) / max(1, sum(gold))


def test_a_plugins_metric_scores_selects_and_is_tested(compare, plugins, monkeypatch):
    monkeypatch.setattr("harness._results.bootstrap.RESAMPLES", 100)
    task = replace(tiny.harness_tasks()["toy"], metrics=("recall",))
    plugins["mine"] = SimpleNamespace(harness_tasks=hookimpl(lambda: {"mine": task}))
    assert "Unknown classification metric 'recall'" in compare("--injectors ok --task mine").err
    plugins["mine"].harness_metrics = hookimpl(
        lambda: {"recall": Metric(("classification",), recall)}
    )
    outcome = compare("--injectors ok --task mine --seeds 2 --select holdout")
    assert outcome.status == 0, outcome.err
    board = Leaderboard.read("results")
    gold, (_, cell) = board.tasks["mine"].gold, board.cells
    assert cell.metrics["recall"].scores == [recall(gold, seed) for seed in cell.predictions]
    assert cell.differences["baseline"].verdict
    assert board.tasks["mine"].chance == 1

    del plugins["mine"], PLUGGED["recall"]
    assert str(cell.metrics["recall"]) in Leaderboard.read("results").render("full")
