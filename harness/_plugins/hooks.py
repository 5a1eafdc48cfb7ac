"""The hooks that a plugin can implement, each marked with `@harness.hookimpl`.

Most return a dictionary of names. A value may be a string "module:attribute" in place of the
object, which is then imported only when that name is used.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

import pluggy

from .._contracts.injectors import Injector
from .._contracts.knowledge import KnowledgeSource, Retriever
from .._contracts.metrics import Metric
from .._contracts.reporting import Chart, Format, RunEvent
from .._contracts.tasks import Task

PROJECT = "harness"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


class Hooks(Protocol):
    @hookspec
    def harness_injectors(self) -> Mapping[str, type[Injector] | str]:
        """Return `Injector` subclasses, by the names that `--injectors` will take.

        Like the next five hooks, it is called as each command or worker process starts.
        """

    @hookspec
    def harness_retrievers(self) -> Mapping[str, type[Retriever] | str]:
        """Return `Retriever` subclasses, by the names that `--retrievers` will take."""

    @hookspec
    def harness_knowledge(self) -> Mapping[str, KnowledgeSource | str]:
        """Return `KnowledgeSource` objects, by the names that `--knowledge` will take."""

    @hookspec
    def harness_tasks(self) -> Mapping[str, Task | str]:
        """Return `Task` objects, by the names that `--task` will take."""

    @hookspec
    def harness_metrics(self) -> Mapping[str, Metric | str]:
        """Return `Metric` objects, by the names that a task's `metrics` will take."""

    @hookspec
    def harness_formats(self) -> Mapping[str, Format | str]:
        """Return `Format` objects, by the names that `--format` will take."""

    @hookspec
    def harness_commands(
        self, formats: Callable[[str], Format]
    ) -> Mapping[str, Callable[..., None]]:
        """Return functions by name. Typer makes a subcommand of `harness` from each.

        It is called when the command line names no command of the core. `formats(name)` returns
        an installed format.
        """

    @hookspec
    def harness_run_event(self, event: RunEvent) -> None:
        """Receive `event` when a run starts, takes a step, finishes or fails, as a tracker needs.

        It is called in the process that trains, which may be a worker or a Slurm job.
        """

    @hookspec(firstresult=True)
    def harness_knowledge_file(self, path: Path) -> KnowledgeSource | None:
        """Return a source that reads the file at `path`, or None to leave it to another plugin.

        It is called when knowledge is named by a file and not by a registered name.
        """

    @hookspec(firstresult=True)
    def harness_knowledge_folder(self, path: Path) -> KnowledgeSource | None:
        """The same for a folder. If no other plugin takes it, it is read as documents."""

    @hookspec(firstresult=True)
    def harness_draw(self, chart: Chart, path: Path) -> Path | None:
        """Draw `chart` in a file named `path` plus a suffix, and return that file.

        `harness analyze` calls it for each plot. Return None to leave it to another plugin.
        """
