"""Half precision: BERT's own casts, held to autocast's, and weights that are loaded in it."""

from dataclasses import replace

import pytest
import torch

import tiny
from harness import Injector, Model, Shape
from harness._contracts.nn import rows as packing
from harness._model import bert, casting
from harness._model.examples import encode_examples
from harness._model.prompting import Prompting, encode_prompts
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.forgetting import general_losses
from harness._run.trainer import Trainer
from harness.nn import Encoder
from harness_injectors.attentive_reader import AttentiveReader
from harness_injectors.kadapter import KAdapter
from harness_injectors.kblam import KBLaM
from harness_injectors.lora import LoRA
from training import RETRIEVING, SCHEDULE, TRAINER, encode


def gradients(network, budget=None):
    """By name, and with dropout. fp16 rounds less than bf16, so a small mistake shows."""
    network.train().zero_grad()
    torch.manual_seed(0)
    trainer = Trainer(Device("cpu", "fp16"), Progress(), budget)
    trainer.backward(network, encode(network.backbone.tokenizer))
    return {name: w.grad for name, w in network.named_parameters() if w.grad is not None}


@pytest.fixture
def casts(monkeypatch):
    """Has an item for each time that a layer's weights were cast together."""
    seen, apply = [], casting._Cast.apply
    monkeypatch.setattr(casting._Cast, "apply", lambda *given: seen.append(1) or apply(*given))
    return seen


@pytest.fixture
def assert_equals_autocast(monkeypatch):
    def check(network, budget=None):
        found = gradients(network, budget)
        monkeypatch.setattr(bert, "trains_in_half_precision", lambda states: False)
        expected = gradients(network, budget)
        assert found.keys() == expected.keys()
        # A key's bias has no gradient but for rounding, so the scale is the largest gradient's.
        noise = 1e-4 * max(gradient.norm() for gradient in expected.values())
        for name, gradient in expected.items():
            assert (found[name] - gradient).norm() <= 0.02 * gradient.norm() + noise, name

    return check


@pytest.mark.parametrize("step", [1, 128], ids=["the CPU's blocks", "the GPU's blocks"])
@pytest.mark.parametrize("injector", [Injector(), *RETRIEVING, LoRA()], ids=repr)
def test_gradients_equal_autocasts(
    models, injector, step, monkeypatch, casts, assert_equals_autocast
):
    monkeypatch.setitem(packing._LENGTH_STEP, "cpu", step)
    assert_equals_autocast(tiny.task_model(models["bert"], injector))
    assert casts


def test_gradients_equal_autocasts_when_layers_are_recomputed(model, casts, assert_equals_autocast):
    assert_equals_autocast(tiny.task_model(model, RETRIEVING[1]), budget=12)
    assert casts


def double(module, inputs, output):
    return 2 * output


