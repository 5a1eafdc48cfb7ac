"""The built-in injectors."""

from harness import Injector, hookimpl

from .baseline import Baseline
from .concat import Concat
from .continued import ContinuedPretraining
from .expbert import ExpBERT
from .ok import OKTransformer
from .stagewise import Stagewise


@hookimpl
def harness_injectors() -> dict[str, type[Injector]]:
    return {
        "none": Baseline,
        "concat": Concat,
        "continue": ContinuedPretraining,
        "expbert": ExpBERT,
        "ok": OKTransformer,
        "stagewise": Stagewise,
    }
