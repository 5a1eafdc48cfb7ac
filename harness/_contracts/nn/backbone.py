"""The pretrained model as an injector sees it. `_model` has the implementation."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from .packing import Packed
from .rows import Row
from .tokenizer import Tokenizer


class Layer(nn.Module):
    """One transformer layer, in two halves so that an injector can step in between.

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


class Backbone(nn.Module):
    """The pretrained encoder without a head. `backbone(rows)` runs it.

    To step between its layers, call `pack`, then `embed`, and then each of `layers` in turn.
    """

    tokenizer: Tokenizer
    words: nn.Embedding
    positions: nn.Embedding
    types: nn.Embedding | None
    embedding_norm: nn.LayerNorm
    dropout: Any
    """Applied to the embeddings. Its `rate` is the model's hidden dropout rate."""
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

    def copy(self, layers: int | None = None) -> Self:
        """A copy with parameters of its own, and with all the layers or the first few."""
        raise NotImplementedError

    def pack(self, rows: Sequence[Row]) -> Packed:
        """Lay the rows end to end on the model's device."""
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
