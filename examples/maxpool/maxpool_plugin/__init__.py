"""The `maxpool` injector and the `ngrams` retriever."""

import harness


@harness.hookimpl
def harness_injectors() -> dict[str, str]:
    return {"maxpool": "maxpool_plugin.injector:MaxPool"}


@harness.hookimpl
def harness_retrievers() -> dict[str, str]:
    return {"ngrams": "maxpool_plugin.retriever:Ngrams"}
