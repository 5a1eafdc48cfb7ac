"""The built-in knowledge sources."""

from pathlib import Path

from harness import KnowledgeSource, hookimpl

from .atomic import ATOMIC2020
from .conceptnet import CONCEPTNET
from .own_file import source_for
from .passages import CORPORA


@hookimpl
def harness_knowledge() -> dict[str, KnowledgeSource]:
    return {"atomic2020": ATOMIC2020, "conceptnet": CONCEPTNET, **CORPORA}


@hookimpl(trylast=True)
def harness_knowledge_file(path: Path) -> KnowledgeSource | None:
    return source_for(path)
