"""Runs a whole command in a process of its own."""

import contextlib
import json
import tempfile
from pathlib import Path
from typing import Any

from isolation import Stepped

SMALL = "google/bert_uncased_L-2_H-128_A-2"


def run(benchmark: Any, line: str, *more: object) -> tuple[Any, int]:
    """What `harness compare` printed, and the process's peak memory. `benchmark` may be None."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["compare", *line.split(), *map(str, more), "--format", "json", "--out", folder]
        printed = Path(folder, "printed.json")
        with Stepped(_command, arguments, printed) as command:
            if benchmark:
                benchmark.pedantic(command.step)
            else:
                command.step()
        return json.loads(printed.read_text()), command.peak_memory


def _command(tick: Any, arguments: list[str], printed: Path) -> None:
    from harness._cli.app import main

    tick()
    with printed.open("w") as file, contextlib.redirect_stdout(file):
        try:
            main(arguments)
        except SystemExit as stop:
            if stop.code:
                raise
    tick()
