"""Any stock encoder or decoder as a backbone, and the trials that show how it may be run."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.nn.backbone import Backbone, Prefix, Steps
from .._contracts.nn.rows import Packed, Row, indices
from .._contracts.nn.tokenizer import Tokenizer
from . import architecture
from .attention import Sequences
from .batching import (
    PASS_COST,
    Tree,
    across_devices,
    group_by_length,
    in_pieces,
    merge_prefixes,
    original_order,
)
from .bert import Dropout
from .caching import ACTIVE_CACHE, Reader
from .casting import in_fp32
from .passes import Pass, first_output
from .prefixes import read_prefix

Item = TypeVar("Item", Row, Tree)

_LARGEST_TREE = 2048
"""In tokens, since a tree's mask grows with the square of its size."""


class StockBackbone(Backbone):
    """transformers' own model, which no code here repeats.

    Rows lie end to end if trials show that to be exact. If not, they are grouped and padded.
    """

    def __init__(self, stock: Any, tokenizer: Tokenizer, *, decoder: bool) -> None:
        super().__init__()
        config = stock.config.get_text_config()
        self.stock, self.tokenizer, self.decoder = stock, tokenizer, decoder
        self.depth, self.hidden_size = config.num_hidden_layers, config.hidden_size
        self.heads = getattr(config, "num_attention_heads", 1)
        self.dropout = Dropout(architecture.hidden_dropout(config))
        self.attention_dropout = architecture.attention_dropout(config)
        self.feed_forward_size, self.activation = architecture.feed_forward(config)
        self.norm_epsilon = architecture.norm_epsilon(config)
        self.max_length = architecture.max_length(stock)
        layers = architecture.find_layers(stock)
        self._layers = list(zip(layers, _output_norms(stock, layers), strict=True))
        self.pre_norm = not any(norm for _, norm in self._layers)

    def __getattr__(self, name: str) -> Any:
        # As an attribute, it would be stored under two names.
        return self.stock.get_input_embeddings() if name == "words" else super().__getattr__(name)

    def layer_modules(self) -> list[nn.Module]:
        return [layer for layer, _ in self._layers]

    def _keep_layers(self, count: int) -> None:
        surplus = set(self.layer_modules()[max(1, count) :])
        for module in list(self.stock.modules()):
            if isinstance(module, nn.ModuleList) and surplus & set(module):
                del module[count:]
        config = self.stock.config.get_text_config()
        # Gemma 4 divides one embedding among that many layers.
        if not getattr(config, "hidden_size_per_layer_input", None):
            config.num_hidden_layers = count
        del self._layers[count:]

    def used_parameters(self) -> set[nn.Parameter]:
        """The leaves of a trial pass's graph, which keeps no activation and gets no gradient."""
        forget = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda saved: saved)
        with trying(self.stock), torch.enable_grad(), forget:
            waiting, seen = [_read(self.stock, [_LONG]).grad_fn], set()
        while waiting:
            if (node := waiting.pop()) is not None and node not in seen:
                seen.add(node)
                waiting += (earlier for earlier, _ in node.next_functions)
        return {node.variable for node in seen if hasattr(node, "variable")}

    @cached_property
    def _traits(self) -> "Traits":
        """Found at first use, when a kept model has its weights."""
        traits = find_traits(self.stock)
        if self.decoder and not traits.causal:
            raise HarnessError(
                f"This {self.stock.config.model_type} model sees the tokens that it should "
                "predict, so it cannot be scored as a decoder. Use another model."
            )
        return traits

    @property
    def _pads(self) -> bool:
        return not self._traits.end_to_end

    @property
    def _shares_prefixes(self) -> bool:
        return self._traits.follows_trees

    @cached_property
    def _trusted_length(self) -> int:
        """Up to this length, what short trial rows show holds. Longer rows run apart and padded."""
        config = self.stock.config.get_text_config()
        # A padded tree's mask replaces the model's own, which has the window.
        window = architecture.window(config) if self._pads else None
        return min(filter(None, (window, architecture.plain_length(config), self.max_length)))

    def forward(self, rows: Sequence[Row]) -> Tensor:
        if not self.decoder:
            return self.in_groups(partial(across_devices, self._read_rows), rows)
        self._check_lengths(rows)
        if (cache := ACTIVE_CACHE.get()) and self._can_cache(rows):
            with self._autocast():
                return cache.reader(self._reader()).read(rows)
        trees = merge_prefixes(rows, self._largest_tree)
        return self._in_groups(partial(across_devices, self._read_trees), trees)

    @property
    def _largest_tree(self) -> int:
        return min(_LARGEST_TREE, self._trusted_length) if self._shares_prefixes else 0

    def _reader(self) -> Reader:
        return Reader(self.stock, self._is_plain, self._largest_tree)

    def _can_cache(self, rows: Sequence[Row]) -> bool:
        plain = architecture.plain_length(self.stock.config.get_text_config()) or self.max_length
        return all(r.reads == (len(r) - 1,) and len(r) <= plain for r in rows) and self._caches

    @cached_property
    def _caches(self) -> bool:
        return self._is_plain or (self._traits.causal and has_exact_cache(self.stock))

    @cached_property
    def _is_plain(self) -> bool:
        fits = self._traits.end_to_end and self.takes_prefix
        return fits and has_exact_cache(self.stock, is_plain=True)

    @cached_property
    def takes_prefix(self) -> bool:
        return self.decoder and self._traits.causal and has_exact_prefix(self.stock)

    def prefix(self, rows: Sequence[Row]) -> Prefix:
        if not self.takes_prefix:
            raise HarnessError(
                f"A {self.stock.config.model_type} model keeps more than keys and values of its "
                "earlier tokens, so it takes no prefix of them. Use another model."
            )
        self._check_lengths(rows)
        with self._autocast():
            return read_prefix(self.stock, [row.ids for row in rows])

    def run_after(self, prefix: Prefix, packed: Packed, steps: Steps | None = None) -> Tensor:
        rows, cache = packed.rows, ACTIVE_CACHE.get()
        # The cache pads between the prefix and a shorter row, and a window would count that.
        window = architecture.window(self.stock.config.get_text_config())
        with self._autocast():
            if cache and not (steps or window) and self._can_cache(rows):
                return cache.reader(self._reader()).read(rows, prefix)
            sequences = Sequences(packed)
            return Pass(self.stock, sequences, False, self._layers, steps, prefix=prefix).read()

    def _read_trees(self, trees: Sequence[Tree]) -> Tensor:
        packed = Packed([tree.row for tree in trees], self.device)
        return self._pass(Sequences(packed, trees if any(t.branches for t in trees) else ()))

    def run(
        self, packed: Packed, steps: Steps | None = None, words: Tensor | None = None
    ) -> Tensor:
        if not self._traits.ignores_padding and len(set(map(len, packed.rows))) > 1:
            raise HarnessError(
                f"Padding changes what a {self.stock.config.model_type} model computes, so an "
                "injector cannot step between its layers. Use another model."
            )
        return self._pass(Sequences(packed), steps, words)

    def _pass(self, sequences: Sequences, *given: Any) -> Tensor:
        padded = self._pads or max(map(len, sequences.packed.rows)) > self._trusted_length
        with self._autocast():
            return Pass(self.stock, sequences, not padded, self._layers, *given).read()

    def in_groups(self, read: Callable[[Sequence[Row]], Tensor], rows: Sequence[Row]) -> Tensor:
        return self._in_groups(read, rows)

    def _in_groups(self, read: Callable[[Sequence[Item]], Tensor], items: Sequence[Item]) -> Tensor:
        """`read` gives a line for each of the items' reads."""
        trusted = self._trusted_length  # Its trial passes must not fall inside a checkpointed one.

        def grouped(part: Sequence[Item]) -> Tensor:
            is_long = [len(item) > trusted for item in part].__getitem__
            groups = [
                list(side)
                for group in self._groups(list(map(len, part)))
                for _, side in groupby(sorted(group, key=is_long), is_long)
            ]
            outputs = torch.cat([read([part[i] for i in group]) for group in groups])
            order = original_order(groups, [len(item.reads) for item in part])
            return outputs.index_select(0, indices(order, self.device))

        return in_pieces(grouped, items)

    def _groups(self, lengths: Sequence[int], rows: Sequence[int] | None = None) -> list[list[int]]:
        if not self._pads:
            return super()._groups(lengths)
        cost = PASS_COST[self.device.type] if self._traits.ignores_padding else 0
        return group_by_length(lengths, cost, rows)


