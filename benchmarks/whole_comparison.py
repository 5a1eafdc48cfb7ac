"""Many runs of plain fine-tuning: by `Trainer` in turn, by one worker, and by several."""

import csv
import time
from pathlib import Path
from typing import NamedTuple

from harness._plan.device import Device

import peers
from commands import run
from random_inputs import Sizes, texts
from workload import MAX_LENGTH, Case, Workload

_BATCH_SIZE = 32


class Throughput(NamedTuple):
    who: str
    runs: int
    seconds: float


def time_comparisons(model: Path, device: Device, sizes: Sizes, folder: Path) -> list[Throughput]:
    """`Trainer` comes first. Only the harness's times include starting up."""
    splits = {"train": texts(sizes.examples, 0), "dev": texts(sizes.examples // 9, 1)}
    folder.mkdir()
    for name, examples in splits.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *((e.text, e.label) for e in examples)])

    def by_harness(runs: int, *more: object) -> Throughput:
        line = (
            f"--injectors none --seeds {runs} --epochs {sizes.epochs} --batch-size {_BATCH_SIZE} "
            f"--max-length {MAX_LENGTH} --device {device.kind} --precision {device.precision}"
        )
        started = time.perf_counter()
        board, _ = run(None, line, "--task", folder, "--model", model, *more)
        seconds = time.perf_counter() - started
        workers = more[-1] if more else max(board["cells"][0]["cost"].get("runs_on_gpu") or [1])
        return Throughput(f"The harness, {workers} at a time", runs, seconds)

    # On a CPU, several workers are not the default for every model.
    several = () if device.kind == "cuda" else ("--workers", 2)
    ours = [by_harness(sizes.runs_in_turn, "--workers", 1), by_harness(sizes.runs, *several)]

    first_batch = list(map(Case, splits["train"][:_BATCH_SIZE]))
    work = Workload(method="none", model=model, device=device.kind, batches=[first_batch])
    started = time.perf_counter()
    for _ in range(sizes.runs_in_turn):
        predict = peers.train(
            work, device.precision, splits["train"], "group_by_length", epochs=sizes.epochs
        )
        predict(splits["dev"])
    peer = Throughput("`Trainer`, one at a time", sizes.runs_in_turn, time.perf_counter() - started)
    return [peer, *ours]
