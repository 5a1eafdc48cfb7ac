"""Any stock encoder or decoder as a backbone, on rows that are grouped by length and padded."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, NoReturn, Self, TypeVar

import torch
from torch import Tensor, nn

from .._contracts.errors import HarnessError, PackedOnlyError
from .._contracts.nn.backbone import Backbone, Steps
from .._contracts.nn.rows import Packed, Row, indices
from .._contracts.nn.tokenizer import Tokenizer
from . import config as settings
from .architecture import copy_query, find_layers, find_projections
from .batching import PASS_COST, Tree, group_by_length, in_pieces, merge_prefixes, original_order
from .dropout import Dropout
from .interception import Interception
from .stock import (
    Traits,
    call_rows,
    call_trees,
    find_output_norms,
    find_traits,
    find_used_parameters,
)

Item = TypeVar("Item", Row, Tree)

_LARGEST_TREE = 2048
"""In tokens, since a tree's mask grows with the square of its size."""


class GeneralBackbone(Backbone):
    """transformers' own model, which no code here repeats."""

    def __init__(self, stock: Any, tokenizer: Tokenizer, *, decoder: bool) -> None:
        super().__init__()
        config = stock.config.get_text_config()
        self.stock, self.tokenizer, self.decoder = stock, tokenizer, decoder
        self.hidden_size = config.hidden_size
        self.heads = getattr(config, "num_attention_heads", 1)
        self.dropout = Dropout(settings.hidden_dropout(config))
        self.attention_dropout = settings.attention_dropout(config)
        self.feed_forward_size, self.activation = settings.feed_forward(config)
        self.norm_epsilon = settings.norm_epsilon(config)
        self.max_length = settings.max_length(stock)
        self._output_norms = find_output_norms(stock, find_layers(stock))
        self.pre_norm = not any(self._output_norms)

    def __getattr__(self, name: str) -> Any:
        if name == "words":
            return self.stock.get_input_embeddings()
        if name in ("positions", "types", "embedding_norm", "_layers"):
            self._refuse(name.lstrip("_"))
        return super().__getattr__(name)

    def _refuse(self, name: str) -> NoReturn:
        raise PackedOnlyError(f"backbone.{name}", self.stock.config.model_type)

    @property
    def depth(self) -> int:
        return int(self.stock.config.get_text_config().num_hidden_layers)

    @cached_property
    def traits(self) -> Traits:
        """Found at first use, when a kept model has its weights."""
        traits = find_traits(self.stock)
        if self.decoder and not traits.causal:
            raise HarnessError(
                f"This {self.stock.config.model_type} model sees the tokens that it should "
                "predict, so it cannot be scored as a decoder. Use another model."
            )
        return traits

    def copy(self, layers: int | None = None) -> Self:
        duplicate = copy.deepcopy(self, {id(self.tokenizer): self.tokenizer})
        if layers is not None and layers < self.depth:
            surplus = set(find_layers(duplicate.stock)[max(1, layers) :])
            for module in list(duplicate.stock.modules()):
                if isinstance(module, nn.ModuleList) and surplus & set(module):
                    del module[layers:]
            duplicate.stock.config.get_text_config().num_hidden_layers = layers
            duplicate._output_norms = self._output_norms[:layers]
        return duplicate

    def projections(self, role: Literal["query", "key", "value"]) -> dict[str, nn.Module]:
        return find_projections(self, role)

    def layer_modules(self) -> list[nn.Module]:
        return find_layers(self.stock)

    def used_parameters(self) -> set[nn.Parameter]:
        return find_used_parameters(self.stock)

    def copy_query(self, layer: int) -> nn.Linear:
        layers = find_layers(self.stock)
        return copy_query(layers[layer % len(layers)], self.heads)

    def embed(self, packed: Packed, words: Tensor | None = None) -> Tensor:
        self._refuse("embed")

    def forward(self, rows: Sequence[Row]) -> Tensor:
        if not self.decoder:
            return self.in_groups(lambda group: self.run(self.pack(group)), rows)
        self._check_lengths(rows)
        # A window counts places in the sequence, so a tree must fit inside it.
        window = settings.window(self.stock.config.get_text_config())
        longest = min(_LARGEST_TREE, window or self.max_length, self.max_length)
        trees = merge_prefixes(rows, longest if self.traits.follows_trees else 0)
        return self._in_groups(self._read_trees, trees, apart_above=longest)

    def _read_trees(self, trees: Sequence[Tree]) -> Tensor:
        with self._interception(sum(map(len, trees))).installed():
            states = call_trees(self.stock, trees)
        reads = [line * states.shape[1] + read for line, t in enumerate(trees) for read in t.reads]
        return states.flatten(0, 1).index_select(0, indices(reads, self.device))

    def run(
        self, packed: Packed, steps: Steps | None = None, words: Tensor | None = None
    ) -> Tensor:
        rows = packed.rows
        if not self.traits.ignores_padding and len(set(map(len, rows))) > 1:
            raise HarnessError(
                f"Padding changes what a {self.stock.config.model_type} model computes, so an "
                "injector cannot step between its layers. Use another model."
            )
        places = (packed.owners, packed.positions)
        with self._interception(len(packed.ids), steps, places, words).installed():
            states = call_rows(self.stock, rows)
        return states[tuple(place.index_select(0, packed.reads) for place in places)]

    def _interception(self, tokens: int, *given: Any) -> Interception:
        return Interception(self.stock, self._output_norms, tokens, *given)

    def in_groups(self, read: Callable[[Sequence[Row]], Tensor], rows: Sequence[Row]) -> Tensor:
        return self._in_groups(read, rows, apart_above=self.max_length)

    def _in_groups(
        self, read: Callable[[Sequence[Item]], Tensor], items: Sequence[Item], apart_above: int
    ) -> Tensor:
        """`read` gives a line for each of the items' reads."""

        def grouped(part: Sequence[Item]) -> Tensor:
            groups = [
                side
                for group in self.group(list(map(len, part)))
                for long in (False, True)
                if (side := [i for i in group if (len(part[i]) > apart_above) == long])
            ]
            outputs = torch.cat([read([part[i] for i in group]) for group in groups])
            order = original_order(groups, [len(item.reads) for item in part])
            return outputs.index_select(0, indices(order, self.device))

        self.traits  # noqa: B018  Its trial passes must not fall inside a checkpointed one.
        return in_pieces(grouped, items)

    def group(self, lengths: Sequence[int], rows: Sequence[int] | None = None) -> list[list[int]]:
        """Which items should share a pass."""
        cost = PASS_COST[self.device.type] if self.traits.ignores_padding else 0
        return group_by_length(lengths, cost, rows)
