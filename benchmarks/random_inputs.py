"""Random models and synthetic texts of real sizes, so that nothing needs downloading."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tiny
from harness import Example


@dataclass(frozen=True, kw_only=True)
class Sizes:
    encoder: dict[str, Any]
    decoder: dict[str, Any]
    large: dict[str, Any]
    """These three are what differs from the tests' tiny models."""
    examples: int
    epochs: int
    steps: int
    """Timed beside `Trainer`."""
    timed_methods: tuple[str, ...]
    runs: int
    runs_in_turn: int
    """One at a time, all the runs would take longer than the rest of the check."""


# Those of bert-base-uncased, SmolLM2-135M, Llama-3-8B and RTE.
REAL = Sizes(
    encoder={"layers": 12, "hidden": 768, "heads": 12, "tokens": 30522},
    decoder={
        "num_hidden_layers": 30,
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "head_dim": 64,
        "tokens": 49152,
        "tie_word_embeddings": True,
    },
    large={
        "num_hidden_layers": 32,
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 128256,
    },
    examples=2490,
    epochs=3,
    steps=60,
    timed_methods=("none", "lora"),
    runs=20,
    runs_in_turn=4,
)
TOY = Sizes(
    encoder={"layers": 2, "tokens": 400},
    decoder={"num_hidden_layers": 2, "tokens": 400},
    large={"num_hidden_layers": 2},
    examples=64,
    epochs=1,
    steps=2,
    timed_methods=("none",),
    runs=2,
    runs_in_turn=1,
)


def save_models(sizes: Sizes, folder: Path) -> dict[str, Path]:
    usual = {"initializer_range": 0.02}
    encoder, decoder = usual | sizes.encoder, usual | sizes.decoder
    return {
        "encoder": tiny.save_model("bert", folder / "encoder", positions=512, **encoder),
        "decoder": tiny.save_stock("llama", folder / "decoder", **decoder),
    }


def texts(count: int, seed: int) -> list[Example]:
    """A word is one token, and the lengths are spread about as RTE's are."""
    random = np.random.default_rng(seed)
    lengths = random.lognormal(4.05, 0.55, count).clip(12, 126).astype(int)
    return [
        Example(" ".join(random.choice(tiny.WORDS, length)), label=number % 2)
        for number, length in enumerate(lengths)
    ]
