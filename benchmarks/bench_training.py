"""Training steps of the product and of its peers, on the same batches of RTE or ATOMIC2020."""

import statistics

import pytest
import transformers

from harness import Example
from harness._training.device import Device

from contenders import plain_loop, product, stock_trainer
from flops import product_rate, useful_flops
from isolation import Stepped
from workload import Case, Workload, rte_cases, typical_batches

# The peer, the batch size and the descriptions per example. The plain `ok` and `expbert` would
# take minutes for a step of 32 examples on a CPU, and the first would not fit in memory.
WORK = {
    "none": (stock_trainer, 32, 0),
    "ok": (plain_loop, 8, 32),
    "expbert": (plain_loop, 4, 48),
    "continue": (stock_trainer, 64, None),
}


@pytest.fixture(scope="module")
def seconds():
    """Per step, of each peer that has run."""
    return {}


@pytest.fixture
def workload(inputs, retrieval, model, device, steps):
    def make(method, size):
        cap = WORK[method][2]
        if cap is None:
            cases = [Case(Example(entry.text)) for entry in retrieval.entries]
        else:
            cases = rte_cases(inputs, retrieval, cap)
        batches = typical_batches(cases, size, steps)
        return Workload(method=method, model=model, device=device.kind, batches=batches)

    return make


def measure(benchmark, loop, work, precision):
    """Seconds per step, and the row to show. The product rate is sampled between the steps."""
    hidden, rates = transformers.AutoConfig.from_pretrained(work.model).hidden_size, []
    with Stepped(loop, work, precision) as training:
        benchmark.pedantic(
            training.step,
            setup=lambda: rates.append(product_rate(Device(work.device, precision), hidden)),
            warmup_rounds=1,
            rounds=len(work.batches) - 1,
        )
    seconds, rate = benchmark.stats.stats.mean, statistics.mean(rates)
    row = {
        "Work": f"{work.method}, batch {work.schedule.batch_size}",
        "Loop": f"{loop.__name__}, {precision}",
        "s/step": f"{seconds:.3f}",
        "Peak GB": f"{training.peak_memory / 1e9:.1f}",
        "Product rate": f"{rate / 1e9:,.0f} GFLOP/s",
    }
    if loop is product and work.method != "continue":
        row["Useful share"] = f"{useful_flops(work) / seconds / rate:.0%}"
    return seconds, row


@pytest.mark.parametrize("who", ["peer-fp32", "peer-half", "product"])
@pytest.mark.parametrize("method", WORK)
def bench_step(benchmark, show, workload, device, seconds, method, who):
    if who == "peer-half" and device.precision == "fp32":
        pytest.skip("this hardware has no half precision")
    peer, size, _ = WORK[method]
    benchmark.group = method
    precision = "fp32" if who == "peer-fp32" else device.precision
    loop = product if who == "product" else peer
    took, row = measure(benchmark, loop, workload(method, size), precision)
    if loop is product:
        peers = seconds.get(method, {}).items()
        row["Ratio"] = ", ".join(f"{theirs / took:.2f}× {kind}" for kind, theirs in peers)
    else:
        seconds.setdefault(method, {})[precision] = took
    show("Training", row)


def bench_ok_at_the_presets_batch_size(benchmark, show, workload, device):
    benchmark.group = "ok, batch 32"
    show("Training", measure(benchmark, product, workload("ok", 32), device.precision)[1])
