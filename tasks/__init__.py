"""The built-in tasks."""

from harness import KnowledgeSource, Task, hookimpl

from . import disease, glue, probe, questions, reading, winograd


@hookimpl
def harness_tasks() -> dict[str, Task]:
    return {
        "probe": probe.TASK,
        **glue.TASKS,
        **winograd.TASKS,
        **questions.TASKS,
        **reading.TASKS,
        "disease": disease.TASK,
    }


@hookimpl
def harness_knowledge() -> dict[str, KnowledgeSource]:
    return {"probe": probe.KNOWLEDGE}
