"""The weights that fine-tuning starts from: pretrained, then trained by each stage, and cached."""

from typing import Any

from .._model.pretrained import Pretrained
from .._plan.run import Run
from .._store.files import locked
from .._store.stages import load_stage, save_stage, stage_path
from .._store.tensors import DamagedError
from .._training.checkpoint import Checkpoint
from .._training.masked_lm import train_masked_lm
from .._training.trainer import Trainer


def apply_stages(pretrained: Pretrained, run: Run, trainer: Trainer) -> list[dict[str, Any]]:
    """Bring `pretrained` to where the run's stages leave it, and return their reports."""
    reports = []
    for stage, fingerprint in zip(run.data.stages, run.data.weight_fingerprints[1:], strict=True):
        with locked(path := stage_path(fingerprint)):
            report = _restore(pretrained, fingerprint, trainer)
            if report is None:
                interval = run.plan.request.checkpoint_seconds
                checkpoint = Checkpoint(path.with_suffix(".checkpoint"), interval, trainer.progress)
                title = f"{run.cell.method.label}: pretraining"
                report = train_masked_lm(pretrained, stage, trainer, title, checkpoint)
                report |= {"fingerprint": fingerprint, "seconds": checkpoint.seconds}
                weights = {name: weight.data for name, weight in pretrained.named_parameters()}
                save_stage(fingerprint, weights, report)
                checkpoint.discard()
        reports.append(report)
    return reports


def _restore(pretrained: Pretrained, fingerprint: str, trainer: Trainer) -> dict[str, Any] | None:
    if not (path := stage_path(fingerprint)).is_file():
        return None
    parameters = dict(pretrained.named_parameters())
    try:
        weights, report = load_stage(fingerprint, parameters)
    except DamagedError as error:
        trainer.progress.say(f"{path} is damaged ({error}), and will be made again.")
        return None
    for name, parameter in parameters.items():
        parameter.data.copy_(weights[name])
    return report
