"""Does runs from start to finish: train, predict, store. A failure is returned, never raised."""

import traceback
from collections.abc import Sequence
from contextlib import suppress

from .._contracts.errors import summarise
from .._plan.run import Run
from .._store.files import write_text
from .keeping import keep_model
from .prediction import predict
from .runner import Runner, Trained
from .status import Failures, failure_reason, is_done


def execute_runs(runner: Runner, runs: Sequence[Run], title: str) -> Failures:
    """`runs` have one `training_key`, so one model predicts the evaluation set of each."""
    try:
        with runner.store.lock(runs[0].training_key):
            # Another command may have done some of them while this one waited.
            runs = [run for run in runs if not is_done(run, runner.store)]
            return _train_and_store(runner, runs, title) if runs else {}
    except Exception as error:
        return _fail(runner, runs, title, error)


def execute_stages(runner: Runner, run: Run, title: str) -> Failures:
    """Only the run's pretraining stages, which several runs may be waiting for."""
    try:
        runner.pretrain(run)
    except Exception as error:
        _log(runner, run.stage_fingerprints[-1], title, error)
        return {run.stage_fingerprints[-1]: failure_reason(error)}
    return {}


def _train_and_store(runner: Runner, runs: Sequence[Run], title: str) -> Failures:
    def on_loss(step: int, loss: float) -> None:
        runner.trackers.emit(runs, kind="step", step=step, values={"loss": loss})

    runner.trackers.emit(runs, kind="started")
    trained = runner.train(runs[0], title, on_loss)
    failures: Failures = {}
    for run in runs:
        try:
            _store(runner, run, trained)
        except Exception as error:
            failures |= _fail(runner, [run], title, error)
    if not failures:  # Or a disk too full for the result would cost the whole training.
        trained.checkpoint.discard()
    return failures


def _store(runner: Runner, run: Run, trained: Trained) -> None:
    runner.store.save(result := predict(run, trained, runner.trainer()))
    if run.plan.request.keep_models:
        runner.progress.say(f"Kept {keep_model(run, trained.prepared.model)}")
    runner.trackers.emit_finished(run, result)


def _fail(runner: Runner, runs: Sequence[Run], title: str, error: Exception) -> Failures:
    _log(runner, runs[0].fingerprint, title, error)
    runner.trackers.emit(runs, kind="failed", reason=failure_reason(error))
    return {run.fingerprint: failure_reason(error) for run in runs}


def _log(runner: Runner, fingerprint: str, title: str, error: Exception) -> None:
    runner.sharing.give_way(error)
    log = runner.store.folder / f"{fingerprint}.log"
    runner.progress.say(f"{title} failed. {summarise(error)} (traceback: {log})")
    with suppress(OSError):  # A full disk may be why it failed.
        write_text(log, "".join(traceback.format_exception(error)))
