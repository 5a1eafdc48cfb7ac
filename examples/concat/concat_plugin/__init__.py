"""The `concat` injector and the `bm25` retriever."""

import harness


@harness.hookimpl
def harness_injectors() -> dict[str, str]:
    return {"concat": "concat_plugin.injector:Concat"}


@harness.hookimpl
def harness_retrievers() -> dict[str, str]:
    return {"bm25": "concat_plugin.retriever:BM25"}
