"""A tracker: `--plugin harness_leaderboards.tensorboard` logs each run to OUT/tensorboard."""

import re
from importlib.util import find_spec
from typing import Any

from harness import HarnessError, RunEvent, hookimpl

if not find_spec("tensorboard"):
    raise HarnessError(
        "This tracker needs TensorBoard. Run `pip install '.[tensorboard]'` in the project."
    )

_writers: dict[str, Any] = {}


@hookimpl
def harness_run_event(event: RunEvent) -> None:
    from torch.utils.tensorboard import SummaryWriter

    if event.kind == "started":
        row = re.sub(r"[^\w=.+()@ -]+", "_", event.row)[:200]
        name = f"seed{event.seed}-{event.run[:8]}"
        _writers[event.run] = SummaryWriter(
            str(event.out / "tensorboard" / event.task / row / name)
        )
    if writer := _writers.get(event.run):
        for name, value in event.values.items():
            writer.add_scalar(name, value, event.step)
        if event.kind in ("finished", "failed"):
            _writers.pop(event.run).close()
