"""The built-in injectors."""

from harness import Injector, hookimpl

from .attentive_reader import AttentiveReader
from .baseline import Baseline
from .cad import ContextAwareDecoding
from .concat import Concat
from .continued import ContinuedPretraining
from .distillation import Cartridges, ContextDistillation
from .editing import MEMIT, AlphaEdit
from .expbert import ExpBERT
from .kadapter import KAdapter
from .kblam import KBLaM
from .knowbert import KnowBERT
from .lora import LoRA
from .ok import OKTransformer
from .stage_options import StageOptions
from .stagewise import Stagewise

__all__ = ["StageOptions"]


@hookimpl
def harness_injectors() -> dict[str, type[Injector]]:
    return {
        "none": Baseline,
        "alphaedit": AlphaEdit,
        "attentive-reader": AttentiveReader,
        "cad": ContextAwareDecoding,
        "cartridge": Cartridges,
        "concat": Concat,
        "context-distill": ContextDistillation,
        "continue": ContinuedPretraining,
        "expbert": ExpBERT,
        "kadapter": KAdapter,
        "kblam": KBLaM,
        "knowbert": KnowBERT,
        "lora": LoRA,
        "memit": MEMIT,
        "ok": OKTransformer,
        "stagewise": Stagewise,
    }
