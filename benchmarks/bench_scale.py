"""How time and memory grow with the data, the knowledge and one example's matches."""

import gzip
import shutil

import pytest

from harness import Model, read_lines
from harness._plan.device import Device
from harness._progress import Progress
from harness._run.memory import prepare_process
from harness._run.trainer import Trainer

from commands import SMALL, run
from contenders import prepare
from isolation import Stepped
from workload import Case, Workload

COPIES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def enlarge(data, folder, rows, facts):
    """Each copy of a row or a fact has a word of its own, so that no cache merges them."""
    shutil.copytree(data / "rte", folder / "rte", copy_function=shutil.copyfile)
    header, *lines = (line for _, line in read_lines(data / "rte" / "train.tsv"))
    copies = [line.replace("\t", f"\t{word} ", 1) for word in COPIES[:rows] for line in lines]
    (folder / "rte" / "train.tsv").write_text("\n".join([header, *copies]))
    (folder / "atomic2020").mkdir()
    with gzip.open(folder / "atomic2020" / "all.tsv.gz", "wt", compresslevel=1) as file:
        for path in (data / "atomic2020").glob("*.tsv*"):
            for _, line in read_lines(path):
                file.writelines(f"{line} {word}\n" for word in COPIES[:facts])


@pytest.mark.parametrize(("rows", "facts"), [(1, 1), (10, 1), (1, 10)])
def bench_a_larger_job(benchmark, show, data, device, tmp_path, monkeypatch, rows, facts):
    benchmark.group = "scale"
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    enlarge(data, tmp_path, rows, facts)
    line = f"--injectors ok --task rte --preset quick --seeds 1 --epochs 1 --device {device.kind}"
    board, memory = run(benchmark, line, "--workers", 0, "--data-dir", tmp_path)
    row = {
        "Job": f"RTE × {rows}, ATOMIC2020 × {facts}",
        "Command, s": f"{benchmark.stats.stats.mean:.0f}",
        "Training ok, s": f"{board['cells'][1]['cost']['train_seconds'][0]:.1f}",
        "Peak GB": f"{memory / 1e9:.2f}",
    }
    show("A whole command, from an empty cache", row)


def one_example(tick, work, budget):
    device = Device(work.device, "fp32")
    prepare_process(device)
    model, items = prepare(work, work.batches[0])
    tick()
    Trainer(device, Progress(), budget).backward(model.to(device.kind).train(), items)
    tick()


@pytest.mark.parametrize(("matches", "budget"), [(1_000, 8_000), (10_000, 8_000), (10_000, 10**9)])
def bench_an_example_with_many_matches(benchmark, show, inputs, retrieval, device, matches, budget):
    benchmark.group = "matches"
    texts = [entry.text for entry in retrieval.entries[::20][:matches]]
    batches = [[Case(inputs.split("rte", "train").items[0], texts)]]
    work = Workload(method="ok", model=Model(SMALL).folder, device=device.kind, batches=batches)
    with Stepped(one_example, work, budget) as training:
        before = training.peak_memory
        benchmark.pedantic(training.step)
    row = {
        "Matches": f"{matches:,}",
        "Token budget": f"{budget:,}",
        "Seconds": f"{benchmark.stats.stats.mean:.1f}",
        "GB added": f"{(training.peak_memory - before) / 1e9:.2f}",
    }
    show("One example through ok, forward and backward", row)
