"""The built-in retrievers."""

from harness import Retriever, hookimpl

from .dense import Dense
from .window import Window


@hookimpl
def harness_retrievers() -> dict[str, type[Retriever]]:
    return {"window": Window, "dense": Dense}
