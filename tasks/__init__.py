"""The built-in tasks."""

from harness import KnowledgeSource, Task, hookimpl

from . import (
    counterfact,
    disease,
    facts,
    glue,
    open_answers,
    open_book,
    probe,
    questions,
    reading,
    winograd,
)


@hookimpl
def harness_tasks() -> dict[str, Task]:
    return {
        "probe": probe.TASK,
        **glue.TASKS,
        **winograd.TASKS,
        **questions.TASKS,
        **open_book.TASKS,
        **open_answers.TASKS,
        **reading.TASKS,
        "facts": facts.TASK,
        "counterfact": counterfact.TASK,
        "disease": disease.TASK,
    }


@hookimpl
def harness_knowledge() -> dict[str, KnowledgeSource]:
    return {"probe": probe.KNOWLEDGE, **open_book.KNOWLEDGE}
