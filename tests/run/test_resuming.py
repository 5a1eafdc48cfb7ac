import shutil
import signal
from pathlib import Path

import pytest

import tiny
from harness._run.trainer import Trainer
from launching import finish, launch, predictions


@pytest.fixture
def passes(monkeypatch):
    """Counts the steps, and interrupts the one numbered `stop`."""

    class Counter:
        done, stop = 0, None

    backward = Trainer.backward

    def counting(*arguments):
        Counter.done += 1
        if Counter.done == Counter.stop:
            raise KeyboardInterrupt
        return backward(*arguments)

    monkeypatch.setattr(Trainer, "backward", counting)
    return Counter


# The baseline and the other row have 9 steps each, and a stage comes before both.
@pytest.mark.parametrize(
    ("flags", "stop"),
    [
        ("--injectors ok", 14),
        ("--injectors ok --batches shared --select holdout", 17),
        ("--injectors ok:encoder=frozen --precision fp16", 12),
        ("--injectors expbert:interpreter=frozen:mlp=8", 14),
        ("--injectors stagewise:corpora=toy:batch_size=8", 9),
    ],
)
def test_an_interrupted_training_goes_on_to_the_same_predictions(compare, passes, flags, stop):
    line = f"{flags} --task toy-score --epochs 3 --checkpoint-seconds 0"
    compare(f"{line} --out whole")
    steps, passes.done, passes.stop = passes.done, 0, stop
    shutil.rmtree("cache", ignore_errors=True)
    assert compare(line).status == 130
    assert "Resuming after step" in compare(line).err
    assert passes.done == steps + 1
    assert predictions() == predictions("whole")
    assert [c["losses"] for c in tiny.cells().values()] == [
        c["losses"] for c in tiny.cells("whole").values()
    ]
    assert not list(Path().glob("**/*.checkpoint"))


def test_a_truncated_checkpoint_is_noticed_and_the_run_starts_again(compare, passes):
    line = "--injectors none --task toy-score --checkpoint-seconds 0"
    passes.stop = 3
    compare(line)
    [file] = Path("results").glob("**/*.checkpoint")
    file.write_bytes(file.read_bytes()[:-100])
    assert "is damaged" in compare(line).err
    compare(f"{line} --out whole")
    assert predictions() == predictions("whole")


@pytest.mark.parametrize(
    ("name", "flags", "status", "step"),
    [("SIGKILL", "--checkpoint-seconds 0", -9, 4), ("SIGTERM", "", 143, 5)],
)
def test_a_run_that_a_signal_ends_in_mid_epoch_resumes(compare, models, name, flags, status, step):
    line = "--injectors ok --seeds 1 --epochs 3"
    Path("signal").write_text(f"{name} 13")
    assert finish(launch(models, f"{line} {flags}"))[0] == status
    assert f"Resuming after step {step}," in compare(f"{line} --task toy-score").err
    compare(f"{line} --task toy-score --out whole")
    assert predictions() == predictions("whole")


@pytest.mark.parametrize("where", ["harness._run.stages._save", "harness._run.runner.score"])
def test_a_signal_after_the_last_step_costs_no_training(compare, passes, monkeypatch, where):
    line = "--injectors continue:batch_size=8 --task toy-score --workers 0"
    compare(f"{line} --out whole")
    steps, passes.done = passes.done, 0
    shutil.rmtree("cache")
    with monkeypatch.context() as patch:
        patch.setattr(where, lambda *_: signal.raise_signal(signal.SIGTERM))
        assert compare(line).status == 143
    assert compare(line).status == 0
    assert (passes.done, predictions()) == (steps, predictions("whole"))
    assert all(min(cell["cost"]["peak_memory_bytes"]) > 1e8 for cell in tiny.cells().values())
    assert not list(Path().glob("**/*.checkpoint"))
