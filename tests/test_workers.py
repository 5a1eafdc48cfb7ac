import os
import signal
from pathlib import Path
from types import SimpleNamespace

import joblib
import psutil
import pytest
import torch

import tiny
from harness import ModelInfo
from harness._executors.slots import share_machine
from launching import finish, launch, predictions, started, wait_until

needs_two_cores = pytest.mark.skipif(
    joblib.cpu_count(only_physical_cores=True) < 2, reason="there is one core"
)


@needs_two_cores
def test_workers_give_the_same_predictions_and_a_crash_fails_its_run_alone(compare, models):
    line = "--injectors crashing,raising,ok,continue --seeds 1 --workers 2"
    status, err = finish(launch(models, line))
    cells = tiny.cells()
    assert status == 1
    assert "worker was killed" in cells["crashing"]["reason"]
    assert cells["raising"]["reason"] == "ValueError: no good (seed 0)"
    assert err.count("continue: pretraining: done") == 1
    assert len({process for _, _, process, _, _ in started()}) > 1

    compare("--injectors ok,continue --task toy-score --out alone")
    assert predictions("alone").items() <= predictions().items()


def test_workers_end_with_a_command_that_is_killed(models):
    Path("hold").touch()
    command = launch(models, "--injectors none --seeds 2 --workers 1")
    wait_until(lambda: len(started()) == 2)
    worker = psutil.Process(int(started()[1][2]))
    os.kill(command.pid, signal.SIGKILL)
    finish(command)  # It returns once the worker has let go of standard error too.
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert len(list(Path("results/runs").glob("*.json"))) == 1


@pytest.mark.parametrize(
    ("device", "size", "asked", "expected"),
    [
        ("cpu", 256, None, (8, 1, [])),
        ("cpu", 9216, None, (0, 8, [])),
        ("cpu", 9216, 3, (3, 2, [])),
        ("cpu", 256, 99, (8, 1, [])),
        ("cpu", 256, 0, (0, 8, [])),
        ("cuda", 9216, None, (3, 2, ["4", "GPU-ab", "7"])),
        ("cuda", 9216, 2, (2, 4, ["4", "GPU-ab", "7"])),
        ("cuda", 9216, 5, (3, 2, ["4", "GPU-ab", "7"])),
    ],
)
def test_the_machine_is_shared_and_never_oversubscribed(monkeypatch, device, size, asked, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 << 30))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,GPU-ab,7")
    plan = SimpleNamespace(
        request=SimpleNamespace(workers=asked), device=SimpleNamespace(kind=device)
    )
    model = SimpleNamespace(info=ModelInfo(model_type="bert", layers=2, hidden_size=size // 2))
    runs = [SimpleNamespace(data=SimpleNamespace(model=model))]
    slots = share_machine(SimpleNamespace(plan=plan, first_runs=runs))
    assert (slots.workers, slots.threads, slots.gpus) == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--partition gpu", "--partition is for --executor slurm"),
        ("--executor slurm --gpus 2", "A run uses one GPU"),
        ("--executor slurm --gpus 1 --device cpu", "contradicts --device cpu"),
        ("--executor slurm", "finds no sbatch"),
        ("--executor slurn", "Did you mean 'slurm'?"),
        ("--workers -1", "must be 0 or more"),
    ],
)
def test_a_mistake_is_named(compare, monkeypatch, flags, message):
    monkeypatch.setenv("PATH", "")
    outcome = compare(f"--injectors none {flags}")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
