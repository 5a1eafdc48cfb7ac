import os
import signal
from pathlib import Path

import joblib
import psutil
import pytest

import tiny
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
    assert err.count("continue: pretraining, seed 0: done") == 1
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
    ("flags", "message"),
    [
        ("--partition gpu", "--partition is for --executor slurm"),
        ("--executor slurm --gpus 2 --devices 3", "contradicts --devices 3"),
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
