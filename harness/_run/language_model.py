"""Language modelling: masked LM for an encoder, and next-token prediction for a decoder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.encoder import Batch, Encoder
from .._contracts.nn.rows import Row, indices
from .._contracts.nn.tokenizer import Tokenizer, Tokens
from .._contracts.stages import MaskedLM
from .._contracts.tasks import Example, Prompt, Shape
from .._data.splits import sentences
from .._model.examples import encode_examples
from .._model.pretrained import Pretrained
from .._model.prompting import Prompting, encode_prompts
from .corpus import split_texts
from .stage_training import PreparedStage, stage_schedule
from .trainer import Objective

_CHOSEN, _MASKED, _SWAPPED = 0.15, 0.8, 0.1


@dataclass(frozen=True, slots=True)
class Masked:
    row: Row
    """It reads its first token, and then the chosen positions."""
    targets: Tokens
    unrelated: bool
    """Whether the second segment comes from another text."""


class MaskedTexts:
    """Texts in chunks that fit a row. Taking a chunk draws new masks, and a new pairing."""

    def __init__(
        self, texts: Sequence[str], tokenizer: Tokenizer, max_length: int, *, pairs: bool, seed: int
    ) -> None:
        self.texts, self._tokenizer, self._pairs = len(texts), tokenizer, pairs
        self._random = np.random.default_rng(derive_seed(seed, "masks"))
        self._room = max_length - tokenizer.overhead(2 if pairs else 1)
        parts = [sentences(text) if pairs else [text] for text in texts]
        tokenizer.encode([part for text_parts in parts for part in text_parts])
        self._chunks = [
            (number, chunk)
            for number, text_parts in enumerate(parts)
            for chunk in _chunks(tokenizer.encode(text_parts), self._room)
        ]

    def __len__(self) -> int:
        return len(self._chunks)

    def __getitem__(self, index: int) -> Masked:
        text, chunk = self._chunks[index]
        if not self._pairs:
            return self._mask([chunk[0]], unrelated=False)
        first, second = self._halve(chunk)
        other_text, other = self._chunks[self._random.integers(len(self._chunks))]
        unrelated = other_text != text and (self._random.random() < 0.5 or not second)
        if unrelated:
            second = self._halve(other)[1][: self._room - len(first)]
        return self._mask([first, second], unrelated)

    def _halve(self, chunk: list[Tokens]) -> tuple[Tokens, Tokens]:
        """At a random boundary between sentences, or in the middle of a lone one."""
        tokens = tuple(chain.from_iterable(chunk))
        at = (len(tokens) + 1) // 2
        if len(chunk) > 1:
            at = sum(map(len, chunk[: self._random.integers(1, len(chunk))]))
        return tokens[:at], tokens[at:]

    def _mask(self, segments: list[Tokens], unrelated: bool) -> Masked:
        """Choose 15% of the tokens: mask 80% of those, swap 10% and keep 10%."""
        row = self._tokenizer.row(*segments)
        words = list(range(1, row.first_segment - 1))
        if len(segments) == 2:
            words += range(len(row) - 1 - len(segments[1]), len(row) - 1)
        chosen = self._random.permutation(words)[: max(1, round(_CHOSEN * len(words)))].tolist()
        ids = list(row.ids)
        for position, draw in zip(chosen, self._random.random(len(chosen)), strict=True):
            if draw < _MASKED:
                ids[position] = self._tokenizer.mask_id
            elif draw < _MASKED + _SWAPPED:
                ids[position] = int(self._random.integers(self._tokenizer.size))
        targets = tuple(row.ids[position] for position in chosen)
        return Masked(Row(tuple(ids), row.first_segment, (0, *chosen)), targets, unrelated)


def _chunks(parts: Sequence[Tokens], room: int) -> Iterator[list[Tokens]]:
    """Runs of whole sentences, so that the end of a long text is trained on too."""
    chunk: list[Tokens] = []
    for part in parts:
        for start in range(0, len(part), room):
            fragment = part[start : start + room]
            if sum(map(len, chunk)) + len(fragment) > room:
                yield chunk
                chunk = []
            chunk.append(fragment)
    if chunk:
        yield chunk


class CausalTexts:
    """Texts in chunks that fit a row, where each token is read to predict the next."""

    def __init__(self, texts: Sequence[str], tokenizer: Tokenizer, max_length: int) -> None:
        self.texts, self._items = len(texts), list[Masked]()
        for tokens in tokenizer.encode(texts):
            ids = (*tokenizer.row(tokens).ids, *tokenizer.end) if tokens else ()
            # Chunks overlap by a token, so that every token but the first is predicted.
            for start in range(0, len(ids) - 1, max_length):
                targets = ids[start + 1 : start + 1 + max_length]
                row = Row(ids[start : start + len(targets)], len(targets), (*range(len(targets)),))
                self._items.append(Masked(row, targets, unrelated=False))

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Masked:
        return self._items[index]


_FROM_THE_SPAN_ON = Prompting(Prompt("{before}", "{choice}{after}"))


class SpanTexts(list[Masked]):
    """Each text is laid out as a cloze question is, with its span as the only candidate."""

    def __init__(
        self,
        texts: Sequence[str],
        spans: Mapping[str, tuple[int, int]],
        backbone: Backbone,
        max_length: int,
    ) -> None:
        self.texts, tokenizer = len(texts), backbone.tokenizer
        examples = [Example(t, choices=(t[slice(*spans[t])],), blank=spans[t]) for t in texts]
        if backbone.decoder:
            encoded = encode_prompts(examples, _FROM_THE_SPAN_ON, tokenizer, max_length)
        else:
            encoded = encode_examples(examples, Shape.CLOZE, tokenizer, max_length)
        for example in encoded:
            [row], [targets] = example.rows, example.targets
            row = row if backbone.decoder else replace(row, reads=(0, *row.reads))
            self.append(Masked(row, targets, unrelated=False))


class MaskedModel(Objective[Masked]):
    def __init__(
        self, pretrained: Pretrained, *, next_sentence: bool, encoder: Encoder | None = None
    ) -> None:
        super().__init__()
        assert pretrained.vocabulary is not None, "planning rules such a model out"
        if encoder and encoder.features:
            raise HarnessError("A wrapped MaskedLM stage needs token states, and not `features`.")
        self._backbone, self.vocabulary = pretrained.backbone, pretrained.vocabulary
        self.encoder = encoder
        self.next_sentence: torch.nn.Module | None = None
        if next_sentence and pretrained.pooler and pretrained.next_sentence:
            parts = (pretrained.pooler, torch.nn.Tanh(), pretrained.next_sentence)
            self.next_sentence = torch.nn.Sequential(*parts)

    @property
    def backbone(self) -> Backbone:
        return self._backbone

    def losses(self, micro_batch: Sequence[Masked], batch: Sequence[Masked]) -> Tensor:
        """The micro-batch's shares of the masked-LM loss and of any next-sentence loss."""
        counts = (sum(len(item.targets) for item in batch), len(batch))
        parts = zip(self.each_loss(micro_batch), counts, strict=False)
        return torch.stack([losses.sum() / count for losses, count in parts])

    def states(self, items: Sequence[Masked]) -> tuple[Tensor, Tensor]:
        """Those that predict the target tokens, and those of an encoder's [CLS]."""
        rows = [item.row for item in items]
        states = (
            self.encoder(Batch(rows, [()] * len(rows))) if self.encoder else self.backbone(rows)
        )
        reads = np.array([read for item in items for read in item.row.reads])
        is_first = (reads == 0) & (not self.backbone.decoder)
        words, first = (indices(np.flatnonzero(w), states.device) for w in (~is_first, is_first))
        return states.index_select(0, words), states.index_select(0, first)

    def each_loss(self, items: Sequence[Masked]) -> list[Tensor]:
        """That of each target token, and then any next-sentence loss of each item."""
        words, first = self.states(items)

        def losses(head: torch.nn.Module, states: Tensor, targets: Sequence[int]) -> Tensor:
            with self.backbone._autocast():
                return cross_entropy(
                    head(states), indices(targets, states.device), reduction="none"
                )

        found = [losses(self.vocabulary, words, [t for item in items for t in item.targets])]
        if self.next_sentence:
            found.append(losses(self.next_sentence, first, [item.unrelated for item in items]))
        return found

    def loss(self, micro_batch: Sequence[Masked], batch: Sequence[Masked]) -> Tensor:
        return self.losses(micro_batch, batch).sum()

    def tokens(self, item: Masked) -> int:
        # A small model's logits outweigh its layers, so they count too.
        tokens = self.encoder.tokens(item.row, ()) if self.encoder else len(item.row)
        return tokens + self.logit_tokens(len(item.targets))


