"""The tensor operations that a step dispatches on a GPU's code path, on any machine."""

import multiprocessing

import tiny

from operations import count
from workload import Case, Workload


def bench_operations_of_a_step(benchmark, show, inputs, tmp_path):
    # The count depends on the model's depth, and not on its width.
    shape = {"layers": 12, "positions": 128, "attention_probs_dropout_prob": 0.0}
    model = tiny.save_model("bert", tmp_path, **shape)
    cases = list(map(Case, inputs.split("rte", "train").items))
    batches = [cases[start : start + 16] for start in range(0, 5 * 16, 16)]
    work = Workload(method="none", model=model, device="cpu", batches=batches)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = benchmark.pedantic(pool.apply, (count, (work,)))
    row = {"Launching a kernel": found.launching, "All": found.dispatched}
    show("Operations in a step of none, with 12 layers", row)
