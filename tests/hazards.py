"""A plugin file whose runs go wrong on cue. The cues are files in the working folder."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from harness import Injector, hookimpl
from tiny import harness_knowledge, harness_tasks  # noqa: F401


class Crashing(Injector):
    def wrap(self, backbone, context):
        if os.fork() == 0:  # A child that outlives its worker, until the table is written.
            os.closerange(0, 3)
            for _ in range(6000):
                time.sleep(0 if Path("results/leaderboard.json").exists() else 0.1)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)


class Raising(Injector):
    def wrap(self, backbone, context):
        raise ValueError("no good")


class Crowded(Injector):
    """Finds no memory once, if `crowded` exists."""

    def wrap(self, backbone, context):
        with suppress(FileNotFoundError):
            Path("crowded").unlink()
            raise RuntimeError("CUDA error: out of memory")
        return super().wrap(backbone, context)


@hookimpl
def harness_injectors():
    return {"crashing": Crashing, "raising": Raising, "crowded": Crowded}


@hookimpl
def harness_run_event(event):
    """Logs where each run starts, and holds a run of seed 1 for as long as `hold` exists."""
    import torch

    if event.kind == "started":
        print("A plugin may print.")
        node = os.environ.get("SLURMD_NODENAME", "-")
        with Path("started.log").open("a") as log:
            print(event.run, event.seed, os.getpid(), torch.get_num_threads(), node, file=log)
        while event.seed == 1 and Path("hold").exists():
            time.sleep(0.1)


# `signal` holds a signal's name, and how many passes of training come before it.
if Path("signal").exists():
    from harness._run.trainer import Trainer

    NAME, PASSES = Path("signal").read_text().split()
    backward, done = Trainer.backward, []

    def signalling(*arguments):
        if len(done) == int(PASSES) and not arguments[0].team.rank:
            Path("signal").unlink()
            os.kill(os.getpid(), signal.Signals[NAME])
        done.append(1)
        return backward(*arguments)

    Trainer.backward = signalling


# `torn` holds the pattern of a file, in whose writing the process is killed.
if Path("torn").exists():
    from safetensors import torch as tensors

    PATTERN, save_file = Path("torn").read_text(), tensors.save_file

    def tearing(values, draft, metadata):
        # The draft's folder is named after the file, between a dot and a random suffix.
        if draft.parent.with_name(draft.parent.stem[1:]).match(PATTERN):
            Path("torn").unlink()
            draft.with_name(".half").touch()  # As safetensors leaves one.
            os.kill(os.getpid(), signal.SIGKILL)
        save_file(values, draft, metadata)

    tensors.save_file = tearing
