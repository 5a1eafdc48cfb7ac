"""The built-in knowledge sources."""

from harness import KnowledgeSource, hookimpl

from .atomic import ATOMIC2020


@hookimpl
def harness_knowledge() -> dict[str, KnowledgeSource]:
    return {"atomic2020": ATOMIC2020}
