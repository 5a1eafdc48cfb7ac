"""The peak memory of a zero-shot row and of `lora`, beside the least that the plan expects."""

import multiprocessing
import random
import weakref
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import harness
import tiny
from harness._plan.weights import PROCESS_BYTES, least_bytes

from decoders import planned
from random_inputs import REAL

SMALL, WIDE = "HuggingFaceTB/SmolLM2-360M-Instruct", "Llama-3-8B with 4 of its 32 layers"
ROWS = {"Zero-shot": "concat", "`lora`": "lora:kl=0:stage_epochs=1:until=none"}
SLICE = 256


class Counting(TorchDispatchMode):
    """Finds the most bytes that tensors hold at once, which is what torch reports of a GPU."""

    def __init__(self, emulates):
        super().__init__()
        self.peak, self._held, self._seen, self._emulates = 0, 0, set(), emulates

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        is_product = operation is torch.ops.aten.mm.default
        if self._emulates and is_product and arguments[0].dtype == torch.bfloat16:
            result = product_in_fp32(*arguments)
        else:
            result = operation(*arguments, **options or {})
        for value in tree_leaves((arguments, result)):
            if isinstance(value, torch.Tensor) and not value.is_meta:
                self._count(value.untyped_storage())
        return result

    def _count(self, storage):
        if id(storage) not in self._seen:
            self._seen.add(id(storage))
            self._held += storage.nbytes()
            self.peak = max(self.peak, self._held)
            weakref.finalize(storage, self._free, id(storage), storage.nbytes())

    def _free(self, key, size):
        self._seen.remove(key)
        self._held -= size


def product_in_fp32(left, right):
    """A CPU with no bf16 emulates it up to 20 times slower. Slices this thin add little memory."""
    left = left.float()
    return torch.cat([(left @ part.float()).bfloat16() for part in right.split(SLICE, 1)], 1)


def measure(flags, out, emulates):
    """The peak of the tensors, loading included, and the one that the leaderboard reports."""
    # To measure drift, the harness maps the model's files, which takes none of a device's memory.
    unmapped = mock.patch("harness._model.pretrained._saved_weights", return_value={})
    with unmapped, Counting(emulates) as tensors:
        [cell] = harness.compare(**flags, forgetting="none", out=out).cells
    assert cell.status == "complete", cell.reason
    stages = [stage["peak_memory_bytes"] for stage in cell.stages]
    return tensors.peak, max(cell.cost["peak_memory_bytes"] + stages)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    sizes = REAL.large | {"num_hidden_layers": 4, "initializer_range": 0.02, "dtype": "bfloat16"}

    @cache
    def save():
        folder = tmp_path_factory.mktemp("wide") / "llama"
        return tiny.save_stock("llama", folder, tokens=sizes["vocab_size"], **sizes)

    return lambda name: str(save()) if name == WIDE else name


@pytest.fixture
def inputs_in(tmp_path):
    """Synthetic documents and questions, since only their lengths matter."""
    (documents := tmp_path / "documents").mkdir()
    for number in range(3):
        words = random.Random(number).choices(tiny.WORDS, k=100)
        (documents / f"{number}.txt").write_text(" ".join(words))
    first, second = tiny.WORDS[:2]
    lines = [f"{first},{first},{second},A", f"{second},{first},{second},B"]
    (questions := tmp_path / "questions.csv").write_text("\n".join(["question,A,B,answer", *lines]))
    return {"task": str(questions), "knowledge": str(documents)}


@pytest.mark.parametrize("row", ROWS.keys(), ids=["zero-shot", "lora"])
@pytest.mark.parametrize(
    ("name", "weights"),
    [(SMALL, "fp32"), (SMALL, "bf16"), (SMALL, "4bit"), (WIDE, "bf16"), (WIDE, "4bit")],
    ids=["small-fp32", "small-bf16", "small-4bit", "wide-bf16", "wide-4bit"],
)
def bench_peak(benchmark, show, device, folder_of, inputs_in, tmp_path, name, weights, row):
    precision = "fp32" if weights == "fp32" else "bf16"
    flags = {"baseline": ROWS[row], "injectors": ROWS[row], "model": folder_of(name), **inputs_in}
    flags |= {"weights": weights, "precision": precision, "device": device.kind}
    flags |= {"token_budget": 256, "seeds": 1, "workers": 0}
    emulates = device.kind == "cpu" and precision != "fp32" == device.precision
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        peaks = benchmark.pedantic(apart.submit(measure, flags, tmp_path / "out", emulates).result)
    plan = planned(flags, tmp_path / "out")
    least = least_bytes(plan, cell := plan.cells[-1], cell.outline)
    sizes = (least - PROCESS_BYTES, *peaks)
    titles = ("Expected tensors, GB", "Tensors, GB", "On the leaderboard, GB")
    figures = {title: f"{size / 1e9:.2f}" for title, size in zip(titles, sizes, strict=True)}
    show("Peak memory", {"Model": name, "--weights": weights, "Row": row} | figures)
