"""The built-in injectors."""

from harness import Injector, hookimpl

from .attentive_reader import AttentiveReader
from .baseline import Baseline
from .concat import Concat
from .continued import ContinuedPretraining
from .expbert import ExpBERT
from .kadapter import KAdapter
from .kblam import KBLaM
from .knowbert import KnowBERT
from .lora import LoRA
from .ok import OKTransformer
from .stagewise import Stagewise


@hookimpl
def harness_injectors() -> dict[str, type[Injector]]:
    return {
        "none": Baseline,
        "attentive-reader": AttentiveReader,
        "concat": Concat,
        "continue": ContinuedPretraining,
        "expbert": ExpBERT,
        "kadapter": KAdapter,
        "kblam": KBLaM,
        "knowbert": KnowBERT,
        "lora": LoRA,
        "ok": OKTransformer,
        "stagewise": Stagewise,
    }
