"""Modules that never train, and so encode each text only once."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from .._contracts.errors import HarnessError
from .._contracts.hashing import digest
from .._contracts.models import Model
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.rows import Row
from .._progress import ConsoleProgress, Progress
from .._storage import DamagedError, cache_dir, locked, save_tensors, verify_tensors
from .batching import budgeted
from .files import open_model_files


class Frozen(nn.Module):
    """Freezes a module that maps rows to `[rows, ...]`, and caches its outputs in host memory.

    The module's dropout stays off.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module.requires_grad_(False).eval()
        self._outputs: dict[Row, Tensor] = {}

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, rows: Sequence[Row]) -> Tensor:
        if new := [row for row in dict.fromkeys(rows) if row not in self._outputs]:
            # The cache grows with the data set, which a GPU's memory could not hold.
            self._outputs.update(zip(new, self.module(new).cpu(), strict=True))
        outputs = torch.stack([self._outputs[row] for row in rows])
        device = next(chain(self.parameters(), self.buffers()), outputs).device
        return outputs.to(device, non_blocking=True)

    def _export(self) -> dict[str, Tensor]:
        if not self._outputs:
            return {}
        rows = json.dumps([(row.ids, row.first_segment, row.reads) for row in self._outputs])
        text = torch.frombuffer(bytearray(rows.encode()), dtype=torch.uint8)
        return {"rows": text, "outputs": torch.stack(list(self._outputs.values()))}

    def _restore(self, stored: dict[str, Tensor]) -> None:
        if stored:
            rows = json.loads(stored["rows"].numpy().tobytes())
            keys = (Row(tuple(ids), first, tuple(reads)) for ids, first, reads in rows)
            self._outputs = dict(zip(keys, stored["outputs"], strict=True))


_ROWS_PER_PASS = 16
_TOKENS_PER_PASS = 2048
_POOLINGS = ("pooling_mode_mean_tokens", "pooling_mode_cls_token")


class SentenceVectors:
    """Embeds texts with a sentence encoder such as all-MiniLM-L6-v2, which never trains.

    A vector is the mean of the tokens' states, or the first token's if the model asks for that,
    scaled to length 1. A text that is longer than the model takes gets the mean of its parts.
    Name the `Model` in an option of the injector, so that it is fingerprinted.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._files = model, open_model_files(model)
        self.size = self._files.info.hidden_size
        self._first_token = _pools_first_token(model)
        self._known: dict[str, Tensor] = {}
        self._files_read: set[str] = set()

    def __call__(self, texts: Sequence[str], device: torch.device) -> Tensor:
        """`[texts, size]`."""
        self.preload(texts)
        vectors = [self._known[text] for text in texts]
        stacked = torch.stack(vectors) if vectors else torch.zeros(0, self.size)
        return stacked.to(device, non_blocking=True)

    def preload(self, texts: Iterable[str]) -> None:
        """Embed many texts ahead of their use, which is much faster than a few at a time."""
        if not (wanted := set(texts) - self._known.keys()):
            return
        folder = vectors_folder(digest([self._model.digest, self._first_token, "whole texts"]))
        with locked(folder):
            self._known |= read_vectors(folder, self._files_read, ConsoleProgress())
            if new := sorted(wanted - self._known.keys()):
                vectors = self._embed(new)
                self._files_read.add(write_vectors(folder, new, vectors))
                self._known.update(zip(new, vectors, strict=True))

    @cached_property
    def _backbone(self) -> Backbone:
        from .pretrained import load_pretrained, load_tokenizer

        return load_pretrained(self._files, load_tokenizer(self._files)).backbone.eval()

    def _embed(self, texts: Sequence[str]) -> Tensor:
        # It must leave the training's random state, precision and token budget alone.
        with (
            torch.random.fork_rng(devices=[]),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            budgeted(_TOKENS_PER_PASS),
        ):
            tokenizer = self._backbone.tokenizer
            room = self._backbone.max_length - tokenizer.overhead(1)
            parts = [
                [
                    tokenizer.row(ids[start : start + room])
                    for start in range(0, len(ids) or 1, room)
                ]
                for ids in tokenizer.encode(texts)
            ]
            rows = [row for own in parts for row in own]
            vectors: dict[Row, Tensor] = {}
            for _, group in groupby(sorted(dict.fromkeys(rows), key=len), key=len):
                alike = list(group)
                for start in range(0, len(alike), _ROWS_PER_PASS):
                    part = alike[start : start + _ROWS_PER_PASS]
                    vectors.update(zip(part, self._pool(part), strict=False))
        return normalize(
            torch.stack([torch.stack([vectors[row] for row in own]).mean(0) for own in parts])
        )

    def _pool(self, rows: Sequence[Row]) -> Tensor:
        """Every pass has the same shape, so that no vector's rounding depends on other texts."""
        filled = [*rows, *[rows[0]] * (_ROWS_PER_PASS - len(rows))]
        reads = (0,) if self._first_token else tuple(range(len(rows[0])))
        packed = self._backbone.pack([replace(row, reads=reads) for row in filled])
        return torch.unflatten(self._backbone.run(packed), 0, (len(filled), -1)).mean(1)


def _pools_first_token(model: Model) -> bool:
    """By the files that sentence-transformers saves. A plain encoder has none."""
    path = model.folder / "1_Pooling/config.json"
    config = json.loads(path.read_bytes()) if path.is_file() else {}
    modes = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    if named := config.get("pooling_mode"):
        modes = [dict(zip(("mean", "cls"), _POOLINGS, strict=True)).get(str(named), str(named))]
    if len(modes) > 1 or set(modes) - set(_POOLINGS) or any(model.folder.glob("?_Dense")):
        raise HarnessError(
            f"The sentence encoder {model} does more than take the mean or the first token. Use "
            "one that does only that, such as sentence-transformers/all-MiniLM-L6-v2."
        )
    return modes == [_POOLINGS[1]]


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
