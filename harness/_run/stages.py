"""The weights that fine-tuning starts from: pretrained, then changed by each stage, and cached."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import fmean
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.nn.encoder import Encoder
from .._contracts.stages import Edit, ModelStage, trains_encoder
from .._data.prepared import remembered
from .._model.batching import budgeted
from .._model.pretrained import Pretrained
from .._model.reuse import Ledger
from .._plan.run import Run
from .._progress import Progress
from .._storage import DamagedError, locked, save_tensors, verify_tensors
from .checkpoint import Checkpoint, WeightChanges, apart, set_weights, weights_of
from .forgetting import general_losses
from .jobs import stage_path
from .memory import peak_memory
from .stage_data import StageData
from .stage_training import ROUNDS, train_stage
from .task_model import wrap, wrap_again
from .trainer import Trainer

Report = dict[str, Any]
"""What a stage did and what it cost, as a stored run holds it."""


def apply_stages(
    pretrained: Pretrained, run: Run, trainer: Trainer
) -> tuple[Encoder | None, list[Report]]:
    """Bring the model to where the run's stages leave it, and return their reports.

    If a stage trains the injector's encoder, that is returned too.
    """
    reports, encoder, after = [], None, None
    for data, encoder in each_stage(pretrained, run, trainer):
        stage, fingerprint = run.stages[data.place], run.stage_fingerprints[data.place]
        measure = partial(_general_losses, pretrained, stage, run, trainer)
        # What is measured first is the same for every row and seed.
        before = measure(None, run.weight_fingerprints[0]) if after is None else after
        with locked(stage_path(fingerprint)):
            cached = _restore(_whole_model(pretrained, encoder), fingerprint, trainer.progress)
            report = cached or _apply(pretrained, encoder, data, fingerprint)
        after = measure(encoder, fingerprint)
        means = {"before": fmean(before), "after": fmean(after)} if before and after else None
        rises = [round(b - a, 5) for a, b in zip(before, after, strict=True)] if means else []
        reports.append(report | {"general_loss": means, "general_rises": rises})
    if encoder and run.stage_owners[-1] is not (runs_it := run.cell.method.members[-1]):
        torch.manual_seed(derive_seed(run.seed, "encoder"))
        encoder = wrap_again(encoder, runs_it.plugin, run.context)
    return encoder, reports


def _general_losses(
    pretrained: Pretrained,
    stage: ModelStage,
    run: Run,
    trainer: Trainer,
    encoder: Encoder | None,
    weights: object,
) -> list[float]:
    """They are cached under `weights`, apart from the stage, which the text has no effect on."""

    def measure() -> list[float]:
        if encoder is None or isinstance(stage, Edit):
            return general_losses(pretrained, None, run.general.texts, trainer)
        pretrained.enter_stage(encoder, None)  # As fine-tuning will find it.
        losses = general_losses(pretrained, encoder, run.general.texts, trainer)
        pretrained.enter_stage(encoder, stage)
        return losses

    name = ["general loss", weights, run.general.digest, run.identity["device"]]
    return remembered(name, None, measure) if run.general.texts else []


def each_stage(
    pretrained: Pretrained, run: Run, trainer: Trainer
) -> Iterator[tuple[StageData, Encoder | None]]:
    """Each stage with the encoder, ready for it, if it trains that."""
    encoder = None
    for place, stage in enumerate(run.stages):
        data = StageData(run, place, trainer, Ledger(trainer.progress))
        if trains_encoder(stage) and not isinstance(stage := data.stage, Edit):
            if encoder is None:
                # Folds share the stage, and so the weights that the injector adds.
                torch.manual_seed(derive_seed(run.repeat, "encoder"))
                encoder = wrap(run.stage_owners[place].plugin, pretrained.backbone, run.context)
            pretrained.enter_stage(encoder, stage)
        yield data, encoder


def _apply(
    pretrained: Pretrained, encoder: Encoder | None, data: StageData, fingerprint: str
) -> Report:
    """Do the stage, and cache what it changed."""
    run, trainer, stage = data.run, data.trainer, data.run.stages[data.place]
    model = _whole_model(pretrained, encoder)
    added = {name for name, p in model.named_parameters() if p not in pretrained.original}
    changes, checkpoints = WeightChanges(model, added if encoder else ()), []
    title = f"{run.cell.method.label}: pretraining, seed {run.repeat}"
    if isinstance(stage, Edit):
        report = _edit(pretrained, data)
    else:
        interval, path = run.plan.request.checkpoint_seconds, stage_path(fingerprint)
        files = (path.with_suffix(f".{number}.checkpoint") for number in range(ROUNDS))
        checkpoints = [Checkpoint(file, interval, trainer.progress) for file in files]
        prepared, epochs = data.prepare(pretrained, encoder), None
        if run.uncontrolled and stage.until:
            with safe_open(
                stage_path(run.uncontrolled.stage_fingerprints[data.place]), "pt"
            ) as file:
                epochs = json.loads(file.metadata()["report"])["epochs"]
        report = train_stage(prepared, trainer, title, checkpoints, epochs)
    changed = changes.weights()
    if isinstance(stage, Edit) and not all(t.isfinite().all() for t in changed.values()):
        raise HarnessError(f"The stage {stage.title!r} left weights that are not finite.")
    report |= {"fingerprint": fingerprint, "changed_tensors": len(changed)}
    _save(fingerprint, changed, report)
    for checkpoint in checkpoints:
        checkpoint.discard()
    return report


def _edit(pretrained: Pretrained, data: StageData) -> Report:
    """It runs on the device, with dropout and autocast off, and may compute gradients."""

    def shapes() -> dict[str, torch.Size]:
        return {name: weight.shape for name, weight in weights_of(pretrained).items()}

    stage, seed, trainer = data.stage, data.run.repeat, data.trainer
    assert isinstance(stage, Edit)
    pretrained.to(trainer.device.kind).eval()
    torch.manual_seed(derive_seed(seed, "edit"))
    before, started = shapes(), data.ledger.clock()
    with (
        peak_memory(trainer.device.kind) as peak,
        budgeted(trainer.budget(pretrained.backbone)),
        data.editing(pretrained).active(),
    ):
        note = stage.apply(pretrained.backbone, stage.knowledge, seed)
        memory = peak()
    if shapes() != before:
        raise HarnessError(
            f"The stage {stage.title!r} added, removed or resized a weight. An Edit may change "
            "only their values. Add parameters in wrap(), and train them in a Pretraining stage."
        )
    pretrained.zero_grad()
    return {
        "texts": len(stage.knowledge),
        "epochs": 0,
        "capped": False,
        "seconds": data.ledger.clock() - started,
        "note": note if isinstance(note, str) else "",
        "peak_memory_bytes": memory,
    } | trainer.sharing.record


def _whole_model(pretrained: Pretrained, encoder: Encoder | None) -> nn.Module:
    return nn.ModuleDict({"pretrained": pretrained, "encoder": encoder}) if encoder else pretrained


def _save(fingerprint: str, weights: Mapping[str, Tensor], report: Report) -> None:
    save_tensors(
        stage_path(fingerprint),
        lambda file, metadata: save_file(apart(weights), file, metadata),
        {"report": json.dumps(report)},
    )


def _restore(model: nn.Module, fingerprint: str, progress: Progress) -> Report | None:
    """Give the model the stage's cached weights, if there are any, and return its report."""
    if not (path := stage_path(fingerprint)).is_file():
        return None
    try:
        if not verify_tensors(path):
            raise DamagedError("it has no checksum")
        with safe_open(path, framework="pt") as file:
            names, report = file.keys(), dict(json.loads(file.metadata()["report"]))
            weights = {name: file.get_tensor(name) for name in names}
        if report["fingerprint"] != fingerprint or weights.keys() - weights_of(model).keys():
            raise DamagedError("it holds another stage")
    except (DamagedError, SafetensorError, ValueError, TypeError, KeyError) as error:
        progress.say(f"{path} is damaged ({error}), and will be made again.")
        return None
    set_weights(model, weights)
    return report
