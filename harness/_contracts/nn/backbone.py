"""The pretrained model as an injector sees it. `_model` has the two implementations."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self, cast

import torch
from torch import Tensor, nn

from ..errors import HarnessError
from .rows import Packed, Row
from .tokenizer import Tokenizer


class Layer(nn.Module):
    """One layer of the packed backbone, in two halves so that an injector can step in between.

    With `attended = layer.attend(states, packed)`, its output is
    `layer.output_norm(attended + layer.mlp(attended))`.
    """

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_output: nn.Linear
    attention_norm: nn.LayerNorm
    mlp: nn.Sequential
    output_norm: nn.LayerNorm
    heads: int

    def attend(self, states: Tensor, packed: Packed, *, reads_only: bool = False) -> Tensor:
        """Self-attention with its residual and norm: `[tokens, hidden]`, or `[reads, hidden]`."""
        raise NotImplementedError

    def forward(self, states: Tensor, packed: Packed, *, reads_only: bool = False) -> Tensor:
        attended = self.attend(states, packed, reads_only=reads_only)
        return cast(Tensor, self.output_norm(attended + self.mlp(attended)))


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


class Backbone(nn.Module):
    """The pretrained model without a head. `backbone(rows)` runs it.

    To step between its layers, give `run` what `pack` returns, and your `Steps`. Only the packed
    backbone has `embed`, `layers`, `positions`, `types` and `embedding_norm`.
    """

    tokenizer: Tokenizer
    words: nn.Embedding
    positions: nn.Embedding
    types: nn.Embedding | None
    embedding_norm: nn.LayerNorm
    dropout: Any
    """Its `rate` is the model's hidden dropout rate."""
    decoder: bool = False
    """Whether a token sees only those before it."""
    pre_norm: bool = False
    """Whether the states between layers are not normalised, so that their scale varies."""
    heads: int
    attention_dropout: float
    feed_forward_size: int
    activation: str
    """The feed-forward sublayers' function, as a key of transformers' `ACT2FN`."""
    norm_epsilon: float
    hidden_size: int
    max_length: int
    """The longest row that the model takes, in tokens."""
    _layers: nn.ModuleList

    @property
    def layers(self) -> list[Layer]:
        """The transformer layers. Changing the list, as in `layers[i] = ...`, changes the model."""
        return _LayerList(self)

    @layers.setter
    def layers(self, layers: Iterable[Layer]) -> None:
        self._layers = nn.ModuleList(layers)

    def __setattr__(self, name: str, value: Any) -> None:
        # nn.Module would register a ModuleList under this name, and never call the setter.
        assign = object.__setattr__ if name == "layers" else nn.Module.__setattr__
        assign(self, name, value)

    @property
    def device(self) -> torch.device:
        return self.words.weight.device

    @property
    def depth(self) -> int:
        """The number of layers."""
        return len(self._layers)

    def copy(self, layers: int | None = None) -> Self:
        """A copy with parameters of its own, and with all the layers or the first few."""
        raise NotImplementedError

    def embeddings_alone(self) -> "Backbone":
        """For an encoder that takes nothing else of the model: only `words` and the tokenizer."""
        alone = Backbone()
        for name in ("tokenizer", "words", "dropout", "decoder", "hidden_size", "max_length"):
            setattr(alone, name, getattr(self, name))
        alone.layers = []
        return alone

    def projections(self, role: Literal["query", "key", "value"]) -> dict[str, nn.Module]:
        """The attention's linear layers for that role, by name. A fused one has every role."""
        raise NotImplementedError

    def layer_modules(self) -> list[nn.Module]:
        """The layers of either backbone, to look into. A few models have no separate ones."""
        return list(self._layers)

    def used_parameters(self) -> set[nn.Parameter]:
        """The trainable parameters that a gradient reaches from the output for a short text."""
        return {parameter for parameter in self.parameters() if parameter.requires_grad}

    def copy_query(self, layer: int) -> nn.Linear:
        """A new linear layer that starts as that layer's query projection."""
        raise NotImplementedError

    def pack(self, rows: Sequence[Row]) -> Packed:
        """Lay the rows end to end on the model's device."""
        self._check_lengths(rows)
        return Packed(rows, self.device)

    def _check_lengths(self, rows: Sequence[Row]) -> None:
        if (longest := max(map(len, rows))) > self.max_length:
            raise HarnessError(
                f"A row has {longest} tokens, and the model takes {self.max_length}. "
                "An encoder that adds tokens leaves room for them with text_length()."
            )

    def run(
        self, packed: Packed, steps: Steps | None = None, words: Tensor | None = None
    ) -> Tensor:
        """One pass, which gives `[reads, hidden]`. `words` replaces the word embeddings."""
        raise NotImplementedError

    def in_groups(self, read: Callable[[Sequence[Row]], Tensor], rows: Sequence[Row]) -> Tensor:
        """`read(rows)`, in groups that fit the token budget and need little padding.

        `read` must treat rows separately, and give one line for each of their `reads`.
        """
        raise NotImplementedError

    def embed(self, packed: Packed, words: Tensor | None = None) -> Tensor:
        """The first layer's input, `[tokens, hidden]`. `words` replaces the word embeddings."""
        raise NotImplementedError

    def forward(self, rows: Sequence[Row]) -> Tensor:
        """The final hidden states at the rows' `reads` positions: `[reads, hidden]`."""
        raise NotImplementedError


def _writing_through(change: Callable[..., Any]) -> Callable[..., Any]:
    def method(layers: "_LayerList", /, *arguments: Any) -> Any:
        outcome = change(layers, *arguments)
        layers.backbone.layers = layers
        return outcome

    return method


class _LayerList(list[Layer]):
    """Not the ModuleList itself, which an encoder that keeps it would register a second time."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(cast(Iterable[Layer], backbone._layers))
        self.backbone = backbone

    __setitem__ = _writing_through(list.__setitem__)
    __delitem__ = _writing_through(list.__delitem__)
    append = _writing_through(list.append)
    extend = _writing_through(list.extend)
    insert = _writing_through(list.insert)
    pop = _writing_through(list.pop)
    remove = _writing_through(list.remove)
    reverse = _writing_through(list.reverse)
