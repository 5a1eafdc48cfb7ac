"""Does a job from start to finish: load the model, apply the stages, fine-tune, score and store."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress

from .._contracts.errors import summarise
from .._contracts.hashing import digest
from .._contracts.knowledge import Entry, Retriever
from .._contracts.nn.encoder import Encoder
from .._data.load import Loaded
from .._model.drift import WeightDrift
from .._model.pretrained import Pretrained, load_pretrained, load_tokenizer
from .._plan.inputs import Once
from .._plan.plan import Plan
from .._plan.run import Run
from .._plugins.options import Configured
from .._results.store import ResultStore
from .._storage import write_text
from .checkpoint import Checkpoint, checksum
from .fine_tuning import FineTuning
from .interruptions import Sharing
from .jobs import Failures, Job, failure_reason, is_done, stage_path
from .kept_models import keep_model
from .memory import prepare_process
from .retrieval import Retrieval
from .scoring import score
from .stages import apply_stages
from .trackers import Trackers
from .trainer import Trainer


class Runner:
    """Does jobs in this process. It holds what they share, such as tokenizers and indexes."""

    def __init__(self, plan: Plan) -> None:
        prepare_process(plan.device, quantises=plan.request.weights == "4bit")
        self.plan, self.progress = plan, plan.inputs.progress
        self.store = ResultStore(plan.request.out, self.progress)
        self._trackers = Trackers(plan.inputs.registry, self.progress)
        self._sharing, self._once = Sharing(), Once()

    def execute(self, job: Job, runs: Sequence[Run]) -> Failures:
        """A failure is returned, and never raised."""
        self._sharing = job.sharing
        try:
            if job.is_pretraining:
                self._cache_stages(runs[0])
                return {}
            with self.store.lock(job.key):
                # Another command may have done some of them while this one waited.
                runs = [run for run in runs if not is_done(run, self.store)]
                return self._train_and_store(runs, job.title) if runs else {}
        except Exception as error:
            if not job.is_pretraining:
                return self._fail(runs, job.title, error)
            self._log(job.key, job.title, error)
            return job.failing(failure_reason(error))

    def _train_and_store(self, runs: Sequence[Run], title: str) -> Failures:
        """The runs have one `training_key`, so one model is scored on the examples of each."""

        def on_loss(step: int, loss: float) -> None:
            self._trackers.emit(runs, kind="step", step=step, values={"loss": loss})

        self._trackers.emit(runs, kind="started")
        tuned = self.train(runs[0], title, on_loss)
        failures: Failures = {}
        for run in runs:
            try:
                self.store.save(result := score(run, tuned, self.trainer()))
                if self.plan.request.keep_models:
                    self.progress.say(f"Kept {keep_model(run, tuned.model, tuned.unchanged)}")
                self._trackers.emit_finished(run, result)
            except Exception as error:
                failures |= self._fail([run], title, error)
        if not failures:  # Or a disk too full for the result would cost the whole training.
            self._checkpoint(runs[0]).discard()
        return failures

    def train(self, run: Run, title: str, on_loss: Callable[[int, float], None]) -> FineTuning:
        self._cache_stages(run)
        trainer, pretrained = self.trainer(), self.load(run)
        drift = WeightDrift(pretrained.backbone)
        keeps = self.plan.request.keep_models
        at_first = {
            weight: checksum(weight.detach()) for weight in pretrained.parameters() if keeps
        }
        with run.cell.method.verifying_source():
            encoder, reports = apply_stages(pretrained, run, trainer)
            tuned = self.prepare(run, pretrained, encoder)
        with run.cell.method.verifying_source():
            tuned.fit(trainer, self._checkpoint(run), title, on_loss)
        tuned.stages = reports
        in_use = set(tuned.model.parameters())
        tuned.unchanged = {
            w for w in at_first.keys() & in_use if at_first[w] == checksum(w.detach())
        }
        try:
            tuned.drift = drift.measure(tuned.model)
        except Exception as error:  # A diagnostic must never cost the result.
            self.progress.say(f"warning: the weights' drift is not recorded. {summarise(error)}")
        return tuned

    def prepare(
        self, run: Run, pretrained: Pretrained, encoder: Encoder | None = None
    ) -> FineTuning:
        return FineTuning(run, pretrained, encoder, self._retrieval)

    def trainer(self) -> Trainer:
        device, request = self.plan.device, self.plan.request
        return Trainer(device, self.progress, request.token_budget, self._sharing, request.plugin)

    def load(self, run: Run) -> Pretrained:
        files, device = run.model, self.plan.device
        tokenizer = self._once(("tokenizer", files), lambda: load_tokenizer(files))
        return load_pretrained(files, tokenizer, run.held_as, device.kind, device.precision)

    def _cache_stages(self, run: Run) -> None:
        """A stage that fails is not tried again for every task."""

        def apply() -> None:
            with run.cell.method.verifying_source():
                apply_stages(self.load(run), run, self.trainer())

        if run.uncontrolled:
            self._cache_stages(run.uncontrolled)
        if run.stages and not stage_path(run.stage_fingerprints[-1]).is_file():
            self._once(run.stage_fingerprints[-1], apply)

    def _checkpoint(self, run: Run) -> Checkpoint:
        file = self.store.folder / f"{run.training_key}.checkpoint"
        return Checkpoint(file, self.plan.request.checkpoint_seconds, self.progress)

    def _retrieval(self, retriever: Configured[Retriever], knowledge: Loaded[Entry]) -> Retrieval:
        return self._once(
            (digest(retriever.identity), knowledge.digest),
            lambda: Retrieval(retriever, knowledge, self.progress, self.plan.device.kind),
        )

    def _fail(self, runs: Sequence[Run], title: str, error: Exception) -> Failures:
        self._log(runs[0].fingerprint, title, error)
        self._trackers.emit(runs, kind="failed", reason=failure_reason(error))
        return {run.fingerprint: failure_reason(error) for run in runs}

    def _log(self, fingerprint: str, title: str, error: Exception) -> None:
        self._sharing.raise_if_crowded(error)
        log = self.store.folder / f"{fingerprint}.log"
        self.progress.say(f"{title} failed. {summarise(error)} (traceback: {log})")
        with suppress(OSError):  # A full disk may be why it failed.
            write_text(log, "".join(traceback.format_exception(error)))
