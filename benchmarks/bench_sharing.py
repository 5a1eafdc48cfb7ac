"""What `--batches shared` saves `ok` in an epoch of RTE."""

import pytest

from harness._progress import Progress
from harness._run.batches import plan_batches
from harness._run.estimates import estimate_training
from harness._run.memory import prepare_process
from harness._run.trainer import Trainer

from contenders import prepare
from workload import Workload, rte_cases


@pytest.mark.parametrize("batches", ["random", "shared"])
def bench_an_epoch_of_ok(benchmark, show, inputs, retrieval, model, device, batches):
    benchmark.group = "batches"
    cases = rte_cases(inputs, retrieval, 32)
    hits = retrieval.hits([case.example.query for case in cases], "RTE")
    matches = hits.matches() if batches == "shared" else None
    work = Workload(method="ok", model=model, device=device.kind, batches=[cases[:32]])
    prepare_process(device)
    (network, items), trainer = prepare(work, cases), Trainer(device, Progress())

    epoch = [
        [items[i] for i in batch] for batch in plan_batches(len(items), work.schedule, 0, matches)
    ]
    passes = [
        micro_batch for batch in epoch for micro_batch in trainer.micro_batches(network, batch)
    ]
    encoded = sum(
        len({one.ids for item in micro_batch for one in item.descriptions})
        for micro_batch in passes
    )
    timed = benchmark.pedantic(estimate_training, (trainer, network, items, work.schedule, matches))
    row = {
        "Batches": batches,
        "Descriptions encoded": f"{encoded:,}",
        "Tokens": f"{sum(trainer.tokens(network, batch) for batch in epoch):,}",
        "Seconds, from timed steps": f"{timed.seconds:,.0f}",
    }
    show("An epoch of ok on RTE", row)
