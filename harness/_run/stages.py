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
from .._training.corpus import STAGE_SEED
from .._training.masked_lm import prepare_masked_lm
from .._training.own_objective import prepare_own_objective
from .._training.stage import PreparedStage, train_stage
from .._training.trainer import Trainer


def apply_stages(
    pretrained: Pretrained, run: Run, trainer: Trainer
) -> tuple[Encoder | None, list[dict[str, Any]]]:
    """Bring the model to where the run's stages leave it, and return their reports.

    If a stage trains the injector's encoder, that is returned too.
    """
    reports, encoder = [], None
    for stage, fingerprint, encoder in each_stage(pretrained, run):
        stored = _stored_weights(pretrained, encoder)
        with locked(path := stage_path(fingerprint)):
            report = _restore(stored(), fingerprint, trainer)
            if report is None:
                interval = run.plan.request.checkpoint_seconds
                checkpoint = Checkpoint(path.with_suffix(".checkpoint"), interval, trainer.progress)
                title = f"{run.cell.method.label}: pretraining"
                prepared = prepare_stage(pretrained, encoder, stage)
                report = train_stage(prepared, trainer, title, checkpoint)
                report |= {"fingerprint": fingerprint, "seconds": checkpoint.seconds}
                save_stage(fingerprint, stored(), report)
                checkpoint.discard()
        reports.append(report)
    return encoder, reports


def each_stage(
    pretrained: Pretrained, run: Run
) -> Iterator[tuple[MaskedLM | Pretraining, str, Encoder | None]]:
    """Each stage with its fingerprint, and with the encoder, ready for it, if it trains that."""
    encoder = None
    for stage, fingerprint in zip(run.data.stages, run.data.weight_fingerprints[1:], strict=True):
        if trains_encoder(stage):
            if encoder is None:
                # All seeds share the stage, and so the weights that the injector adds.
                torch.manual_seed(derive_seed(STAGE_SEED, "encoder"))
                encoder = run.cell.method.injector.plugin.wrap(
                    pretrained.backbone, run.data.context
                )
            pretrained.enter_stage(encoder, stage)
        yield stage, fingerprint, encoder


def prepare_stage(
    pretrained: Pretrained, encoder: Encoder | None, stage: MaskedLM | Pretraining
) -> PreparedStage[Any]:
    if isinstance(stage, MaskedLM):
        return prepare_masked_lm(pretrained, stage, encoder)
    assert encoder is not None
    return prepare_own_objective(encoder, stage)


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


def _restore(
    weights: dict[str, Tensor], fingerprint: str, trainer: Trainer
) -> dict[str, Any] | None:
    if not (path := stage_path(fingerprint)).is_file():
        return None
    try:
        trained, report = load_stage(fingerprint, weights)
    except DamagedError as error:
        trainer.progress.say(f"{path} is damaged ({error}), and will be made again.")
        return None
    for name, weight in weights.items():
        weight.copy_(trained[name])
    return report
