"""Cached sentence vectors: a folder per encoder, with a file for each batch of new texts."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .._contracts.hashing import digest
from .._progress import Progress
from .files import cache_dir
from .tensors import DamagedError, save_tensors, verify_tensors

if TYPE_CHECKING:
    from torch import Tensor


def vectors_folder(encoder: str) -> Path:
    return cache_dir() / "vectors" / encoder


def write_vectors(folder: Path, texts: Sequence[str], vectors: Tensor) -> str:
    """Returns the new file's name."""
    import torch
    from safetensors.torch import save_file

    encoded = torch.frombuffer(bytearray(json.dumps(texts).encode()), dtype=torch.uint8)
    path, tensors = folder / f"{digest(texts)}.safetensors", {"texts": encoded, "vectors": vectors}
    save_tensors(path, lambda file, metadata: save_file(tensors, file, metadata))
    return path.name


def read_vectors(folder: Path, seen: set[str], progress: Progress) -> dict[str, Tensor]:
    """The vectors in the files that are not in `seen`, to which their names are then added."""
    from safetensors.torch import load_file

    found: dict[str, Tensor] = {}
    for path in sorted(folder.glob("*.safetensors")):
        if path.name in seen:
            continue
        try:
            if not verify_tensors(path):
                raise DamagedError("it has no checksum")
        except DamagedError as error:
            progress.say(f"{path} is damaged ({error}), and will be made again.")
            path.unlink()
            continue
        stored = load_file(path)
        texts = json.loads(stored["texts"].numpy().tobytes())
        found.update(zip(texts, stored["vectors"], strict=True))
        seen.add(path.name)
    return found
