"""An injector's encoder under the task's head."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import torch
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.injectors import Context, Injector, RetrievingInjector
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.encoder import Batch, Encoder
from .._contracts.nn.rows import indices
from .._model.batching import common_prefix, original_order
from .._model.examples import Encoded
from .._model.heads import Likelihood, head_for
from .._model.pretrained import Pretrained
from .._plugins.combination import Combination
from .trainer import Objective, Trainer


def wrap(injector: Injector, backbone: Backbone, context: Context) -> Encoder:
    if not isinstance(injector, Combination):
        return _with_description_length(injector, backbone).wrap(backbone, context)
    first, second = injector.parts
    return wrap_again(wrap(first, backbone, context), second, context)


def wrap_again(first: Encoder, second: Injector, context: Context) -> Encoder:
    """A combination's second encoder, around the backbone that its first has changed."""
    first.enter_stage(None)
    encoder = wrap(second, first.backbone, context)
    encoder.trains_pretrained_heads &= first.trains_pretrained_heads
    return encoder


def _with_description_length(injector: Injector, backbone: Backbone) -> Injector:
    """The same as `Encoder.description_room`, for an encoder that sets room aside in advance."""
    values = {field.name: getattr(injector, field.name) for field in fields(injector)}
    changed: dict[str, Any] = {
        option: _with_description_length(value, backbone)
        for option, value in values.items()
        if isinstance(value, Injector)
    }
    if isinstance(injector, RetrievingInjector) and injector.description_length is None:
        changed["description_length"] = backbone.max_length // 2
    return replace(injector, **changed) if changed else injector


