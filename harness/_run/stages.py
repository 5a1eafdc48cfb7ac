"""The weights that fine-tuning starts from: pretrained, then trained by each stage, and cached."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .._contracts.hashing import derive_seed
from .._contracts.nn.encoder import Encoder
from .._contracts.stages import MaskedLM, Pretraining, trains_encoder
from .._model.pretrained import Pretrained
from .._plan.run import Run
from .._store.files import locked
from .._store.stages import load_stage, save_stage, stage_path
from .._store.tensors import DamagedError
from .._training.checkpoint import Checkpoint
from .._training.corpus import as_control
from .._training.forgetting import general_loss
from .._training.masked_lm import prepare_masked_lm
from .._training.own_objective import prepare_own_objective
from .._training.stage import ROUNDS, PreparedStage, train_stage
from .._training.task_model import wrap
from .._training.trainer import Trainer


def apply_stages(
    pretrained: Pretrained, run: Run, trainer: Trainer
) -> tuple[Encoder | None, list[dict[str, Any]]]:
    """Bring the model to where the run's stages leave it, and return their reports.

    If a stage trains the injector's encoder, that is returned too.
    """
    reports, encoder = [], None
    for stage, fingerprint, encoder in each_stage(pretrained, run):
        with locked(stage_path(fingerprint)):
            reports.append(_apply(pretrained, encoder, stage, fingerprint, run, trainer))
    return encoder, reports


def _apply(
    pretrained: Pretrained,
    encoder: Encoder | None,
    stage: MaskedLM | Pretraining,
    fingerprint: str,
    run: Run,
    trainer: Trainer,
) -> dict[str, Any]:
    def measure() -> float | None:
        if encoder is None:
            return general_loss(pretrained, None, trainer)
        pretrained.enter_stage(encoder, None)  # As fine-tuning will find it.
        loss = general_loss(pretrained, encoder, trainer)
        pretrained.enter_stage(encoder, stage)
        return loss

    stored, path = _stored_weights(pretrained, encoder), stage_path(fingerprint)
    cached, report = _load(stored(), fingerprint, trainer)
    if cached:
        for name, weight in stored().items():
            weight.copy_(cached[name])
        return report
    before, interval = measure(), run.plan.request.checkpoint_seconds
    files = (path.with_suffix(f".{number}.checkpoint") for number in range(ROUNDS))
    checkpoints = [Checkpoint(file, interval, trainer.progress) for file in files]
    title = f"{run.cell.method.label}: pretraining, seed {run.repeat}"
    prepared = prepare_stage(pretrained, encoder, stage, run.repeat)
    report = train_stage(prepared, trainer, title, checkpoints) | {"fingerprint": fingerprint}
    report["general_loss"] = None if before is None else {"before": before, "after": measure()}
    save_stage(fingerprint, stored(), report)
    for checkpoint in checkpoints:
        checkpoint.discard()
    return report


def each_stage(
    pretrained: Pretrained, run: Run
) -> Iterator[tuple[MaskedLM | Pretraining, str, Encoder | None]]:
    """Each stage with its fingerprint, and with the encoder, ready for it, if it trains that."""
    encoder = None
    for asked, fingerprint in zip(run.data.stages, run.stage_fingerprints, strict=True):
        stage = as_control(asked, run.repeat) if run.cell.method.control == "random" else asked
        if trains_encoder(stage):
            if encoder is None:
                # Folds share the stage, and so the weights that the injector adds.
                torch.manual_seed(derive_seed(run.repeat, "encoder"))
                injector = run.cell.method.injector.plugin
                encoder = wrap(injector, pretrained.backbone, run.data.context)
            pretrained.enter_stage(encoder, stage)
        yield stage, fingerprint, encoder


def prepare_stage(
    pretrained: Pretrained, encoder: Encoder | None, stage: MaskedLM | Pretraining, seed: int
) -> PreparedStage[Any]:
    if isinstance(stage, MaskedLM):
        return prepare_masked_lm(pretrained, stage, seed, encoder)
    assert encoder is not None
    return prepare_own_objective(encoder, stage, seed)


def _stored_weights(
    pretrained: Pretrained, encoder: Encoder | None
) -> Callable[[], dict[str, Tensor]]:
    """A function, since training may move the weights to another device."""
    if encoder is None:
        return lambda: {name: weight.data for name, weight in pretrained.named_parameters()}
    both = nn.ModuleDict({"pretrained": pretrained, "encoder": encoder})

    def changing() -> dict[str, Tensor]:
        parameters = both.named_parameters()
        trained = [(n, p) for n, p in parameters if p.requires_grad or p not in pretrained.original]
        return {name: tensor.data for name, tensor in (*trained, *both.named_buffers())}

    return changing


def _load(
    before: dict[str, Tensor], fingerprint: str, trainer: Trainer
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The cached weights and report, which are both empty if there are none."""
    try:
        if (path := stage_path(fingerprint)).is_file():
            return load_stage(fingerprint, before)
    except DamagedError as error:
        trainer.progress.say(f"{path} is damaged ({error}), and will be made again.")
    return {}, {}