@dataclass(frozen=True)
class Traits:
    """What trial rows show of a model, which its config does not say."""

    causal: bool
    """Whether no token sees those after it."""
    ignores_padding: bool
    """False for a model that mixes padding into the text, as a convolution does."""
    end_to_end: bool
    """Whether tokens mix only in an attention function that we can supply."""
    follows_trees: bool
    """Whether a mask and positions alone decide what a token sees, as merging prefixes needs."""


_SHORT, _LONG = (
    Row(ids, len(ids)).reading_all() for ids in ((5, 6, 7, 8), (5, 6, 9, 10, 11, 12, 13))
)
"""Two trial rows, with a common prefix."""


def find_traits(stock: Any) -> Traits:
    rows = [_LONG, _SHORT]
    with trying(stock):
        long, short = (_read(stock, [row]) for row in rows)
        expected = torch.cat([long, short])

        def is_exact(*, end_to_end: bool, merged: bool) -> bool:
            try:
                return _alike(expected, _read(stock, rows, end_to_end=end_to_end, merged=merged))
            except torch.OutOfMemoryError:
                raise
            except Exception:  # Each model refuses a mask that it cannot take in its own way.
                return False

        causal = _alike(short[:2], long[:2])
        ignores_padding = _alike(short, _read(stock, rows)[len(long) :])
        end_to_end = ignores_padding and is_exact(end_to_end=True, merged=False)
        follows_trees = causal and is_exact(end_to_end=end_to_end, merged=True)
    return Traits(causal, ignores_padding, end_to_end, follows_trees)