def prepare_masked_lm(
    pretrained: Pretrained, stage: MaskedLM, seed: int, encoder: Encoder | None = None
) -> PreparedStage[Masked]:
    model = MaskedModel(pretrained, next_sentence=stage.next_sentence, encoder=encoder)
    pairs, tokenizer = bool(model.next_sentence), model.backbone.tokenizer
    schedule = stage_schedule(stage, model.backbone)
    # A text with a span cannot be split, and cutting it could take away the fact's subject.
    length = model.backbone.max_length if stage.spans else schedule.max_length
    length = encoder.text_length(length) if encoder else length
    if stage.spans and (pairs or len(stage.spans) != len(stage.texts)):
        raise HarnessError(
            "A MaskedLM stage with `spans` needs one per text, and no next_sentence."
        )
    spans = dict(zip(stage.texts, stage.spans, strict=False))

    def rows(texts: Sequence[str]) -> SpanTexts | CausalTexts | MaskedTexts:
        if spans:
            return SpanTexts(texts, spans, model.backbone, length)
        if model.backbone.decoder:
            return CausalTexts(texts, tokenizer, length)
        return MaskedTexts(texts, tokenizer, length, pairs=pairs, seed=seed)

    held_out, training = map(rows, split_texts(stage, seed))
    if not (len(held_out) and len(training)):
        raise HarnessError(
            "Masked LM needs two texts or more that repeat no scored passage. Use a larger "
            "knowledge source."
        )
    report = {
        "next_sentence": pairs,
        "texts": training.texts,
        "texts_available": len(stage.texts),
        "held_out_texts": held_out.texts,
    }
    return PreparedStage(
        model,
        training,
        held_out,
        lambda *given: model.losses(*given)[0],
        schedule,
        seed,
        report,
        stage.until,
    )
