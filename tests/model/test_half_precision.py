"""A packed layer's own path for half precision, held to autocast on the layer's modules."""

import pytest
import torch

import tiny
from harness import Injector
from harness._contracts.nn import rows as packing
from harness._model import casting, packed
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.trainer import Trainer
from harness.nn import Encoder
from harness_injectors.lora import LoRA
from training import RETRIEVING, encode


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
        monkeypatch.setattr(packed, "trains_in_half_precision", lambda states: False)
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
    "a hook on the mlp": lambda layer: layer.mlp.register_forward_hook(double),
    "a hook in the mlp": lambda layer: layer.mlp[0].register_forward_hook(double),
    "a longer mlp": lambda layer: layer.mlp.append(torch.nn.Tanh()),
    "another forward": lambda layer: setattr(layer.attention_output, "forward", torch.tanh),
    "another attend": lambda layer: setattr(layer, "attend", lambda states, *_, **__: states),
    "no bias": lambda layer: setattr(layer.value, "bias", None),
    "a parametrization": lambda layer: torch.nn.utils.parametrizations.weight_norm(layer.query),
    "one frozen projection": lambda layer: layer.key.requires_grad_(False),
    "frozen matrices": lambda layer: [w.requires_grad_(w.ndim == 1) for w in layer.parameters()],
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_an_injector_changes_in_a_layer_takes_effect(models, change, assert_equals_autocast):
    network = tiny.task_model(models["bert"], Injector())
    CHANGES[change](network.backbone.layers[1])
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
    network.backbone.layers[0].value.weight.data.neg_()
    assert_equals_autocast(network)