class TaskModel(Objective[Encoded]):
    def __init__(
        self,
        pretrained: Pretrained,
        injector: Injector,
        context: Context,
        classes: int,
        seed: int,
        encoder: Encoder | None = None,
    ) -> None:
        """`encoder` is given if a stage has made and trained it already."""
        super().__init__()
        start = torch.manual_seed(derive_seed(seed, "encoder")).get_state()
        self.encoder = encoder or wrap(injector, pretrained.backbone, context)
        pretrained.enter_stage(self.encoder, None)
        self.is_random = not torch.equal(start, torch.get_rng_state())
        """Whether its seed has had an effect on it, other than by training."""
        # Seeded apart, so that every injector starts from the same head.
        start = torch.manual_seed(derive_seed(seed, "head")).get_state()
        self.head = head_for(context.shape, classes, pretrained, self.encoder.features)
        self.is_random |= not torch.equal(start, torch.get_rng_state())
        if isinstance(self.head, Likelihood):
            self.head.combine = self.encoder.combine

    @property
    def backbone(self) -> Backbone:
        return self.encoder.backbone

    def forward(self, examples: Sequence[Encoded], terms: list[Tensor] | None = None) -> Tensor:
        """`terms`, if given, collects the encoder's own loss term, summed over rows."""
        scores: Tensor = self.head(self._states(examples, terms), examples)
        return scores

    def _states(self, examples: Sequence[Encoded], terms: list[Tensor] | None) -> Tensor:
        if not self.backbone._pads or self.encoder.inlines_descriptions:
            return self.encode(examples, terms)
        # An injector's steps see all their rows in one padded pass, so those should be alike.
        rows = [example.rows for example in examples]
        lengths = [max(map(len, each)) for each in rows]
        groups = self.backbone._groups(lengths, list(map(len, rows)))
        states = torch.cat([self.encode([examples[i] for i in group], terms) for group in groups])
        order = original_order(groups, [sum(len(row.reads) for row in each) for each in rows])
        return states.index_select(0, indices(order, states.device))

    def encode(self, examples: Sequence[Encoded], terms: list[Tensor] | None = None) -> Tensor:
        """The encoder's states for the examples, as one batch."""
        batch = Batch(
            rows=[row for example in examples for row in example.rows],
            knowledge=[facts for example in examples for facts in example.row_knowledge],
            candidate_lengths=[
                n for e in examples for n in e.candidate_lengths or [0] * len(e.rows)
            ],
        )
        states: Tensor = self.encoder(batch)
        reads = sum(len(row.reads) for row in batch.rows)
        expected = (reads, self.encoder.features or self.backbone.hidden_size)
        has_passes = states.ndim == 3 and isinstance(self.head, Likelihood)
        if (states.shape[::2] if has_passes else states.shape) != expected:
            raise HarnessError(
                f"{type(self.encoder).__name__}.forward gave {list(states.shape)}, and the head "
                f"needs {list(expected)}: one vector for each position in each row's `reads`."
            )
        if terms is not None:
            labels = torch.tensor([label for e in examples for label in _row_labels(e)])
            labels = labels.to(states.device, non_blocking=True)
            term = self.encoder.loss_term(batch, states, labels)
            if term is not None:
                terms.append(term.float().mean() * len(batch.rows))
        return states

    def loss(self, micro_batch: Sequence[Encoded], batch: Sequence[Encoded]) -> Tensor:
        terms = list[Tensor]()
        scores = self(micro_batch, terms)
        labels = torch.tensor([example.label for example in micro_batch], dtype=torch.float32)
        loss = self.head.loss(scores, labels.to(scores.device, non_blocking=True)) / len(batch)
        if not terms:
            return loss
        term = sum(terms, loss.new_zeros(())) / sum(len(example.rows) for example in batch)
        return torch.stack([loss, term])

    def tokens(self, item: Encoded) -> int:
        tokens = list(map(self.encoder.tokens, item.rows, item.row_knowledge))
        if self._shares_prefix(item):
            common = common_prefix(item.rows)
            tokens[1:] = (len(row) - common for row in item.rows[1:])
        return sum(tokens) + self._logits(item)

    def _shares_prefix(self, item: Encoded) -> bool:
        """Whether the example's rows are all that the model reads, and it merges them."""
        encoder = self.encoder
        only_rows = encoder.inlines_descriptions or not any(item.knowledge)
        merges = encoder.shares_prefixes and self.backbone._shares_prefixes
        return merges and only_rows and len(item.knowledge) == 1

    def _logits(self, item: Encoded) -> int:
        return self.logit_tokens(sum(map(len, item.targets))) if self.backbone.decoder else 0

    def counter(self) -> Callable[[Encoded], int]:
        if not self.encoder.shares_descriptions:
            return self.tokens
        counted = set[tuple[int, ...]]()

        def count(item: Encoded) -> int:
            new = [fact for facts in item.knowledge for fact in facts if fact.ids not in counted]
            counted.update(fact.ids for fact in new)
            first, *others = item.rows
            rest = sum(self.encoder.tokens(row, ()) for row in others)
            return self.encoder.tokens(first, new) + rest + self._logits(item)

        return count

    @contextmanager
    def watching(self, trainer: Trainer) -> Iterator[None]:
        """Notes whether scoring draws random numbers."""
        start = trainer.device.random_state()
        yield
        self.is_random |= not all(map(torch.equal, start, trainer.device.random_state()))

    def scores(self, examples: Sequence[Encoded], trainer: Trainer) -> Tensor:
        """`[examples, scores]` on the CPU, with dropout off."""
        order = list(range(len(examples)))
        if self.backbone._pads:  # Neighbours should then be alike.
            order.sort(key=lambda index: self.tokens(examples[index]))
        with self.watching(trainer):
            parts: list[Tensor] = trainer.evaluate(self, [examples[index] for index in order], self)
        by_index = dict(zip(order, (row for part in parts for row in part.cpu()), strict=True))
        rows = [by_index[index] for index in range(len(examples))]
        scores = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-torch.inf)
        if not scores.max(-1).values.isfinite().all():
            raise not_finite(trainer.device.precision == "fp16")
        return scores

    def predict(self, examples: Sequence[Encoded], trainer: Trainer) -> list[float]:
        return self.head.predict(self.scores(examples, trainer), examples)


def not_finite(in_fp16: bool) -> HarnessError:
    fix = "Use --precision bf16 or fp32" if in_fp16 else "If it was trained, try a lower --lr"
    return HarnessError(f"The model's scores are not finite. {fix}.")


def _row_labels(example: Encoded) -> list[float]:
    if len(example.rows) == 1:
        return [0 if example.label is None else example.label]
    return [int(place == example.label) for place in range(len(example.rows))]
