"""Trains every injector on a device, and holds each model's gradient there to the CPU's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
import transformers
from torch import Tensor

import harness
import tiny
from harness._model.files import ModelFiles
from harness._plan.device import Device
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness._run.encoding import Preprocessor
from harness._run.generation import generate
from harness._run.trainer import Objective, Trainer

# Of the gradient's norm. Rounding stays well below these, and a wrong mask or index does not.
TOLERANCES = {"fp32": 0.002, "bf16": 0.2, "fp16": 0.05}


class Agreement(NamedTuple):
    training: str
    """A run or a stage, as its progress line names it."""
    errors: dict[str, float]
    """By precision, the gradient's distance from the CPU's, relative to its norm."""

    @property
    def holds(self) -> bool:
        return all(error <= TOLERANCES[precision] for precision, error in self.errors.items())


def check_injectors(
    model: Path, sentence_encoder: Path, device: Device, out: Path
) -> tuple[list[Agreement], list[harness.Cell]]:
    """An agreement for each run and stage, and the cells, which say what is unsupported."""
    found, train = [], Trainer.train

    def train_and_compare(trainer: Trainer, network: Any, items: Any, *more: Any, **named: Any):
        # Afterwards, since weights that start at zero would hide a part of the gradient.
        losses = train(trainer, network, items, *more, **named)
        if items:  # An editor is not fine-tuned.
            # These two have one label. Opposite labels' gradients nearly cancel in a random model.
            errors = _errors(network, [items[0], items[2]], device)
            found.append(Agreement(more[2].split("] ")[-1], errors))
        return losses

    out.mkdir(parents=True, exist_ok=True)
    small = {"set": tiny.small_options(out, sentence_encoder), "knowledge": out / "facts.csv"}
    # The editors are not fine-tuned, so they need a task that a decoder answers in words.
    task = "toy-answers" if ModelFiles(model).info.decoder else "toy"
    options = {
        "model": model,
        "plugin": tiny.__file__,
        "preset": "quick",
        "seeds": 1,
        "lr": 1e-5,
        "device": device.kind,
        "precision": device.precision,
        "workers": 0,
        "forgetting": "none",
        "out": out,
    }
    with mock.patch.object(Trainer, "train", train_and_compare):
        cells = [
            *harness.compare(list(Registry.discover().injectors), task, **small, **options).cells
        ]
        # The baseline scores candidates here, and so does the injector that can do nothing else.
        cells += harness.compare("attentive-reader", "toy-choice", **options).cells
    return found, cells


def check_generation(model: Path, device: Device) -> tuple[int, int]:
    """How many answers equal transformers' own in fp32, and how many there are."""
    stock = transformers.AutoModelForCausalLM.from_pretrained(model).to(device.kind)
    network = tiny.task_model(model, harness.Injector(), harness.Shape.GENERATION)
    tokenizer, decoding = network.backbone.tokenizer, harness.Decoding(max_tokens=8, stop=())
    asking = Preprocessor(encoder=network.encoder, shape=harness.Shape.GENERATION, max_length=128)
    asking = asking.generating(decoding)
    encoded = asking.encode(examples := tiny.asked(8, 0), [[[]]] * len(examples))
    ours = generate(network, encoded, asking, Trainer(Device(device.kind, "fp32"), Progress()))
    same = 0
    for item, answer in zip(encoded, ours, strict=True):
        ids = torch.tensor([item.rows[0].ids], device=device.kind)
        new = stock.generate(ids, max_new_tokens=8, do_sample=False)[0, ids.shape[1] :].tolist()
        same += tokenizer.decode([t for t in new if t not in tokenizer.end]).strip() == answer.text
    return same, len(ours)


def _errors(network: Objective[Any], batch: Sequence[Any], device: Device) -> dict[str, float]:
    expected = _gradient(network, batch, Device("cpu", "fp32"))
    gradients = {
        precision: _gradient(network, batch, Device(device.kind, precision))
        for precision in dict.fromkeys(("fp32", device.precision))
    }
    return {key: float((one - expected).norm() / expected.norm()) for key, one in gradients.items()}


def _gradient(network: Objective[Any], batch: Sequence[Any], device: Device) -> Tensor:
    network.to(device.kind).eval()
    for module in network.modules():
        if isinstance(module, torch.nn.RNNBase):
            module.train()  # cuDNN has no backward pass otherwise.
    Trainer(device, Progress()).backward(network, batch)
    parts = [weight.grad.flatten() for weight in network.parameters() if weight.grad is not None]
    network.zero_grad()
    return torch.cat(parts).cpu()
