"""Decides which worker does each job, so that the runs on a GPU fit in its memory."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction

from .._training.sharing import Sharing
from .jobs import Job


class Placement:
    """Workers are numbers here. A job takes a share of its GPU, and the shares add up to 1."""

    def __init__(self, devices: Sequence[Hashable], room: Callable[[Job], int]) -> None:
        """`devices` has each worker's. `room` says how many jobs like that one fit on a device."""
        self._devices, self._room = devices, room
        self._shares: dict[int, Fraction] = {}
        self._limits: dict[Hashable, int] = {}

    def start(self, ready: Iterable[Job]) -> dict[int, Job]:
        """As many of the jobs as fit now, by worker."""
        started: dict[int, tuple[Job, int]] = {}
        for job in ready:
            idle = [worker for worker in range(len(self._devices)) if not self.is_busy(worker)]
            if not idle:
                break
            worker = min(idle, key=self._load)
            most = len(self.beside(worker)) + 1
            room = min(self._room(job), self._limits.get(job.kind, most), most)
            if self._load(worker) + Fraction(1, room) <= 1:
                self._shares[worker], started[worker] = Fraction(1, room), (job, room)
        return {
            worker: replace(job, sharing=Sharing(self._claim(worker), room))
            for worker, (job, room) in started.items()
        }

    def finish(self, worker: int) -> None:
        del self._shares[worker]

    def is_busy(self, worker: int) -> bool:
        return worker in self._shares

    def make_room(self, job: Job) -> None:
        """After the job found no memory, it and its like get at least twice the share."""
        limit = max(1, min(job.sharing.runs, job.sharing.room) // 2)
        self._limits[job.kind] = min(limit, self._limits.get(job.kind, limit))

    def beside(self, worker: int) -> list[int]:
        """The other workers on its device."""
        own = self._devices[worker]
        return [n for n, device in enumerate(self._devices) if device == own and n != worker]

    def _load(self, worker: int) -> Fraction:
        return Fraction(sum(self._shares.get(n, 0) for n in self.beside(worker)))

    def _claim(self, worker: int) -> int:
        """The number of runs on its device. One that starts alone stays so, as its record says."""
        others = len(self._shares.keys() & self.beside(worker))
        if not others:
            self._shares[worker] = Fraction(1)
        return 1 + others
