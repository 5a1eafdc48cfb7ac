"""The pretrained model as an injector sees it, which is the same for every architecture."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from ..errors import HarnessError
from .roles import Role, copy_query, find_projections
from .rows import Packed, Row
from .tokenizer import Tokenizer


class Added(NamedTuple):
    """Vectors to add at some tokens."""

    tokens: Tensor
    """Places among the packed tokens."""
    values: Tensor


class Memory(NamedTuple):
    """Keys and values that every token of a row attends to, in one softmax with the text."""

    query: Callable[[Tensor], Tensor]
    """Gives the queries for them from the attention's input. No position is applied."""
    keys: Tensor
    values: Tensor
    """Both are `[rows, entries, heads × size]`."""
    bias: Tensor
    """`[rows, entries]`, added to their logits. It is -inf for padding."""


class Prefix(NamedTuple):
    """A decoder's keys and values for tokens that stand before each row.

    Each layer has `[rows, heads, tokens, size]`, padded on the left. One row may stand for all.
    """

    keys: Sequence[Tensor]
    values: Sequence[Tensor]
    lengths: Sequence[int]


class Steps:
    """What an injector does at each layer during `Backbone.run`. Override what you need.

    Layers count from 0, and `states` is the layer's input, `[tokens, hidden]`.
    """

    def before(self, layer: int, states: Tensor) -> Tensor:
        """Read the states that the embeddings or the layer below gave, or return others."""
        return states

    def added(self, layer: int, states: Tensor) -> Added | None:
        """A term for the layer's last residual sum, which a post-norm layer then normalises."""
        return None

    def memory(self, layer: int) -> Memory | None:
        """More keys and values for the layer's attention."""
        return None


class _ReadError(Exception):
    """Ends a pass that has given all that is wanted of it."""


