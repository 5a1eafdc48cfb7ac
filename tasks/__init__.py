"""The built-in tasks."""

from harness import KnowledgeSource, Task, hookimpl

from . import glue, probe


@hookimpl
def harness_tasks() -> dict[str, Task]:
    return {"probe": probe.TASK, **glue.TASKS}


@hookimpl
def harness_knowledge() -> dict[str, KnowledgeSource]:
    return {"probe": probe.KNOWLEDGE}
