"""The cached weights of a model after a pretraining stage, named by the stage's fingerprint."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .files import cache_dir
from .tensors import DamagedError, save_tensors, verify_tensors

if TYPE_CHECKING:
    from torch import Tensor


def stage_path(fingerprint: str) -> Path:
    return cache_dir() / "stages" / f"{fingerprint}.safetensors"


def save_stage(fingerprint: str, weights: dict[str, Tensor], report: Mapping[str, Any]) -> None:
    from safetensors.torch import save_file

    # Copies, since safetensors refuses tensors that share a storage or are not contiguous.
    weights = {name: weight.cpu().contiguous().clone() for name, weight in weights.items()}
    save_tensors(
        stage_path(fingerprint),
        lambda file, metadata: save_file(weights, file, metadata),
        {"report": json.dumps(report)},
    )


def load_stage(
    fingerprint: str, before: Mapping[str, Tensor]
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The weights and the report of a stage that started from the weights `before`."""
    from safetensors import SafetensorError, safe_open

    path = stage_path(fingerprint)
    if not verify_tensors(path):
        raise DamagedError("it has no checksum")
    try:
        with safe_open(path, framework="pt") as file:
            weights = {name: file.get_tensor(name) for name in before}
            report = dict(json.loads(file.metadata()["report"]))
    except (SafetensorError, ValueError, TypeError, KeyError) as error:
        raise DamagedError("it cannot be read") from error
    if report.get("fingerprint") != fingerprint:
        raise DamagedError("it holds another stage")
    return weights, report
