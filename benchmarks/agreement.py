"""Trains every injector on a device, and holds each model's gradient there to the CPU's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor

import harness
import tiny
from harness._plan.device import Device
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness._run.trainer import Objective, Trainer

# Of the gradient's norm. Rounding stays well below these, and a wrong mask or index does not.
TOLERANCES = {"fp32": 0.002, "bf16": 0.2, "fp16": 0.05}

_SMALL = {
    "continue.max_texts": 8,
    "kadapter.epochs": 1,
    "kadapter.max_texts": 8,
    "stagewise.corpora": "toy",
    "stagewise.epochs": 1,
    "stagewise.max_passages": 8,
    "cartridge.tokens": 16,
    "expbert.max_knowledge": 4,
    "ok.max_knowledge": 4,
}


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
        # These two have one label. Opposite labels' gradients nearly cancel in a random model.
        errors = _errors(network, [items[0], items[2]], device)
        found.append(Agreement(more[2].split("] ")[-1], errors))
        return losses

    injectors = Registry.discover().injectors
    files: dict[str, object] = {
        f"{name}.sentence_encoder": sentence_encoder for name in ("kblam", "knowbert")
    }
    # From a file, since a random model writes nothing that could be asked.
    out.mkdir(parents=True, exist_ok=True)
    rows = "".join(f"{entry.text},who {entry.text}?,a cat\n" for entry in tiny.entries()[:8])
    (questions := out / "questions.csv").write_text(f"passage,question,answer\n{rows}", "utf-8")
    for name in ("context-distill", "cartridge"):
        files |= {f"{name}.augment": "none", f"{name}.augment_from": questions}
    options = {
        "model": model,
        "plugin": tiny.__file__,
        "preset": "quick",
        "seeds": 1,
        "lr": 1e-5,
        "device": device.kind,
        "precision": device.precision,
        "workers": 0,
        "out": out,
    }
    with mock.patch.object(Trainer, "train", train_and_compare):
        cells = [*harness.compare(list(injectors), "toy", set=_SMALL | files, **options).cells]
        # The baseline scores candidates here, and so does the injector that can do nothing else.
        cells += harness.compare("attentive-reader", "toy-choice", **options).cells
    return found, cells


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