def has_exact_cache(stock: Any, *, is_plain: bool = False) -> bool:
    """Whether its cache survives padding on the left, and a row's leaving the batch."""
    steps = [[(_LONG, 5), (_SHORT, 2)], [(_LONG, 6), (_SHORT, 3)], [(_SHORT, 4)]]
    with trying(stock):
        whole = {row: _read(stock, [row]) for row in (_LONG, _SHORT)}
        reader = Reader(stock, is_plain)
        try:
            cached = [reader.read([Row(row.ids[:n], n) for row, n in step]) for step in steps]
        except torch.OutOfMemoryError:
            raise
        except Exception:  # A recurrent model has a cache of another kind, or none.
            return False
    expected = torch.stack([whole[row][length - 1] for step in steps for row, length in step])
    return _alike(expected, torch.cat(cached))


def has_exact_prefix(stock: Any) -> bool:
    """Whether keys and values alone carry all that a row's start gives the rest of it."""
    cuts = {_LONG: 3, _SHORT: 2}
    tails = [Row(row.ids[at:], len(row) - at).reading_all() for row, at in cuts.items()]
    with trying(stock):
        expected = torch.cat([_read(stock, [row])[at:] for row, at in cuts.items()])
        try:
            prefix = read_prefix(stock, [row.ids[:at] for row, at in cuts.items()])
            sequences = Sequences(Packed(tails, expected.device))
            return _alike(expected, Pass(stock, sequences, False, prefix=prefix).read())
        except torch.OutOfMemoryError:
            raise
        except Exception:  # As in `has_exact_cache`.
            return False


def _read(
    stock: Any, rows: Sequence[Row], *, end_to_end: bool = False, merged: bool = False
) -> Tensor:
    trees = merge_prefixes(rows, _LARGEST_TREE) if merged else []
    packed = Packed(
        [tree.row for tree in trees] or rows, stock.get_input_embeddings().weight.device
    )
    return Pass(stock, Sequences(packed, trees), end_to_end).read()


def _alike(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).norm() <= 1e-4 * first.norm())


def _output_norms(stock: Any, layers: Sequence[nn.Module]) -> list[str | None]:
    """For each layer, the name of the norm that gives its output. A pre-norm layer has none."""
    outputs: dict[nn.Module, Tensor] = {}

    def remember(module: nn.Module, _: object, output: Any) -> None:
        outputs[module] = first_output(output)

    norms = [
        {name: part for name, part in layer.named_modules() if "Norm" in type(part).__name__}
        for layer in layers
    ]
    with trying(stock), ExitStack() as hooks:
        for module in (*layers, *(norm for named in norms for norm in named.values())):
            hooks.enter_context(module.register_forward_hook(remember))
        _read(stock, [_SHORT])
    return [
        next((name for name, norm in named.items() if outputs.get(norm) is outputs[layer]), None)
        for layer, named in zip(layers, norms, strict=True)
    ]


@contextmanager
def trying(stock: nn.Module) -> Iterator[None]:
    """For a trial pass: in fp32, with no gradient, no dropout and none of a plugin's hooks."""
    aside = ("training", "_forward_hooks", "_forward_pre_hooks")
    before = {module: {name: vars(module)[name] for name in aside} for module in stock.modules()}
    try:
        for module in before:
            vars(module).update(_forward_hooks=OrderedDict(), _forward_pre_hooks=OrderedDict())
        with torch.no_grad(), in_fp32(stock.eval()):
            yield
    finally:
        for module, values in before.items():
            vars(module).update(values)
