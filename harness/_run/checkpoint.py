"""What changes while a model trains, and the checkpoint from which it resumes."""

import json
import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from .._contracts.errors import summarise
from .._contracts.metrics import best_of
from .._model.frozen import Frozen
from .._progress import Progress
from .._storage import DamagedError, discard_drafts, save_tensors, verify_tensors
from .memory import peak_memory
from .optimizer import Optimizer


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """With the buffers that a state dict leaves out, and each shared one once."""
    named = (*model.named_parameters(), *model.named_buffers())
    return {name: tensor.detach() for name, tensor in named}


def set_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    present = dict([*model.named_parameters(), *model.named_buffers()])
    for name, tensor in weights.items():
        if present[name].dtype != tensor.dtype:  # It was loaded in half precision, and trained.
            present[name].data = present[name].data.to(tensor.dtype)
        present[name].detach().copy_(tensor)


class WeightChanges:
    """Made before a model is trained or edited, it gives the weights that have changed since."""

    def __init__(self, model: nn.Module, assumed: Collection[str] = ()) -> None:
        """The weights that are named in `assumed` count as changed, with no checksum."""
        self._model = model
        weights = weights_of(model).items()
        self._checksums = {name: checksum(t) for name, t in weights if name not in assumed}

    @classmethod
    def by_training(cls, model: nn.Module) -> Self:
        """An injector may also update a frozen weight itself, as in a moving average of others."""
        frozen = {name for name, p in model.named_parameters() if not p.requires_grad}
        return cls(model, weights_of(model).keys() - frozen)

    def weights(self) -> dict[str, Tensor]:
        return {
            name: tensor
            for name, tensor in weights_of(self._model).items()
            if name not in self._checksums or self._checksums[name] != checksum(tensor)
        }


def apart(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """safetensors refuses tensors that share a storage, as cuDNN's do, or are not contiguous."""
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    return {
        name: (t.clone() if users[t.untyped_storage().data_ptr()] > 1 else t).cpu().contiguous()
        for name, t in tensors.items()
    }


def checksum(tensor: Tensor) -> int:
    return zlib.crc32(tensor.flatten().contiguous().view(torch.uint8).cpu().numpy().data)


class BestEpoch:
    """Scores the validation set after each epoch, and remembers the best epoch's weights."""

    def __init__(self, score: Callable[[], float | None]) -> None:
        self._score = score
        self.scores: list[float | None] = []
        self.weights: dict[str, Tensor] = {}

    def consider(self, model: nn.Module, changes: WeightChanges) -> None:
        self.scores.append(self._score())
        if best_of(self.scores) == len(self.scores) - 1:
            weights = changes.weights().items()
            self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights}
        model.train()


@dataclass
class State:
    """What changes while a model trains."""

    model: nn.Module
    best: BestEpoch | None
    losses: list[float] = field(default_factory=list)
    """One for each step that is done."""
    terms: list[float] = field(default_factory=list)
    """The same for the injector's own term of the loss, if it has one."""

    def begin(self, optimizer: Optimizer) -> None:
        self.optimizer, self.changes = optimizer, WeightChanges.by_training(self.model)

    def export(self, *, finished: bool) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]]:
        """Tensors by part, and the rest as JSON can hold it."""
        adamw = {} if finished else self.optimizer.adamw.state_dict()["state"]
        random = {"cpu": torch.get_rng_state()}
        if torch.cuda.is_initialized():
            random["cuda"] = torch.cuda.get_rng_state()
        parts = {
            "model": self.changes.weights(),
            "best": self.best.weights if self.best else {},
            "random": random,
            **{f"adamw.{number}": values for number, values in adamw.items()},
            # Computed again in other batches, their last bits would differ.
            **{f"frozen.{name}": module._export() for name, module in self._frozen().items()},
        }
        scores = self.best.scores if self.best else []
        scaler = self.optimizer.scaler.state_dict()
        return parts, {
            "losses": self.losses,
            "terms": self.terms,
            "scores": scores,
            "scaler": scaler,
        }

    def restore(self, parts: dict[str, dict[str, Tensor]], rest: dict[str, Any]) -> None:
        like, present = self.optimizer.team.like, weights_of(self.model)
        set_weights(
            self.model, {name: like(t, present[name]) for name, t in parts["model"].items()}
        )
        trained = [w for group in self.optimizer.adamw.param_groups for w in group["params"]]
        adamw = {
            int(n.partition(".")[2]): values
            for n, values in parts.items()
            if n.startswith("adamw.")
        }
        adamw = {n: {k: like(t, trained[n]) for k, t in own.items()} for n, own in adamw.items()}
        self.optimizer.adamw.load_state_dict(self.optimizer.adamw.state_dict() | {"state": adamw})
        self.optimizer.scaler.load_state_dict(rest["scaler"])
        if self.best:
            self.best.weights, self.best.scores = parts.get("best", {}), rest["scores"]
        for name, module in self._frozen().items():
            module._restore(parts.get(f"frozen.{name}", {}))
        torch.set_rng_state(parts["random"]["cpu"])
        if "cuda" in parts["random"] and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(parts["random"]["cuda"])
        self.losses[:], self.terms[:] = rest["losses"], rest["terms"]

    def _frozen(self) -> dict[str, Frozen]:
        modules = self.model.named_modules()
        return {name: module for name, module in modules if isinstance(module, Frozen)}


