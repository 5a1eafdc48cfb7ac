"""On the cluster that cluster.sh starts: `tox -e slurm`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

import tiny
from launching import finish, launch, predictions, started, wait_until

pytestmark = pytest.mark.skipif("LOOPBACK_SLURM" not in os.environ, reason="run `tox -e slurm`")

SLURM = "--executor slurm --partition main --time 10 --memory 2G"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def test_both_nodes_give_a_local_runs_predictions_after_one_stage(models):
    line = "--injectors continue --seeds 2"
    status, err = finish(launch(models, f"{line} {SLURM}"))
    assert status == 0, err
    assert {node for *_, node in started()} == {"one", "two"}
    logs = "".join(log.read_text() for log in Path("results/slurm/logs").glob("*.out"))
    assert logs.count("pretraining: done") == 1
    assert finish(launch(models, line, "local"))[0] == 0
    assert predictions() == predictions("local")


def test_a_restart_doubles_no_job_and_a_cancelled_one_is_noticed_and_redone(models):
    line = f"--injectors none --seeds 2 {SLURM}"
    Path("hold").touch()
    first = launch(models, line)
    wait_until(lambda: len(started()) == 2)
    first.send_signal(signal.SIGKILL)
    finish(first)

    second = launch(models, line)
    assert any("in Slurm's queue already" in said for said in second.stderr)
    wait_until(lambda: len(run("squeue", "-h", "-r", "-o", "%i")) == 1)
    run("scancel", "--signal=KILL", *run("squeue", "-h", "-r", "-o", "%i"))
    assert finish(second)[0] == 1
    assert "ended with no result" in tiny.cells()["none"]["reason"]
    assert len(started()) == 2

    Path("hold").unlink()
    assert finish(launch(models, line))[0] == 0
    assert (tiny.cells()["none"]["status"], len(started())) == ("complete", 3)


def test_a_job_that_is_warned_of_its_end_checkpoints_and_is_queued_again(models):
    Path("signal").write_text("SIGUSR2 1")
    status, err = finish(launch(models, f"--injectors none --seeds 1 {SLURM}"))
    assert status == 0, err
    [log] = Path("results/slurm/logs").glob("*.out")
    assert "Resuming after step 2," in log.read_text()


def test_a_failed_stage_fails_its_runs_and_a_refusal_is_explained(models):
    status, _ = finish(
        launch(models, f"--injectors continue:learning_rate=1e30:epochs=3 --seeds 1 {SLURM}")
    )
    none, failed = tiny.cells().values()
    assert (status, none["status"]) == (1, "complete")
    assert failed["reason"].startswith("Its pretraining failed. The loss became")
    status, err = finish(launch(models, "--injectors ok --executor slurm --partition absent"))
    assert (status, "Slurm refused the jobs" in err) == (2, True)
