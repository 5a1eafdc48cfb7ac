"""A tiny random encoder or decoder, with examples and knowledge in its own few words."""

import random
import string
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._contracts.knowledge import Entry, Triple
from .._contracts.tasks import Example, Shape

_VERBS = ("help", "push", "call", "thank", "follow", "warn")
_NOUNS = ("bird", "horse", "goat", "frog", "sheep", "mouse")
_FEELINGS = ("good", "happy", "angry", "calm")


def save_model(folder: Path, *, decoder: bool = False) -> Path:
    import torch
    import transformers

    from .._model.architecture import quietly

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "the", "it", "feels"]
    tokens += [*_VERBS, *_NOUNS, *_FEELINGS]
    tokens += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    config = {
        "vocab_size": len(tokens),
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "intermediate_size": 64,
        # Weights this large let a mistake show in the output.
        "initializer_range": 0.2,
    }
    with torch.random.fork_rng(), quietly():
        torch.manual_seed(0)
        if decoder:
            model: Any = transformers.LlamaForCausalLM(transformers.LlamaConfig.from_dict(config))
        else:
            model = transformers.BertForPreTraining(transformers.BertConfig.from_dict(config))
        model.save_pretrained(folder)
    tokenizer: Any = transformers.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)})
    if decoder:  # As most decoders' tokenizers are: with no padding, mask or separator token.
        tokenizer.backend_tokenizer.post_processor = None
        tokenizer = transformers.TokenizersBackend(
            tokenizer_object=tokenizer.backend_tokenizer, eos_token="[SEP]", unk_token="[UNK]"
        )
    tokenizer.save_pretrained(folder)
    return folder


def entries(variant: int = 0) -> list[Triple]:
    """Keys have different numbers of entries, and two verbs have none. Variants share the keys."""
    facts = (
        (f"{verb} the {noun}", place, _FEELINGS[(place + variant) % 4])
        for number, verb in enumerate(_VERBS[:4])
        for noun in _NOUNS
        for place in range(1 + number % 3)
    )
    return [
        Triple.of(Entry(f"{head}. It feels {feeling}.", head), f"feeling {place}", feeling)
        for head, place, feeling in facts
    ]


def examples(shape: Shape, count: int, seed: int) -> list[Example]:
    """Of different lengths, and with two or three candidates."""
    pick, made = random.Random(seed).choice, []
    for number in range(count):
        who, whom, label = pick(_NOUNS), pick(_NOUNS), number % 2
        text = f"the {who} {_VERBS[number % 6]} the {whom}." + " it feels calm." * (number % 3)
        choices = (f"the {who}", "happy frog", "goat")[: 2 + number // 2 % 2]
        match shape:
            case Shape.CLOZE:
                blank = (len(text) + 1, len(text) + 3)
                example = Example(
                    f"{text} it feels good.", label=label, choices=choices, blank=blank
                )
            case Shape.MULTIPLE_CHOICE:
                example = Example(text, "it feels good.", label=label, choices=choices)
            case _:
                example = Example(text, f"it feels {_FEELINGS[label]}.", label=label)
        made.append(replace(example, entities=(who, whom)))
    return made
