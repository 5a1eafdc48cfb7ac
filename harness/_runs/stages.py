"""The weights that a task starts from: pretrained, then trained by each stage, and cached."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from .._disk import making, replacing
from .._model.pretrained import Pretrained
from .._training.masked_lm import train_masked_lm
from .._training.resume import Resume
from .._training.trainer import Trainer
from .job import Job, stage_path


def apply_stages(pretrained: Pretrained, job: Job, trainer: Trainer) -> list[dict[str, Any]]:
    """Bring `pretrained` to where the job's stages leave it, and return their reports."""
    reports = []
    for stage, fingerprint in zip(job.pretraining, job.weights[1:], strict=True):
        path = stage_path(fingerprint)
        with making(path):
            report = _restore(pretrained, path, trainer)
            if report is None:
                interval = job.plan.request.checkpoint_seconds
                resume = Resume(path.with_suffix(".checkpoint"), interval, trainer.progress)
                title = f"{job.cell.method.label}: pretraining"
                report = train_masked_lm(pretrained, stage, trainer, title, resume)
                report |= {"fingerprint": fingerprint, "seconds": resume.seconds}
                weights = {name: value.data for name, value in pretrained.named_parameters()}
                with replacing(path) as draft:
                    save_file(weights, draft, {"report": json.dumps(report)})
                resume.discard()
        reports.append(report)
    return reports


def _restore(pretrained: Pretrained, path: Path, trainer: Trainer) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    try:
        with safe_open(path, framework="pt") as file:
            weights = {name: file.get_tensor(name) for name, _ in pretrained.named_parameters()}
            report = dict(json.loads(file.metadata()["report"]))
    except SafetensorError:
        trainer.progress.say(f"{path} is damaged, and will be made again.")
        return None
    for name, parameter in pretrained.named_parameters():
        parameter.data.copy_(weights[name])
    return report
