"""Finished runs: a JSON file each in OUT/runs, named by the run's fingerprint."""

import json
import math
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from .._contracts.errors import HarnessError, check_format
from .._contracts.hashing import digest, run_fingerprint
from .._progress import Progress
from .._storage import DamagedError, lock_file, locked, require_writable, write_text
from .migrations import lacks_checksum
from .result import COSTS, Result

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT = 3

# The fields that have another name in the file.
_KEYS = {
    "truncated": "cut",
    "validation_scores": "selecting",
    "first_retrieved": "retrieved",
    "retrieved": "given",
    "cut_entries": "given_cut",
    "knowledge_truncated": "knowledge_cut",
}
_FIELDS = {key: name for name, key in _KEYS.items()}


class ResultStore:
    """The results in one `--out` folder."""

    def __init__(self, out: Path, progress: Progress) -> None:
        self.folder = out / "runs"
        self._out, self._progress = out, progress

    def path(self, fingerprint: str) -> Path:
        return self.folder / f"{fingerprint}.json"

    def fingerprints(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("[0-9a-f]" * 32 + ".json"))

    def load(self, fingerprint: str, examples: int | None = None) -> Result | None:
        """The run's result on that many scored examples. A damaged one counts as not done."""
        path = self.path(fingerprint)
        if not path.is_file():
            return None
        try:
            result = read_result(path)
            _verify(result, fingerprint, examples or len(result.predictions))
        except DamagedError as error:
            self._progress.say(f"{path} is damaged ({error}), so that run counts as not done.")
            return None
        return result

    def save(self, result: Result) -> None:
        """The file keeps any descriptions that it has of other experiments."""
        with self.lock(result.fingerprint):
            earlier = ResultStore(self._out, Progress()).load(result.fingerprint)
            every = [*(earlier.descriptions if earlier else ()), *result.descriptions]
            latest = {description.experiment: description for description in every}
            fields = vars(replace(result, descriptions=list(latest.values())))
            stored = {_KEYS.get(name, name): value for name, value in fields.items()}
            stored |= {key: list(map(asdict, stored[key])) for key in ("descriptions", "caveats")}
            stored = {"format": FORMAT, **stored, "checksum": digest(stored)}
            write_text(self.path(result.fingerprint), json.dumps(stored, allow_nan=False))

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Keep another command that shares this folder from doing the same work."""
        return locked(self.path(name))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep `runs prune` from the folder. Other comparisons may use it meanwhile."""
        require_writable(self._out, "Choose another --out.")
        own = self.folder / f"command-{uuid.uuid4().hex}"
        with ExitStack() as stack:
            try:
                with locked(self.folder):
                    stack.callback(lock_file(own).unlink, missing_ok=True)
                    stack.enter_context(locked(own))
            except OSError as error:
                raise HarnessError(
                    f"Cannot write to {error.filename}: {error.strerror}. Choose another --out."
                ) from error
            yield

    @contextmanager
    def unused(self) -> Iterator[None]:
        """Raise if a command or one of its jobs is using the folder, and keep new ones waiting."""
        from filelock import FileLock, Timeout

        with locked(self.folder):
            for path in lock_file(self.path("any")).parent.glob("*"):
                try:
                    with FileLock(path, timeout=0):
                        pass
                except Timeout:
                    raise HarnessError(
                        f"A running comparison is using {self._out}, so nothing was deleted. "
                        "Try again when it has ended."
                    ) from None
            yield


def read_result(path: Path) -> Result:
    try:
        stored = dict(json.loads(path.read_bytes()))
        check_format(path, stored["format"], FORMAT)
        fields = {key: value for key, value in stored.items() if key not in ("format", "checksum")}
        if not lacks_checksum(stored) and stored.get("checksum") != digest(fields):
            raise DamagedError("its checksum is wrong")
        return _adapter().validate_python({_FIELDS.get(k, k): value for k, value in fields.items()})
    except (ValueError, TypeError, KeyError) as error:
        raise DamagedError("it cannot be read") from error


@cache
def _adapter() -> "TypeAdapter[Result]":
    from pydantic import TypeAdapter

    return TypeAdapter(Result)


def _verify(result: Result, fingerprint: str, examples: int) -> None:
    """These catch a sound file under another name, and damage to one that has no checksum."""
    training = {key: value for key, value in result.identity.items() if key != "scored"}
    recomputed = run_fingerprint(training, result.identity.get("scored", ""), result.seed)
    if not fingerprint == result.fingerprint == recomputed:
        raise DamagedError("it holds another run")
    if len(result.predictions) != examples or not all(map(math.isfinite, result.predictions)):
        raise DamagedError(f"it should have a prediction for each of {examples:,} examples")
    if {len(result.retrieved), len(result.first_retrieved), len(result.answers)} - {0, examples}:
        raise DamagedError("it lacks what some examples retrieved or answered")
    splits = {"train", "scored"}
    if set(COSTS) - result.cost.keys() or splits - (
        result.truncated.keys() & result.matched.keys()
    ):
        raise DamagedError("it lacks a cost or a count")
