"""The built-in retrievers."""

from harness import Retriever, hookimpl

from .bm25 import BM25
from .dense import Dense
from .hybrid import Hybrid
from .rerank import Rerank
from .two_step import TwoStep
from .window import Window


@hookimpl
def harness_retrievers() -> dict[str, type[Retriever]]:
    return {
        "window": Window,
        "bm25": BM25,
        "dense": Dense,
        "hybrid": Hybrid,
        "two-step": TwoStep,
        "rerank": Rerank,
    }
