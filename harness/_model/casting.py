"""Casts between fp32 and half precision that autocast does slowly, or not at all.

Autocast launches a kernel for every weight and bias, and another for every gradient. On a GPU,
launching kernels is most of a step's time, so BERT's layers cast their weights together.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Group = tuple[nn.Module, ...]
Apply = Callable[[Tensor], Tensor]

_HALF = (torch.bfloat16, torch.float16)
_WIDENED_AT_ONCE = {"cpu": 1 << 19, "cuda": 1 << 26}
_COPIES: ContextVar[dict[object, list[Apply]] | None] = ContextVar("half copies", default=None)


@contextmanager
def in_fp32(module: nn.Module) -> Iterator[None]:
    """Compute in fp32, whatever the module's weights are. Each is cast only while it is used."""
    weights = list(module.parameters())
    is_half = any(weight.dtype in _HALF for weight in weights)
    with (
        torch.autocast(weights[0].device.type, enabled=False),
        _Widening() if is_half else nullcontext(),
    ):
        yield


class _Widening(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ == "__get__":  # An attribute, such as the shape.
            return func(*args)
        if func is nn.functional.embedding:  # The whole table would take gigabytes in fp32.
            return _widen(func(*args, **kwargs or {}))
        if func is nn.functional.linear and args[1].dtype in _HALF and not kwargs:
            return _linear_in_parts(*args)
        return func(*map(_widen, args), **{key: _widen(v) for key, v in (kwargs or {}).items()})


def _linear_in_parts(given: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A vocabulary's matrix would take gigabytes in fp32, which each call would write anew."""
    rows = max(1, _WIDENED_AT_ONCE[weight.device.type] // weight.shape[1])
    parts = [nn.functional.linear(given.float(), part.float()) for part in weight.split(rows)]
    return torch.cat(parts, -1) if bias is None else torch.cat(parts, -1) + bias.float()


def _widen(value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype in _HALF:
        return value.float()
    return torch.float32 if isinstance(value, torch.dtype) and value in _HALF else value


def trains_in_half_precision(states: Tensor) -> bool:
    """Without gradients, autocast keeps its copies from pass to pass, so it costs little."""
    return torch.is_grad_enabled() and torch.is_autocast_enabled(states.device.type)


def is_plain_linear(module: nn.Module) -> bool:
    """Whether calling it is one product with fp32 weights. An adapter or a hook does more."""
    return (
        type(module) is nn.Linear
        and type(module.weight) is type(module.bias) is nn.Parameter
        and module.weight.dtype == module.bias.dtype == torch.float32
        and "forward" not in vars(module)
        and not has_hooks(module)
    )


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )


@contextmanager
def sharing_copies() -> Iterator[None]:
    """Passes within this share one copy of each weight, however often a plugin calls the model."""
    earlier = _COPIES.set({})
    try:
        yield
    finally:
        _COPIES.reset(earlier)


def cast_together(groups: Sequence[Group], device: torch.device) -> list[Apply]:
    """For each group of plain linear layers, one product that gives their outputs side by side."""
    dtype = torch.get_autocast_dtype(device.type)
    stacks: list[list[Any]] = []
    for group in groups:
        stacks += [[module.weight for module in group], [module.bias for module in group]]
    weights = [weight for stack in stacks for weight in stack]
    shared = _COPIES.get()
    copies = {} if shared is None else shared
    key = (dtype, *weights, *(weight.requires_grad for weight in weights))
    if key not in copies:
        apply: Callable[..., Sequence[Tensor]] = _Cast.apply
        half = apply(dtype, [[len(weight) for weight in stack] for stack in stacks], *weights)
        copies[key] = [
            partial(nn.functional.linear, weight=weight, bias=bias)
            for weight, bias in zip(half[::2], half[1::2], strict=True)
        ]
    return copies[key]


class _Cast(torch.autograd.Function):
    """Stacks weights in another precision. `rows` has the length of each weight, stack by stack."""

    @staticmethod
    def forward(
        ctx: Any, dtype: torch.dtype, rows: list[list[int]], *weights: Tensor
    ) -> tuple[Tensor, ...]:
        remaining, stacks, frozen, places = iter(weights), [], [], list[Tensor]()
        for lengths in rows:
            parts = list(islice(remaining, len(lengths)))
            stacks.append(parts[0].new_empty(sum(lengths), *parts[0].shape[1:], dtype=dtype))
            places += _split(stacks[-1], lengths)
            if not any(part.requires_grad for part in parts):
                frozen.append(stacks[-1])
        torch._foreach_copy_(places, weights)
        ctx.rows = rows
        ctx.mark_non_differentiable(*frozen)
        ctx.set_materialize_grads(False)
        return tuple(stacks)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        half = [gradient for gradient in gradients if gradient is not None]
        full = [torch.empty_like(gradient, dtype=torch.float32) for gradient in half]
        torch._foreach_copy_(full, half)
        remaining, parts = iter(full), list[Tensor | None]()
        for gradient, lengths in zip(gradients, ctx.rows, strict=True):
            parts += [None] * len(lengths) if gradient is None else _split(next(remaining), lengths)
        return None, None, *parts


def _split(stack: Tensor, lengths: list[int]) -> Sequence[Tensor]:
    return stack.split_with_sizes(lengths) if len(lengths) > 1 else [stack]