CHANGES = {
    "a hook on a projection": lambda layer: layer.key.register_forward_hook(double),
    "a hook in the mlp": lambda layer: layer.mlp[0].register_forward_hook(double),
    "another forward": lambda layer: setattr(layer.attention_output, "forward", torch.tanh),
    "no bias": lambda layer: setattr(layer.value, "bias", None),
    "a parametrization": lambda layer: torch.nn.utils.parametrizations.weight_norm(layer.query),
    "one frozen projection": lambda layer: layer.key.requires_grad_(False),
    "frozen matrices": lambda layer: [w.requires_grad_(w.ndim == 1) for w in layer.parameters()],
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_an_injector_changes_in_a_layer_takes_effect(models, change, assert_equals_autocast):
    network = tiny.task_model(models["bert"], Injector())
    CHANGES[change](network.backbone.layer_modules()[1])
    assert_equals_autocast(network)


def test_the_passes_of_a_micro_batch_share_their_copies(models, casts, assert_equals_autocast):
    class RowByRow(Encoder):
        def forward(self, batch):
            return torch.cat([self.backbone([row]) for row in batch.rows])

    network = tiny.task_model(models["bert"], Injector())
    network.encoder = RowByRow(network.backbone)
    gradients(network)
    assert len(casts) == network.backbone.depth
    # The next step sees the weights as they are then.
    network.backbone.layer_modules()[0].value.weight.data.neg_()
    assert_equals_autocast(network)


def with_questions(folder, injector, dtype):
    """A model that scores candidates with its pretrained head, and its examples."""
    model = tiny.task_model(folder, injector, Shape.CLOZE, dtype=dtype)
    examples, tokenizer = tiny.schemas(8, 0), model.backbone.tokenizer
    if model.backbone.decoder:
        return model, encode_prompts(examples, Prompting(), tokenizer, 64)
    return model, encode_examples(examples, Shape.CLOZE, tokenizer, 64)


def matrix_types(model, *, trained):
    return {w.dtype for w in model.parameters() if w.ndim > 1 and w.requires_grad == trained}


def assert_near(found, expected, share):
    real = expected.isfinite()
    assert 0 < (found - expected)[real].norm() < share * expected[real].norm()


HALF_KINDS = ["bert", "modernbert", "gpt2", "llama", "gemma2", "bloom", "mamba", "qwen2_moe"]


@pytest.mark.parametrize("kind", HALF_KINDS)
def test_bf16_weights_score_as_fp32_ones_do(kind, models, stock_models):
    folder = models.get(kind) or stock_models(kind)
    half, examples = with_questions(folder, Injector(), torch.bfloat16)
    full, _ = with_questions(folder, Injector(), torch.float32)
    assert_near(half.scores(examples, TRAINER), full.scores(examples, TRAINER), 0.02)
    assert matrix_types(half, trained=True) == {half.backbone.dtype} == {torch.bfloat16}
    # bf16's rounding must not decide what the trials find.
    assert getattr(half.backbone, "_traits", None) == getattr(full.backbone, "_traits", None)
    assert half.backbone(examples[0].rows).dtype == torch.float32
    losses = [
        general_losses(tiny.load(folder, t), None, tiny.sentences(4), TRAINER)
        for t in (torch.bfloat16, None)
    ]
    assert sum(losses[0]) == pytest.approx(sum(losses[1]), rel=0.01)


@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama"])
def test_lora_trains_in_fp32_beside_frozen_bf16_weights(kind, models, stock_models):
    folder = models.get(kind) or stock_models(kind)
    half, examples = with_questions(folder, LoRA(), torch.bfloat16)
    full, _ = with_questions(folder, LoRA(), torch.float32)

    def adapters(model):
        return [weight for weight in model.parameters() if weight.requires_grad]

    for ours, theirs in zip(adapters(half), adapters(full), strict=True):
        theirs.data.copy_(ours.data.normal_(std=0.05))
    for model in (half, full):
        TRAINER.backward(model, examples)
    assert_near(*(torch.cat([w.grad.flatten() for w in adapters(m)]) for m in (half, full)), 0.15)

    before = [weight.detach().clone() for weight in adapters(half)]
    one_step = replace(SCHEDULE, epochs=1)
    losses = [TRAINER.train(model, examples, one_step, 0, "") for model in (half, full)]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)
    assert not any(map(torch.equal, before, adapters(half)))
    assert matrix_types(half, trained=False) == {torch.bfloat16}
    assert matrix_types(half, trained=True) == {torch.float32}


@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama"])
def test_a_weight_becomes_fp32_when_it_is_trained(kind, models, stock_models):
    folder = models.get(kind) or stock_models(kind)
    model, examples = with_questions(folder, Injector(), torch.bfloat16)
    [projection] = model.requires_grad_(False).backbone.projections("mlp_output", 1).values()
    before = projection.requires_grad_().weight.detach().float()
    # In bf16, a step this small would be rounded away.
    TRAINER.train(model, examples, replace(SCHEDULE, epochs=1, learning_rate=1e-6), 0, "")
    assert (projection.weight != before).float().mean() > 0.9
    assert matrix_types(model, trained=False) == {torch.bfloat16}


@pytest.mark.parametrize("kind", ["bert", "llama"])
@pytest.mark.parametrize("name", ["ok", "expbert", "kadapter", "kblam", "attentive-reader"])
def test_injectors_take_bf16_weights(kind, name, models, stock_models):
    injector = {
        **dict(zip(("ok", "expbert"), RETRIEVING, strict=True)),
        "kadapter": KAdapter(),
        "kblam": KBLaM(sentence_encoder=Model(str(models["bert"]))),
        "attentive-reader": AttentiveReader(hidden_size=8),
    }[name]
    folder = models.get(kind) or stock_models(kind)
    half, full = (tiny.task_model(folder, injector, dtype=t) for t in (torch.bfloat16, None))
    examples = encode(half.backbone.tokenizer)
    assert_near(half.scores(examples, TRAINER), full.scores(examples, TRAINER), 0.1)
    assert len(TRAINER.train(half, examples, replace(SCHEDULE, epochs=2), 0, "")) == 2


def test_a_pass_in_fp32_widens_only_the_embeddings_that_it_reads():
    table = torch.nn.Embedding(10_000, 8, dtype=torch.bfloat16)
    with torch.profiler.profile(profile_memory=True) as profile, casting.in_fp32(table):
        rows = table(torch.tensor([3, 5]))
    assert rows.dtype == torch.float32
    assert torch.equal(rows, table.weight[[3, 5]].float())
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < table.weight.nbytes
