"""The token budget, and what a run reports of its cost."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import tiny
from harness._model import batching as micro_batches
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.memory import peak_memory
from harness._run.trainer import Trainer
from harness.nn import Description
from harness_injectors.expbert import ExpBERT
from harness_injectors.ok import OKTransformer
from training import encode

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def with_matches(network, count):
    """An example with that many distinct descriptions, and a neighbour with few."""
    first, _, other, _ = encode(network.backbone.tokenizer)
    spelt = [tuple(5 + int(digit) for digit in f"{number:05}") for number in range(count)]
    return [replace(first, knowledge=[[Description("", ids) for ids in spelt]]), other]


def backward(network, examples, budget, device="cpu"):
    """The gradient, and how many values were kept for the backward pass."""
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    network.zero_grad()
    torch.manual_seed(0)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        Trainer(Device(device, "fp32"), Progress(), budget).backward(network, examples)
    return torch.cat([p.grad.flatten() for p in network.parameters()]), sum(kept.values())


@pytest.mark.parametrize(
    ("injector", "count"), [(OKTransformer(), 10_000), (ExpBERT(max_knowledge=2_000), 2_000)]
)
def test_an_example_over_the_budget_has_the_same_gradient_in_less_memory(models, injector, count):
    network = tiny.task_model(models["bert"], injector)
    examples = with_matches(network, count)
    expected, all_kept = backward(network, examples, 10**9)
    gradient, kept = backward(network, examples, 2_000)
    assert (gradient - expected).norm() < 1e-4 * expected.norm()
    assert kept < all_kept / 15


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("injector", [OKTransformer(), ExpBERT()], ids=repr)
def test_the_second_pass_over_a_piece_repeats_its_dropout(models, monkeypatch, injector, device):
    network = tiny.task_model(models["bert"], injector).to(device).train()
    examples = with_matches(network, 40)
    recomputed, _ = backward(network, examples, 100, device)
    calls = []
    monkeypatch.setattr(
        micro_batches, "checkpoint", lambda f, *args, **_: calls.append(1) or f(*args)
    )
    stored, _ = backward(network, examples, 100, device)
    assert len(calls) >= 2
    assert (recomputed - stored).norm() < 1e-5 * stored.norm()


@pytest.mark.parametrize(("injector", "passes"), [(OKTransformer(), 1), (ExpBERT(), 8)])
def test_a_shared_description_counts_once_where_it_is_encoded_once(models, injector, passes):
    network = tiny.task_model(models["bert"], injector)
    examples = with_matches(network, 40)[:1] * 8
    assert (
        len(list(Trainer(Device("cpu", "fp32"), Progress(), 500).micro_batches(network, examples)))
        == passes
    )


@pytest.mark.parametrize("device", DEVICES)
def test_a_peak_does_not_carry_over_to_the_next_run(device):
    peaks = []
    for size in (1 << 27, 1):
        with peak_memory(device) as peak:
            held = torch.ones(size, device=device)
            peaks.append(peak())
            del held
    assert peaks[0] - peaks[1] > 0.8 * 4 * (1 << 27)


def run_on_shapes(precision, layer, heights):
    """The kernels built and the bytes added. In a new process, as caches read their sizes once."""
    if not torch.backends.mkl.is_available():
        pytest.skip("this torch has no MKL")
    if precision == "bf16" and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN has no bf16 on this processor")
    code = f"""
import psutil, torch
from harness._plan.device import Device

device, held = Device("cpu", "{precision}"), []
from harness._run.memory import prepare_process
prepare_process(device)
for height in {heights}:
    with device.autocast():
        torch.nn.{layer}(torch.ones(height, 64))
    held.append(psutil.Process().memory_info().rss)
print(held[-1] - held[0], flush=True)
"""
    environment = {name: value for name, value in os.environ.items() if "CAPACITY" not in name}
    environment["ONEDNN_VERBOSE"] = "profile_create"
    log = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    return log.count("create:cache_miss"), int(log.split()[-1])


@pytest.mark.parametrize(("precision", "expected"), [("fp32", 3), ("bf16", 2)])
def test_a_shapes_kernel_is_kept_only_where_that_pays(precision, expected):
    built, _ = run_on_shapes(precision, "GELU()", [9, 10, 9])
    assert built == expected


def test_new_shapes_do_not_pile_up_in_bf16():
    # Either cache at its default size adds 200 MB or more.
    _, added = run_on_shapes("bf16", "Linear(64, 64)", range(1000, 500, -1))
    assert added < 50e6


def test_the_leaderboard_gives_each_rows_cost(compare):
    outcome = compare("--injectors ok --seeds 2")
    none, ok = (cell["cost"] for cell in tiny.cells().values())
    assert ok["parameters"][0] > 1.5 * none["parameters"][0]
    assert len(ok["peak_memory_bytes"]) == 2
    assert f"{max(ok['peak_memory_bytes']) / 1e9:.1f} GB" in outcome.out


def test_an_estimate_covers_what_is_left_to_do_and_stores_nothing(compare, trained):
    line = "--injectors ok:encoder=frozen,continue --seeds 2"
    compare("--injectors none")
    trained.clear()
    work = compare(f"{line} --estimate --format json").json
    assert [(one["row"], one["what"], one["to_do"], one["at_most"]) for one in work] == [
        ("continue", "pretraining", 2, False),
        ("none", "Toy", 1, False),
        ("ok:encoder=frozen + window", "Toy", 2, True),
        ("continue", "Toy", 2, False),
    ]
    assert all(one["seconds"] > 0 and one["peak_memory_bytes"] > 1e8 for one in work)
    assert "1 run at a time" in compare(f"{line} --estimate --select dev").out
    assert (trained, len(list(Path("results/runs").glob("*.json")))) == ([], 1)
    assert compare("--injectors none --estimate").out == "Nothing is left to train.\n"
