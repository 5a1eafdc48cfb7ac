"""Several runs on one GPU. No test here needs a real one."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import joblib
import psutil
import pytest
import torch

import tiny
from harness import Example, HarnessError, Injector, ModelInfo
from harness._plan.device import Device
from harness._plan.presets import PRESETS
from harness._progress import Progress
from harness._run import execute as local
from harness._run.interruptions import CrowdedError, Sharing
from harness._run.placement import Placement, Slots, share_machine
from harness._run.trainer import Trainer
from launching import HAZARDS
from training import encode


def comparison(device, layers, workers):
    """Runs of `none` on texts like RTE's, with a model as wide as bert-base."""
    info = ModelInfo(model_type="bert", layers=layers, hidden_size=768)
    request = SimpleNamespace(workers=workers, token_budget=None, weights="auto")
    plan = SimpleNamespace(request=request, device=Device(device, "fp32"))
    data = SimpleNamespace(
        model=SimpleNamespace(info=info, config={"vocab_size": 30_000}),
        splits=[SimpleNamespace(items=[Example("word " * 60)])],
    )
    outline = SimpleNamespace(parameters=110e6, in_projections=85e6, saved_as="fp32", decoder=False)
    method = SimpleNamespace(retrieving=None)
    cell = SimpleNamespace(method=method, outline=outline, freezes_model=False, fine_tunes=True)
    run = SimpleNamespace(plan=plan, cell=cell, schedule=PRESETS["standard"].schedule, **vars(data))
    return SimpleNamespace(plan=plan, first_runs=[run])


@pytest.mark.parametrize(
    ("device", "layers", "gigabytes", "asked", "expected"),
    [
        ("cpu", 1, 0, None, (8, 1, "")),
        ("cpu", 12, 0, None, (0, 8, "")),
        ("cpu", 12, 0, 3, (3, 2, "")),
        ("cpu", 1, 0, 99, (8, 1, "")),
        ("cpu", 1, 0, 0, (0, 8, "")),
        ("cuda", 12, 8, None, (2, 4, "4 GPU-ab")),
        ("cuda", 12, 16, None, (4, 2, "4 GPU-ab " * 2)),
        ("cuda", 12, 80, None, (8, 1, "4 GPU-ab " * 4)),
        ("cuda", 12, 80, 1, (1, 8, "4")),
        ("cuda", 12, 8, 3, (3, 2, "4 GPU-ab 4")),
    ],
)
def test_workers_fit_the_cores_and_the_gpus(
    monkeypatch, device, layers, gigabytes, asked, expected
):
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    card = SimpleNamespace(total_memory=gigabytes << 30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 << 30))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,GPU-ab")
    slots = share_machine(comparison(device, layers, asked))
    assert (slots.workers, slots.threads, slots.gpus) == (*expected[:2], expected[2].split())


@dataclass(frozen=True)
class Work:
    kind: str
    sharing: Sharing | None = None


def placement(devices):
    return Placement(devices, lambda job: {"small": 8, "large": 2}[job.kind])


def test_runs_spread_over_the_gpus_until_their_memory_is_taken():
    started = placement("abababab").start([Work("large")] * 3 + [Work("small")] * 5)
    assert {worker: (job.kind, job.sharing.runs) for worker, job in started.items()} == {
        0: ("large", 2),
        1: ("large", 3),
        2: ("large", 2),
        3: ("small", 3),
        5: ("small", 3),
    }


def test_a_run_that_starts_alone_stays_alone_as_its_record_says():
    gpu = placement("aaaa")
    assert gpu.start([Work("small")])[0].sharing.record == {}
    assert gpu.start([Work("small")]) == {}


def test_a_run_that_finds_no_memory_has_fewer_neighbours_until_it_has_none():
    gpu, neighbours = placement("a" * 8), []
    for _ in range(4):
        started = gpu.start([Work("small")] * 9)
        neighbours.append(len(started) - 1)
        gpu.make_room(started[0])
        for worker in started:
            gpu.finish(worker)
    assert neighbours == [7, 3, 1, 0]
    assert started[0].sharing == Sharing(runs=1, room=1)


@pytest.mark.parametrize(("room", "error"), [(2, CrowdedError), (1, HarnessError)])
def test_neighbours_never_change_a_runs_token_budget(models, monkeypatch, room, error):
    model = tiny.task_model(models["bert"], Injector())

    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(model, "loss", fail)
    trainer = Trainer(Device("cpu", "fp32"), Progress(), 1024, Sharing(room, room))
    with pytest.raises(error):
        trainer.backward(model, encode(model.backbone.tokenizer))
    assert trainer.token_budget == (1024 if room > 1 else 256)


def test_a_run_that_finds_no_memory_is_tried_again_and_not_failed(compare, plugins, monkeypatch):
    plugins.clear()
    monkeypatch.setattr(local, "share_machine", lambda _: Slots(2, 1, ["0", "0"]))
    Path("crowded").touch()
    outcome = compare("--injectors crowded --task toy-score --plugin", HAZARDS)
    assert outcome.status == 0, outcome.err
    assert "will be tried again with fewer runs on its GPU" in outcome.err
    cells = tiny.cells()
    assert cells["crowded"]["predictions"] == cells["none"]["predictions"]
    assert [cell["cost"].get("runs_on_gpu") for cell in cells.values()] == [[2], None]
    none, crowded = (
        next(line for line in outcome.out.splitlines() if line.startswith(row)) for row in cells
    )
    assert (none.count("(2 to a GPU)"), crowded.count("to a GPU")) == (2, 0)
    assert "from runs that shared their GPU" in outcome.out