class Backbone(nn.Module):
    """The pretrained model. `backbone(rows)` runs it, and `logits` applies its own head.

    To step between its layers, give `run` what `pack` returns, and your `Steps`.
    """

    tokenizer: Tokenizer
    words: nn.Embedding
    dropout: Any
    """Its `rate` is the model's hidden dropout rate."""
    dtype: torch.dtype = torch.float32
    """That of the weights as they were loaded, and of the products with them.

    A weight becomes fp32 when it is trained. The states and logits that you get are always fp32.
    """
    decoder: bool = False
    """Whether a token sees only those before it."""
    pre_norm: bool = False
    """Whether the states between layers are not normalised, so that their scale varies."""
    depth: int = 0
    """The number of layers."""
    heads: int
    attention_dropout: float
    feed_forward_size: int
    activation: str
    """The feed-forward sublayers' function, as a key of transformers' `ACT2FN`."""
    norm_epsilon: float
    hidden_size: int
    max_length: int
    """The longest row that the model takes, in tokens."""

    _head: tuple[nn.Module, ...] = ()
    """The language-model head. A tuple keeps it out of the parameters until an encoder asks."""
    _offers_logits = True
    _saved_weights: Callable[[], dict[str, Tensor]] = dict
    """Reads the pretrained weights from the model's files, by their names here."""

    @property
    def device(self) -> torch.device:
        return self.words.weight.device

    def forward(self, rows: Sequence[Row]) -> Tensor:
        """The final hidden states at the rows' `reads` positions: `[reads, hidden]`."""
        return self.in_groups(self._read_rows, rows)

    def pack(self, rows: Sequence[Row]) -> Packed:
        """Lay the rows end to end on the model's device."""
        self._check_lengths(rows)
        return Packed(rows, self.device)

    def run(
        self, packed: Packed, steps: Steps | None = None, words: Tensor | None = None
    ) -> Tensor:
        """One pass, which gives `[reads, hidden]`. `words` replaces the word embeddings."""
        raise NotImplementedError

    @property
    def takes_prefix(self) -> bool:
        """Whether `prefix` and `run_after` work, as they do for a decoder with plain attention."""
        return False

    def prefix(self, rows: Sequence[Row]) -> Prefix:
        """The keys and values of the rows' tokens, with no gradient."""
        raise NotImplementedError

    def run_after(self, prefix: Prefix, packed: Packed, steps: Steps | None = None) -> Tensor:
        """Like `run`, for rows that continue the prefix. Their positions count on from it."""
        raise NotImplementedError

    def in_groups(self, read: Callable[[Sequence[Row]], Tensor], rows: Sequence[Row]) -> Tensor:
        """`read(rows)`, in groups that fit the token budget and need little padding.

        `read` must treat rows separately, and give one line for each of their `reads`.
        """
        raise NotImplementedError

    def logits(self, states: Tensor) -> Tensor:
        """The pretrained language-model head on final states: `[reads, vocabulary]`.

        An encoder that calls this sets `uses_logits`. An `Edit` stage can always call it.
        """
        if not self._offers_logits:
            raise HarnessError(
                "An encoder that calls backbone.logits() must set `uses_logits = True` in its "
                "class, so that the language-model head is trained and kept with it."
            )
        with self._autocast():
            logits: Tensor = self._require_head()(states)
        return logits.float()

    def layer_modules(self) -> list[nn.Module]:
        """The layers, for their parameters. ALBERT has one for all, and a few models have none."""
        return []

    def projections(self, role: Role, layer: int | None = None) -> dict[str, nn.Module]:
        """The linear layers that have this role, by name and in order: all, or those of one layer.

        A fused projection serves as query, key and value. A gated MLP has one or two inputs, and a
        mixture has only its shared experts. Their hooks see every token, in a shape that depends on
        the model: use `inputs` to read some tokens, and `weight_matrix` for the weights.
        """
        names = {module: name for name, module in self.named_modules()}
        layers = (self.layer_modules() or [self]) if layer is None else [self._layer(layer)]
        found = (module for each in layers for module in find_projections(each, role).values())
        return {names[module]: module for module in found}

    def inputs(self, projection: nn.Module | Sequence[nn.Module], rows: Sequence[Row]) -> Tensor:
        """What one of the `projections` is given at the rows' `reads`: `[reads, inputs]`.

        The inputs of several stand side by side. Without gradients, no later layer runs.
        """
        modules = [projection] if isinstance(projection, nn.Module) else projection
        can_stop = not torch.is_grad_enabled() and len(self.layer_modules()) == self.depth

        def read(group: Sequence[Row]) -> Tensor:
            packed, seen = self.pack(group), {module: list[Tensor]() for module in modules}

            def note(module: nn.Module, given: tuple[Tensor, ...]) -> None:
                seen[module].append(given[0].flatten(0, -2))
                if can_stop and all(seen.values()):
                    raise _ReadError

            with suppress(_ReadError), ExitStack() as hooks:
                for module in modules:
                    hooks.enter_context(module.register_forward_pre_hook(note))
                self.run(packed)
            if calls := [len(own) for own in seen.values() if len(own) != 1]:
                raise HarnessError(
                    f"The model calls this module {calls[0]} times in a pass, and inputs() needs "
                    "one call. Give it a projection of this backbone that layers do not share."
                )

            def at_reads(tokens: Tensor) -> Tensor:
                if len(tokens) != len(packed.ids):
                    tokens = packed.unpad(torch.unflatten(tokens, 0, packed.real.shape))
                return tokens.index_select(0, packed.reads).float()

            return torch.cat([at_reads(tokens) for [tokens] in seen.values()], dim=1)

        return self.in_groups(read, rows)

    def copy_query(self, layer: int) -> nn.Linear:
        """A new linear layer that starts as that layer's query projection."""
        return copy_query(self._layer(layer), self.heads)

    def used_parameters(self) -> set[nn.Parameter]:
        """The trainable parameters that a gradient reaches from the output for a short text."""
        return {parameter for parameter in self.parameters() if parameter.requires_grad}

    def copy(self, layers: int | None = None) -> Self:
        """A copy with parameters of its own, and with all the layers or the first few."""
        shared: dict[int, Any] = {id(part): part for part in (self.tokenizer, self._saved_weights)}
        if self._head and not self._offers_logits:
            shared[id(self._head)] = ()
        duplicate = copy.deepcopy(self, shared)
        if layers is not None and layers < self.depth:
            duplicate._keep_layers(layers)
            duplicate.depth = layers
        return duplicate

    def embeddings_alone(self) -> "Backbone":
        """For an encoder that takes nothing else of the model: only `words` and the tokenizer."""
        alone = Backbone()
        kept = ("tokenizer", "words", "dropout", "dtype", "decoder", "hidden_size", "max_length")
        for name in kept:
            setattr(alone, name, getattr(self, name))
        return alone

    # The rest is for the harness.

    @property
    def _pads(self) -> bool:
        """Whether rows of different lengths are padded when they share a pass."""
        return False

    @property
    def _shares_prefixes(self) -> bool:
        """Whether `forward` computes the common prefix of neighbouring rows once."""
        return False

    @property
    def _is_plain(self) -> bool:
        """Whether it reads prompts without padding, and decodes with our own attention."""
        return False

    def _read_rows(self, rows: Sequence[Row]) -> Tensor:
        return self.run(self.pack(rows))

    def _groups(self, lengths: Sequence[int], rows: Sequence[int] | None = None) -> list[list[int]]:
        """Which items should share a pass. `rows` says how many rows of its length each has."""
        return [list(range(len(lengths)))]

    def _keep_layers(self, count: int) -> None:
        raise NotImplementedError

    def _enter_encoder(self, *, uses_logits: bool) -> None:
        """The head becomes a part of the backbone only on request, or it would be stored unused."""
        if uses_logits:
            self.vocabulary = self._require_head()
        self._offers_logits = "vocabulary" in self._modules

    def _require_head(self) -> nn.Module:
        if not self._head:
            raise HarnessError(
                "The injector needs logits, and the model was saved without its language-model "
                "head. Use a model that has it."
            )
        return self._head[0]

    def _layer(self, number: int) -> nn.Module:
        layers = self.layer_modules()
        if not (layers and -self.depth <= number < self.depth):
            raise HarnessError(
                f"The model has no layer {number}: it has {self.depth if layers else 0} separate "
                "layers, which count from 0."
            )
        return layers[number % len(layers)]

    def _autocast(self) -> AbstractContextManager[Any]:
        """Weights in half precision need autocast, since trained ones beside them are fp32."""
        if self.dtype == torch.float32 or torch.is_autocast_enabled(self.device.type):
            return nullcontext()
        return torch.autocast(self.device.type, self.dtype)

    def _check_lengths(self, rows: Sequence[Row]) -> None:
        if (longest := max(map(len, rows))) > self.max_length:
            raise HarnessError(
                f"A row has {longest} tokens, and the model takes {self.max_length}. "
                "An encoder that adds tokens leaves room for them with text_length()."
            )
