"""Samples texts from a decoder: the data that augments a stage, and the model's general text."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count
from random import Random

import torch
from torch import Tensor

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.models import Model
from .._contracts.nn.rows import Row
from .._contracts.nn.tokenizer import DecoderTokenizer, Tokens
from .._contracts.tasks import Decoding
from .._model.caching import Cache
from .._model.chat import Chat
from .._model.decoding import before_stop, decode
from .._model.files import ModelFiles
from .._model.pretrained import Pretrained, load_pretrained, load_tokenizer
from .._model.reuse import Ledger
from .generation import Generating
from .trainer import Trainer

_AT_ONCE = 256
"""So many texts are cached together, which is all that an interruption loses."""
_GENERAL_TEXTS, _GENERAL_TOKENS = 128, 64

Prompt = tuple[Row, Random]
"""Each text has a random stream of its own, so that none depends on its batch."""


class Writer:
    """The core's `harness.Write`. It loads its model only if a text is not cached."""

    def __init__(
        self, model: Model, files: ModelFiles, trainer: Trainer, ledger: Ledger, weights: str
    ) -> None:
        """`weights` is what `--weights` asks for."""
        self._model, self._files, self._trainer, self._ledger = model, files, trainer, ledger
        self._identity = ["written/1", model.digest, trainer.device.kind, trainer.device.precision]
        self._held_as = None if weights == "auto" else weights
        self._identity += [weights] if weights in ("bf16", "4bit") else []

    def __call__(
        self,
        prompts: Sequence[tuple[str, str]],
        *,
        max_tokens: int,
        temperature: float = 0,
        stop: tuple[str, ...] = (),
    ) -> list[str]:
        decoding, texts = Decoding(max_tokens=max_tokens, stop=stop), list[str]()
        for first in range(0, len(prompts), _AT_ONCE):
            part = prompts[first : first + _AT_ONCE]
            key = [self._identity, list(part), first, max_tokens, temperature, stop]

            def write(part: Sequence[tuple[str, str]] = part, first: int = first) -> list[str]:
                asked = [self._asking(request) + start for request, start in part]
                return self._continue(asked, [s for _, s in part], first, decoding, temperature)

            texts += self._ledger.texts(key, write)
        return texts

    def general_texts(self) -> Iterator[str]:
        """Endless samples. Each has a random first word, or a chat model would only greet."""
        for first in count(0, _GENERAL_TEXTS):

            def write(first: int = first) -> list[str]:
                random = Random(derive_seed(first, "first words"))
                words = random.choices(self._words, k=_GENERAL_TEXTS)
                decoding = Decoding(max_tokens=_GENERAL_TOKENS, stop=())
                return self._continue(words, words, first, decoding, 1)

            yield from self._ledger.texts([self._identity, "general/2", first], write)

    @cached_property
    def _pretrained(self) -> Pretrained:
        files, device = self._files, self._trainer.device
        if not files.info.decoder:
            raise HarnessError(
                f"{self._model.name} is an encoder, and cannot write. Name a decoder as `writer`, "
                "or a file as `general_text`, whichever the stage needs."
            )
        is_exact = device.precision != "fp32" or files.saved_as == "4bit"
        held_as = self._held_as or (files.saved_as if is_exact else "fp32")
        return load_pretrained(files, load_tokenizer(files), held_as, device.kind, device.precision)

    @cached_property
    def _chat(self) -> Chat | None:
        tokenizer, template = self._pretrained.backbone.tokenizer, self._files.chat_template
        assert isinstance(tokenizer, DecoderTokenizer)
        return Chat(template, tokenizer) if template else None

    @cached_property
    def _words(self) -> list[str]:
        """Those that can begin a sentence. After a fragment of a word, a model writes code."""
        tokenizer = self._pretrained.backbone.tokenizer
        pieces = [tokenizer.decode([token]).strip() for token in range(tokenizer.size)]
        words = [piece for piece in dict.fromkeys(pieces) if piece.isalpha()]
        titled = [word for word in words if word.istitle() and len(word) > 3]
        return [f"The {word}" for word in titled[::2]] + titled[1::2] or words

    def _asking(self, request: str) -> str:
        return self._chat.prompt("", [request]) if self._chat else f"{request}\n\n"

    def _continue(
        self,
        texts: Sequence[str],
        starts: Sequence[str],
        first: int,
        decoding: Decoding,
        temperature: float,
    ) -> list[str]:
        """Each start, with what the model wrote after the text that ends in it."""
        backbone, trainer = self._pretrained.backbone, self._trainer
        tokenizer = backbone.tokenizer
        rows = [tokenizer.row(ids) for ids in tokenizer.encode(texts)]
        if (longest := max(map(len, rows)) + decoding.max_tokens) > backbone.max_length:
            raise HarnessError(
                f"A prompt with its reply may have {longest:,} tokens, and the writer "
                f"{self._model.name} takes {backbone.max_length:,}. Use shorter passages, or "
                "another writer."
            )
        ends = (*(self._chat.end_of_turn if self._chat else ()), *tokenizer.end)
        sampler = _Sampler(self._pretrained, decoding, temperature, ends)
        prompts = [(row, Random(derive_seed(first + n, "writing"))) for n, row in enumerate(rows)]
        batches = len(list(trainer.micro_batches(sampler, prompts)))
        with trainer.progress.track(f"{self._model.name} is writing", batches) as advance:

            def write(batch: Sequence[Prompt]) -> list[Tokens]:
                written = sampler.write(batch)
                advance()
                return written

            parts = trainer.evaluate(sampler, prompts, write)
        replies = (ids for part in parts for ids in part)
        # Decoded together, since a token's leading space depends on what stands before it.
        whole = (a + b for a, b in zip(tokenizer.encode(starts), replies, strict=True))
        return [before_stop(tokenizer.decode(ids).strip(), decoding.stop).strip() for ids in whole]


class _Sampler(Generating[Prompt]):
    def __init__(
        self, pretrained: Pretrained, decoding: Decoding, temperature: float, ends: Tokens
    ) -> None:
        super().__init__(pretrained, decoding, ends)
        self._temperature = temperature

    def tokens(self, item: Prompt) -> int:
        return len(item[0])

    def write(self, batch: Sequence[Prompt]) -> list[Tokens]:
        backbone, cache, replies = self.backbone, Cache(), dict[int, Tokens]()

        def next_tokens(numbers: Sequence[int], written: Sequence[Tokens]) -> list[int]:
            so_far = [batch[n][0].ids + ids for n, ids in zip(numbers, written, strict=True)]
            with cache.step():
                states = backbone([Row(ids, len(ids), (len(ids) - 1,)) for ids in so_far])
            tokens = self._draw(backbone.logits(states), [batch[n][1] for n in numbers])
            for number, ids, token in zip(numbers, written, tokens, strict=True):
                replies[number] = ids if token in self._ends else (*ids, token)
            return tokens

        decode(next_tokens, len(batch), backbone.tokenizer, self._decoding, self._ends)
        return [replies[number] for number in range(len(batch))]

    def _draw(self, logits: Tensor, streams: Sequence[Random]) -> list[int]:
        logits = logits[:, : self.backbone.tokenizer.size]
        if not self._temperature:
            return logits.argmax(-1).tolist()
        below = (logits / self._temperature).softmax(-1).cumsum(-1)
        draws = torch.tensor([[stream.random()] for stream in streams]).to(below) * below[:, -1:]
        return torch.searchsorted(below, draws)[:, 0].tolist()
