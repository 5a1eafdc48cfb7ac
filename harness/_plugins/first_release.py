"""What the first release's built-in plugins put into fingerprints.

That release identified every plugin by its source. A built-in whose `results_version` is still
listed here gives the same results, so it keeps that identity and its stored runs stay valid.
Nothing in this file may change.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Released:
    class_name: str
    options: str
    """The names of the options that it had, with spaces between."""
    modules: Mapping[str, str]
    """The digest of each of its source files."""
    libraries: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The major versions that it ran with, of libraries that it did not record."""


RETRIEVING_OPTIONS = ("max_knowledge", "description_length")

PLUGINS = {
    "none/1": Released(
        "Baseline", "", {"harness_injectors.baseline": "fd985e0ac1a5fc35ff2880d23934798e"}
    ),
    "continue/1": Released(
        "ContinuedPretraining",
        "epochs learning_rate batch_size max_length max_texts",
        {"harness_injectors.continued": "b8b1df645ff1959e09ff23c3c9022bf2"},
    ),
    "expbert/1": Released(
        "ExpBERT",
        "explanations explanation_length interpreter mlp",
        {
            "harness_injectors.expbert": "499ce8d6a557f0e626dea4b01df2ee7e",
            "harness_injectors.expbert.model": "dca0905602fcf4ad554bd910349deb4d",
        },
    ),
    "ok/1": Released(
        "OKTransformer",
        "wiring site encoder",
        {
            "harness_injectors.ok": "a4b3cc79182414c6035b332d677e0162",
            "harness_injectors.ok.model": "2a040c9ef4d9295f4a57dabb82e3bebf",
            "harness_injectors.ok.integration": "99a99b827191aef72c6ee28c1b2e595a",
            "harness_injectors.ok.sites": "60ea055ded41ac65873da98bbd2144c5",
        },
    ),
    "stagewise/1": Released(
        "Stagewise",
        "corpora auxiliary who_how epochs learning_rate batch_size max_length max_passages",
        {"harness_injectors.stagewise": "ec25778157a87a1396a60cfc8e84608b"},
    ),
    "window/1": Released(
        "Window",
        "size min_words keys",
        {"harness_retrievers.window": "a595397a6dec954ef61b64b47187dc75"},
    ),
    "dense/1": Released(
        "Dense",
        "model k embed exact_up_to",
        {
            "harness_retrievers.dense": "e80b3456a51f4c45ba2714be943e04cd",
            "harness_retrievers.vectors": "c4a0a621db4b3dcb6b7e4fb4010ac2c2",
        },
        {"faiss": ("1",), "sentence-transformers": ("5", "6")},
    ),
}

_NAMES = {
    "injector": "none continue expbert ok stagewise",
    "retriever": "window dense",
    "knowledge source": "atomic2020 conceptnet race mcscript mcscript2 record rocstories inscript "
    "probe",
    "task": "probe cola mnli mrpc qnli rte sst2 stsb wnli wsc273 pdp winogender wscr winogrande "
    "winogrande-xs winogrande-s winogrande-m winogrande-l winogrande-xl winogrande-debiased "
    "commonsenseqa piqa swag mcscript mcscript2 race disease",
    "format": "terminal markdown latex html csv json",
}


def was_built_in(kind: str, name: str) -> bool:
    """Any other name may have been taken by an outside plugin before a built-in got it."""
    return name in _NAMES[kind].split()
