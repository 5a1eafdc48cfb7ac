"""The hooks. Most return plugins by name; a "module:attribute" is imported on first use."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

import pluggy

from .._contracts.events import RunEvent
from .._contracts.formats import Chart, Format
from .._contracts.injectors import Injector
from .._contracts.knowledge import KnowledgeSource, Retriever
from .._contracts.tasks import Task

PROJECT = "harness"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


class Hooks(Protocol):
    @hookspec
    def harness_injectors(self) -> Mapping[str, type[Injector] | str]:
        """Names for `--injectors`."""

    @hookspec
    def harness_retrievers(self) -> Mapping[str, type[Retriever] | str]:
        """Names for `--retrievers`."""

    @hookspec
    def harness_knowledge(self) -> Mapping[str, KnowledgeSource | str]:
        """Names for `--knowledge`."""

    @hookspec
    def harness_tasks(self) -> Mapping[str, Task | str]:
        """Names for `--task`."""

    @hookspec
    def harness_formats(self) -> Mapping[str, Format | str]:
        """Names for `--format`."""

    @hookspec
    def harness_commands(
        self, formats: Callable[[str], Format]
    ) -> Mapping[str, Callable[..., None]]:
        """Functions that Typer makes commands of. `formats` finds an installed format by name."""

    @hookspec
    def harness_run_event(self, event: RunEvent) -> None:
        """Hear of a run's start, steps and end, in the process that trains it."""

    @hookspec(firstresult=True)
    def harness_knowledge_file(self, path: Path) -> KnowledgeSource | None:
        """A source that reads the user's file, or None to leave it to another plugin."""

    @hookspec(firstresult=True)
    def harness_draw(self, chart: Chart, path: Path) -> Path | None:
        """Draw the chart at `path` plus a suffix, and return the file."""
