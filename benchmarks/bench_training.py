"""Training steps of the product beside its peers', on the same examples of RTE or ATOMIC2020."""

import pytest
import transformers

from harness import Example
from harness._plan.device import Device

from flops import product_rate, useful_flops
from peers import grouped_batches
from side_by_side import alone, beside_trainer
from workload import Case, Workload, rte_cases, typical_batches


@pytest.fixture(params=["half", "fp32"])
def precision(request, device):
    if request.param == "half" and device.precision == "fp32":
        pytest.skip("this hardware has no half precision")
    return device.precision if request.param == "half" else "fp32"


def row(work, precision, peer, ours):
    figures = {
        "Work": f"{work.method}, batch {work.schedule.batch_size}, {precision}",
        "Harness, s/step": f"{ours.seconds:.3f}",
        "Harness, GB": f"{ours.peak_memory / 1e9:.2f}",
    }
    if peer:
        figures["Peer, s/step"] = f"{peer.seconds:.3f}"
        figures["Peer, GB"] = f"{peer.peak_memory / 1e9:.2f}"
        figures["Speed-up"] = f"{peer.seconds / ours.seconds:.2f}×"
    if work.method != "continue":
        hidden = transformers.AutoConfig.from_pretrained(work.model).hidden_size
        rate = product_rate(Device(work.device, precision), hidden)
        share = useful_flops(work) / ours.seconds / rate
        figures["Utilisation"] = f"{share:.0%} of {rate / 1e9:,.0f} GFLOP/s"
    return figures


@pytest.mark.parametrize(("method", "size"), [("none", 16), ("lora", 16), ("continue", 64)])
def bench_beside_trainer(
    benchmark, show, inputs, retrieval, model, device, steps, precision, method, size
):
    if method == "continue":
        cases = [Case(Example(entry.text)) for entry in retrieval.entries[::25]]
    else:
        cases = list(map(Case, inputs.split("rte", "train").items))
    batches = grouped_batches(cases, model, size, 3 * steps)
    work = Workload(method=method, model=model, device=device.kind, batches=batches)
    timings = benchmark.pedantic(beside_trainer, (work, precision))
    show("Training, beside the tuned Trainer", row(work, precision, *timings))


@pytest.mark.parametrize(("method", "size", "descriptions"), [("ok", 8, 32), ("expbert", 4, 48)])
def bench_with_descriptions(
    benchmark, show, inputs, retrieval, model, device, steps, method, size, descriptions
):
    batches = typical_batches(rte_cases(inputs, retrieval, descriptions), size, steps)
    work = Workload(method=method, model=model, device=device.kind, batches=batches)
    ours = benchmark.pedantic(alone, (work, device.precision))
    show("Training with descriptions", row(work, device.precision, None, ours))
