"""Calls a stock transformers model on padded sequences, and finds out what it can be given."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._contracts.nn.rows import Row, indices
from .batching import Tree, padded

_SHORT, _LONG = (5, 6, 7, 8), (5, 6, 9, 10, 11, 12, 13)
"""Token ids of two trial rows, with a common prefix."""


def call_rows(stock: Any, rows: Sequence[Row]) -> Tensor:
    """The final hidden states, `[rows, longest, hidden]`."""
    inputs = _inputs(stock, [row.ids for row in rows])
    if getattr(stock.config, "type_vocab_size", 0) > 1:
        firsts = np.array([row.first_segment for row in rows])[:, None]
        types = np.arange(inputs["input_ids"].shape[1]) >= firsts
        inputs["token_type_ids"] = indices(types, inputs["input_ids"].device)
    return _call(stock, inputs)


def call_trees(stock: Any, trees: Sequence[Tree]) -> Tensor:
    """The same for a decoder's merged rows."""
    inputs = _inputs(stock, [tree.ids for tree in trees])
    if any(tree.branches for tree in trees):
        device, width = inputs["input_ids"].device, inputs["input_ids"].shape[1]
        # Padding sees itself, since a softmax over nothing is NaN.
        visible = np.tile(np.eye(width, dtype=bool), (len(trees), 1, 1, 1))
        for block, tree in zip(visible, trees, strict=True):
            block[0, : len(tree), : len(tree)] = tree.visible()
        # Additive, which every attention implementation reads alike.
        inputs["attention_mask"] = torch.from_numpy(visible).to(device).float().log()
        inputs["position_ids"] = indices(padded([tree.positions for tree in trees], 0), device)
    return _call(stock, inputs)


def _inputs(stock: Any, sequences: Sequence[Sequence[int]]) -> dict[str, Tensor]:
    words = stock.get_input_embeddings()
    fill = getattr(stock.config.get_text_config(), "pad_token_id", None) or 0
    ids = padded(sequences, fill if 0 <= fill < words.num_embeddings else 0)
    real = np.arange(ids.shape[1]) < np.array([len(sequence) for sequence in sequences])[:, None]
    device = words.weight.device
    return {"input_ids": indices(ids, device), "attention_mask": indices(real, device)}


def _call(stock: Any, inputs: dict[str, Tensor]) -> Tensor:
    caches = "use_cache" in inspect.signature(type(stock).forward).parameters
    states: Tensor = stock(**inputs, **({"use_cache": False} if caches else {}))[0]
    return states


@dataclass(frozen=True)
class Traits:
    """What trial rows show of a model, which its config does not say."""

    causal: bool
    """Whether no token sees those after it."""
    ignores_padding: bool
    """False for a model that mixes padding into the text, as a convolution does."""
    follows_trees: bool
    """Whether a mask and positions alone decide what a token sees, as merging prefixes needs."""


def find_traits(stock: Any) -> Traits:
    short, long = (Row(ids, len(ids), tuple(range(len(ids)))) for ids in (_SHORT, _LONG))
    with trying(stock):
        [alone], [longer] = call_rows(stock, [short]), call_rows(stock, [long])
        beside = call_rows(stock, [short, long])[0, : len(short)]
        causal = _alike(alone[:2], longer[:2])
        merged = causal and _merged(stock, long, short)
    return Traits(
        causal=causal,
        ignores_padding=_alike(alone, beside),
        follows_trees=isinstance(merged, Tensor) and _alike(torch.cat([longer, alone]), merged),
    )


def _merged(stock: Any, *rows: Row) -> Tensor | None:
    tree = Tree()
    for row in rows:
        tree.add(row)
    try:
        return call_trees(stock, [tree])[0, tree.reads]
    except (ValueError, RuntimeError, TypeError, IndexError):  # It takes no mask of that shape.
        return None


def _alike(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).norm() <= 1e-4 * first.norm())


def find_output_norms(stock: Any, layers: Sequence[nn.Module]) -> list[str | None]:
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
        call_rows(stock, [Row(_SHORT, len(_SHORT))])
    return [
        next((name for name, norm in named.items() if outputs.get(norm) is outputs[layer]), None)
        for layer, named in zip(layers, norms, strict=True)
    ]


def find_used_parameters(stock: Any) -> set[nn.Parameter]:
    """The leaves of a trial pass's graph. No backward pass is run, so no gradient takes memory."""
    with trying(stock), torch.enable_grad():
        waiting, seen = [call_rows(stock, [Row(_LONG, len(_LONG))]).grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += (earlier for earlier, _ in node.next_functions)
    return {node.variable for node in seen if hasattr(node, "variable")}


def first_output(output: Any) -> Any:
    """Some modules return their hidden states alone, and some in a tuple."""
    return output[0] if isinstance(output, tuple | list) else output


@contextmanager
def trying(stock: nn.Module) -> Iterator[None]:
    """For a trial pass: in fp32, with no gradient and no dropout."""
    modes = {module: module.training for module in stock.modules()}
    try:
        with torch.no_grad(), torch.autocast(next(stock.parameters()).device.type, enabled=False):
            stock.eval()
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


@contextmanager
def replacing_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Calls of this one module go to `forward` for a while."""
    earlier = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        del vars(module)["forward"]
        vars(module).update({"forward": earlier} if earlier else {})
