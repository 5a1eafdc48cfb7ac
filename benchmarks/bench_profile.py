"""Where the time of a bf16 step goes on a CPU, in the product and in its peer."""

import json

import pytest

from harness._plan.device import choose_device

from isolation import Stepped
from peers import grouped_batches
from profiles import KINDS, PRODUCTS, profiled
from side_by_side import alone, beside_trainer
from workload import Workload, rte_cases, typical_batches


@pytest.mark.parametrize(
    ("method", "size", "descriptions"),
    [("none", 16, 0), ("lora", 16, 0), ("ok", 8, 32), ("expbert", 4, 48)],
)
def bench_profile(benchmark, show, inputs, retrieval, model, tmp_path, method, size, descriptions):
    emulating, files = choose_device("cpu", "auto").precision != "bf16", []

    def start(loop, *arguments):
        files.append(tmp_path / f"{len(files)}.json")
        return Stepped(profiled, files[-1], emulating, loop, *arguments)

    cases = rte_cases(inputs, retrieval, descriptions)
    if descriptions:
        batches = typical_batches(cases, size, 3)
    else:
        batches = grouped_batches(cases, model, size, 6)
    work = Workload(method=method, model=model, device="cpu", batches=batches)
    if descriptions:
        timings = {"harness": benchmark.pedantic(alone, (work, "bf16", start))}
    else:
        both = benchmark.pedantic(beside_trainer, (work, "bf16", start))
        timings = dict(zip(("Trainer", "harness"), both, strict=True))
    for (who, timing), file in zip(timings.items(), files, strict=True):
        step = json.loads(file.read_text())
        row = {"Work": f"{method}, {who}", "GFLOP": f"{step['flops'] / 1e9:,.0f}"}
        shown = [kind for kind in KINDS if not (emulating and kind == PRODUCTS)]
        row |= {kind: f"{1000 * step.get(kind, 0):,.0f}" for kind in shown}
        row["Sum"] = f"{1000 * sum(step.get(kind, 0) for kind in shown):,.0f}"
        show("A step in bf16, in ms", row | {"Peak GB": f"{timing.peak_memory / 1e9:.2f}"})
