"""Work that stages share, such as written texts and covariances. It is done once, and cached."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from .._contracts.errors import HarnessError
from .._contracts.hashing import digest
from .._contracts.nn.rows import Row
from .._progress import Progress
from .._storage import DamagedError, cache_dir, locked, save_tensors, verify_tensors


@dataclass
class Ledger:
    """Counts the time that the cache saved, so that a stage's cost does not depend on the cache."""

    progress: Progress
    saved: float = 0

    def clock(self) -> float:
        """Seconds, which pass as if nothing were cached."""
        return time.monotonic() + self.saved

    def tensor(self, key: object, compute: Callable[[], Tensor]) -> Tensor:
        path = cache_dir() / "stages" / f"shared-{(name := digest(key))}.safetensors"
        with locked(path):
            try:
                if path.is_file():
                    is_whole = verify_tensors(path)
                    with safe_open(path, framework="pt") as file:
                        if not is_whole or file.metadata()["name"] != name:
                            raise DamagedError("it holds something else")
                        self.saved += float(file.metadata()["seconds"])
                        return file.get_tensor("value")  # type: ignore[no-any-return]
            except (DamagedError, SafetensorError, KeyError) as error:
                self.progress.say(f"{path} is damaged ({error}), and will be made again.")
            started, value = self.clock(), compute().detach().cpu().contiguous()
            about = {"name": name, "seconds": str(self.clock() - started)}
            save_tensors(path, lambda file, more: save_file({"value": value}, file, more), about)
        return value

    def texts(self, key: object, compute: Callable[[], list[str]]) -> list[str]:
        def encoded() -> Tensor:
            return torch.frombuffer(bytearray(json.dumps(compute()).encode()), dtype=torch.uint8)

        return list(json.loads(self.tensor(key, encoded).numpy().tobytes()))


@dataclass(frozen=True)
class Editing:
    """What an `Edit` stage can ask for while it runs."""

    ledger: Ledger
    scope: Any
    """Identifies the model as the stage found it, and the stage's general text."""
    general_rows: Callable[[int], list[Row]]
    autocast: Callable[[], AbstractContextManager[Any]]

    @contextmanager
    def active(self) -> Iterator[None]:
        earlier = _EDITING.set(self)
        try:
            yield
        finally:
            _EDITING.reset(earlier)


_EDITING: ContextVar[Editing | None] = ContextVar("editing", default=None)


def _editing(name: str) -> Editing:
    if (editing := _EDITING.get()) is None:
        raise HarnessError(f"{name}() works only while an Edit stage runs. Call it in `apply`.")
    return editing


def cached(key: object, compute: Callable[[], Tensor]) -> Tensor:
    """`compute()` on the CPU, from the cache if an `Edit` has computed it before.

    It may depend on the model as the stage found it, on `general_rows`, and on `key`, which is
    anything that JSON can hold. Its time counts towards every stage that uses it.
    """
    editing = _editing("cached")
    return editing.ledger.tensor([editing.scope, key], compute)


def general_rows(tokens: int) -> list[Row]:
    """For an `Edit`: rows of general text, read at every token, with at least that many in all.

    They are the same for every seed, and none is a text on which forgetting is measured.
    """
    return _editing("general_rows").general_rows(tokens)


def run_precision() -> AbstractContextManager[Any]:
    """For an `Edit`, which is otherwise in fp32: a context for passes that may be in bf16."""
    return _editing("run_precision").autocast()
