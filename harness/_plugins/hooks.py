"""The hooks. Each returns plugins by name; a "module:attribute" string is imported on first use."""

from collections.abc import Mapping
from typing import Protocol

import pluggy

from .._contracts.formats import Format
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
