"""What `--batches shared` saves."""

from dataclasses import replace

import pytest

from harness._runs.presets import PRESETS
from harness._training.batches import plan_batches

from commands import run
from workload import rte_cases


@pytest.mark.parametrize("batches", ["random", "shared"])
def bench_an_epoch_of_ok(benchmark, show, inputs, retrieval, device, batches):
    benchmark.group = "batches"
    line = "--injectors ok:max_knowledge=32 --task rte --preset quick --seeds 1 --epochs 1"
    board, _ = run(benchmark, f"{line} --batches {batches} --device {device.kind}")

    cases = rte_cases(inputs, retrieval, 32)
    hits = retrieval.hits([case.example.query for case in cases], "RTE")
    schedule = replace(PRESETS["quick"].schedule, epochs=1)
    epoch = plan_batches(len(cases), schedule, 0, hits.matches() if batches == "shared" else None)
    encoded = sum(len({text for i in batch for text in cases[i].knowledge}) for batch in epoch)
    row = {
        "Batches": batches,
        "Descriptions encoded": f"{encoded:,}",
        "Training ok, s": f"{board['cells'][1]['cost']['train_seconds'][0]:.1f}",
    }
    show("An epoch of ok on RTE", row)
