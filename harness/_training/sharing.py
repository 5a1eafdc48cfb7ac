"""Whether a run shares its GPU, and what it then does if there is no memory for it."""

import re
from dataclasses import dataclass

# CUDA, cuBLAS and cuDNN each have their own words. The last is from a GPU in exclusive mode.
_NO_ROOM = re.compile(r"out of memory|_ALLOC(ATION)?_FAILED|busy or unavailable")


class CrowdedError(BaseException):
    """The run should be tried again with fewer others. No handler of failures catches this."""


@dataclass(frozen=True)
class Sharing:
    runs: int = 1
    """How many runs were on the GPU when this one started, with itself."""
    room: int = 1
    """How many runs like it were thought to fit."""

    def give_way(self, error: BaseException | None) -> None:
        """Raise CrowdedError, if other processes on the GPU may be the cause of `error`."""
        while error and self.room > 1:
            if _NO_ROOM.search(str(error)):
                raise CrowdedError from error
            error = error.__cause__

    @property
    def record(self) -> dict[str, int]:
        """What is stored beside the run's times."""
        return {"runs_on_gpu": self.runs} if self.runs > 1 else {}
