"""The built-in knowledge sources."""

from pathlib import Path

from harness import KnowledgeSource, hookimpl

from . import documents
from .atomic import ATOMIC2020
from .conceptnet import CONCEPTNET
from .document_formats import READERS
from .own_file import source_for
from .passages import CORPORA
from .wikitext import WIKITEXT


@hookimpl
def harness_knowledge() -> dict[str, KnowledgeSource]:
    return {"atomic2020": ATOMIC2020, "conceptnet": CONCEPTNET, "wikitext-2": WIKITEXT, **CORPORA}


@hookimpl(trylast=True)
def harness_knowledge_file(path: Path) -> KnowledgeSource | None:
    is_document = path.suffix.lower() in READERS
    return source_for(path) or (documents.source_for(path) if is_document else None)


@hookimpl(trylast=True)
def harness_knowledge_folder(path: Path) -> KnowledgeSource:
    return documents.source_for(path)