class Checkpoint:
    """The file from which an interrupted training resumes, with what it has cost so far.

    It is saved every `interval` seconds, and after the last step, so that a kill while the model
    is being scored or stored costs no training.
    """

    def __init__(self, path: Path, interval: float, progress: Progress) -> None:
        self.path, self._interval, self._progress = path, interval, progress
        self._started = self._saved = time.monotonic()
        self._read_peak: Callable[[], int] = lambda: 0
        self._earlier_peak = 0
        self._final: tuple[float, int] | None = None

    @contextmanager
    def measuring(self, device: str) -> Iterator[None]:
        with peak_memory(device) as self._read_peak:
            self._started = time.monotonic()
            yield

    @property
    def seconds(self) -> float:
        """Spent on this training, before any interruption too."""
        return self._final[0] if self._final else time.monotonic() - self._started

    @property
    def peak_memory(self) -> int:
        return self._final[1] if self._final else max(self._earlier_peak, self._read_peak())

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved >= self._interval

    def save(self, state: State, *, finished: bool = False) -> None:
        costs = {"seconds": self.seconds, "peak": self.peak_memory, "finished": finished}
        if finished:
            self._final = self.seconds, self.peak_memory
        parts, rest = state.export(finished=finished)
        team = state.optimizer.team
        tensors: dict[str, Tensor] = {}
        for part, values in parts.items():
            for name, tensor in values.items():
                whole = team.gathered(tensor)
                tensors |= {} if team.rank else {f"{part}/{name}": whole.cpu()}
        if team.rank:
            return
        try:
            save_tensors(
                self.path,
                lambda file, metadata: save_file(apart(tensors), file, metadata),
                {"rest": json.dumps(rest | costs)},
            )
        except (OSError, RuntimeError, SafetensorError) as error:
            self._progress.say(f"warning: cannot write {self.path}. {summarise(error)}")
        self._saved = time.monotonic()

    def load(self, state: State) -> None:
        if not state.optimizer.team.rank:
            discard_drafts(self.path)
        if not self.path.is_file():
            return
        parts: dict[str, dict[str, Tensor]] = {}
        try:
            verify_tensors(self.path)
            with safe_open(self.path, framework="pt") as file:
                rest, keys = json.loads(file.metadata()["rest"]), file.keys()
                for key in keys:
                    part, _, name = key.partition("/")
                    # A copy, since the next checkpoint replaces the file that is mapped.
                    parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
        except (SafetensorError, DamagedError):
            self._progress.say(f"{self.path} is damaged, so its training starts again.")
            return
        state.restore(parts, rest)
        self._started -= rest["seconds"]
        self._earlier_peak = rest["peak"]
        self._final = (rest["seconds"], rest["peak"]) if rest["finished"] else None
        self._progress.say(f"Resuming after step {len(state.losses):,}, from {self.path}")

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
