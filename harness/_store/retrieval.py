"""Cached retrieval: a folder per retriever and source, with its index and each split's hits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from .._progress import Progress
from .files import cache_dir
from .tensors import DamagedError, save_tensors, verify_tensors

_ARRAYS = ("bounds", "entries", "scores", "spans", "places")
"""Only hits that were narrowed for a cap have the last."""


def retrieval_folder(name: str) -> Path:
    return cache_dir() / "retrieval" / name


def save_hits(path: Path, arrays: Sequence[NDArray[Any] | None]) -> None:
    named = {name: a for name, a in zip(_ARRAYS, arrays, strict=True) if a is not None}
    save_tensors(path, lambda file, metadata: save_file(named, file, metadata), _label(path))


def load_hits(path: Path, progress: Progress) -> list[NDArray[Any]] | None:
    """None if they must be retrieved again, as those without a checksum are."""
    if not path.is_file():
        return None
    try:
        has_checksum = verify_tensors(path)
        with safe_open(path, framework="numpy") as file:
            if has_checksum and not _label(path).items() <= file.metadata().items():
                raise DamagedError("it holds other hits")
            names = _ARRAYS[: len(file.keys())]
            return list(map(file.get_tensor, names)) if has_checksum else None
    except (SafetensorError, DamagedError):
        progress.say(f"{path} is damaged, and will be made again.")
        return None


def _label(path: Path) -> dict[str, str]:
    """Tells a file from a copy of it under another name."""
    return {"name": f"{path.parent.name}/{path.stem}"}
