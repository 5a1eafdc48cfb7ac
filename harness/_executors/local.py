"""Does jobs on this machine: in this process, or in worker processes."""

import signal
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TYPE_CHECKING

from .._plan.inputs import Once
from .jobs import Job, JobQueue
from .placement import Placement
from .process import Answer, WorkerProcess
from .remote import WorkerConfig
from .slots import Slots, share_machine, threads_per_run

if TYPE_CHECKING:
    from .._run.runner import Runner


def run_locally(queue: JobQueue, runner: "Runner") -> None:
    slots = share_machine(queue.comparison)
    if slots.workers:
        config = WorkerConfig.of(queue.comparison.plan, slots.threads)
        workers = [WorkerProcess(config, gpu) for gpu in slots.gpus or [""] * slots.workers]
        # On a CPU, each worker has its cores to itself.
        placement = Placement(slots.gpus or range(slots.workers), _room(queue, slots))
        _run_in_workers(queue, workers, placement)
        return
    with threads_per_run(slots.threads):
        for job in queue.jobs:
            if not queue.fail_if_blocked(job):
                queue.failures |= job.execute(runner, queue.runs_of(job))


def _room(queue: JobQueue, slots: Slots) -> Callable[[Job], int]:
    once = Once()

    def room(job: Job) -> int:
        run = queue.runs_of(job)[0]
        guess = partial(slots.room, run, pretraining=job.is_pretraining)
        return once((job.kind, run.schedule), guess)

    return room


def _run_in_workers(queue: JobQueue, workers: list[WorkerProcess], placement: Placement) -> None:
    waiting = {job.key: job for job in queue.jobs}
    busy: dict[Future[Answer], tuple[int, Job]] = {}
    threads = ThreadPoolExecutor(len(workers))
    try:
        while waiting or busy:
            waiting = {key: job for key, job in waiting.items() if not queue.fail_if_blocked(job)}
            unfinished = {*waiting, *(job.key for _, job in busy.values())}
            ready = [job for job in waiting.values() if job.after not in unfinished]
            for number, job in placement.start(ready).items():
                del waiting[job.key]
                # Even an idle worker holds some of the GPU's memory.
                for other in placement.beside(number) if job.sharing.room == 1 else ():
                    workers[other].stop(busy=False)
                    workers[other].join()
                workers[number].submit(job)
                busy[threads.submit(workers[number].answer)] = number, job
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                number, job = busy.pop(future)
                placement.finish(number)
                if not _record(queue, job, future.result()):
                    placement.make_room(job)
                    waiting = {job.key: job} | waiting
    finally:
        for number, worker in enumerate(workers):
            worker.stop(busy=placement.is_busy(number))
        threads.shutdown()
        for worker in workers:
            worker.join()


def _record(queue: JobQueue, job: Job, answer: Answer) -> bool:
    """False if the job must be done again."""
    say = queue.comparison.progress.say
    killed = isinstance(answer, int) and answer < 0 and _signal_name(answer) == "SIGKILL"
    # The workers of a GPU can also be too many for the host's memory.
    if answer is None or (killed and job.sharing.room > 1):
        say(f"{job.title} found no memory, and will be tried again with fewer runs on its GPU.")
        return False
    if isinstance(answer, int):
        say(f"{job.title} failed. {_describe_exit(answer)}")
        answer = job.failing(_describe_exit(answer))
    queue.failures |= answer
    return True


def _signal_name(status: int) -> str:
    return signal.Signals(-status).name


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"Its worker ended with status {status}."
    if (name := _signal_name(status)) != "SIGKILL":
        return f"Its worker was ended by {name}."
    return (
        "Its worker was killed, as happens when memory runs out. Lower --workers or --token-budget."
    )
