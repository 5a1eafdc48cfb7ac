"""Gives a model LoRA's adapters, whatever kinds of layers it has."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from harness import HarnessError
from harness.nn import Backbone

_LIKE_QUERY_OR_VALUE = (
    *("q_b_proj", "q_gate_proj", "kv_b_proj", "kv_proj"),  # Latent and gated attention.
    *("in_proj_qkv", "in_proj_qkvz"),  # Linear attention, as in Qwen3.5.
    *("in_proj", "linear_x"),  # The input of a state-space, convolutional or recurrent mixer.
)
_NOT_A_PLAIN_PRODUCT = ("Router", "GroupedLinear")
"""Endings of the subclasses of `nn.Linear` whose output is not `Wx + b`."""


class Targets(NamedTuple):
    """By their names in the backbone."""

    modules: list[str]
    parameters: list[str]
    """Matrices that are in no linear layer, as those of a mixture's experts and router are."""


def add_adapters(
    backbone: Backbone, rank: int, alpha: float, dropout: float, everything: bool
) -> None:
    """It changes the backbone in place, and freezes all of it but the adapters."""
    targets = find_targets(backbone, everything=everything)
    if dropout and targets.parameters:
        raise HarnessError(
            f"LoRA has no dropout for {targets.parameters[0]}, which is not in a linear layer: "
            "peft adds its adapter to the weight itself. Use lora:dropout=0."
        )
    layers = map(backbone.get_submodule, targets.modules)
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,  # type: ignore[arg-type]
        lora_dropout=dropout,
        target_modules=targets.modules,
        target_parameters=targets.parameters,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers),
    )
    inject_adapter_in_model(config, backbone)
    for weight in backbone.parameters():
        if weight.requires_grad:  # peft gives an adapter the dtype of its layer.
            weight.data = weight.data.float()
    connect_adapters(backbone)


def find_targets(backbone: Backbone, *, everything: bool) -> Targets:
    """Every matrix, or in each layer those that give the queries and values or stand for them."""
    names = {module: name for name, module in backbone.named_modules()}
    layers = backbone.layer_modules() or [backbone]
    # An indexer of sparse attention only ranks tokens, so no gradient reaches it.
    linear = {m for m, name in names.items() if _is_linear(m) and ".indexer." not in name}
    if everything:
        bare = [name for layer in layers for name in _bare_matrices(layer, names[layer])]
        return Targets([name for m, name in names.items() if m in linear], bare)

    chosen = {*backbone.projections("query").values(), *backbone.projections("value").values()}
    bare = []
    for layer in layers:
        own = linear.intersection(layer.modules())
        chosen |= {m for m in own if names[m].rpartition(".")[2] in _LIKE_QUERY_OR_VALUE}
        if not own:
            bare += _bare_matrices(layer, names[layer])
        elif not own & chosen:  # Such as a layer that has only a feed-forward network.
            chosen |= own
    return Targets([name for m, name in names.items() if m in chosen & linear], bare)


def _is_linear(module: nn.Module) -> bool:
    is_plain = not type(module).__name__.endswith(_NOT_A_PLAIN_PRODUCT)
    return isinstance(module, nn.Linear | Conv1D) and is_plain


def _bare_matrices(layer: nn.Module, prefix: str) -> Iterator[str]:
    for path, module in layer.named_modules(prefix=prefix):
        kind = type(module).__name__
        if _is_linear(module) or any(word in kind for word in ("Conv", "Embedding", "Norm")):
            continue
        of_experts = "expert" in f"{path} {kind}".lower()
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.ndim in (2, 3) and "bias" not in name and (of_experts or name == "weight"):
                yield f"{path}.{name}"


class _Linear(lora.Linear):
    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """peft's sum, without its casts of the input to fp32 and back, or a pass for the scale."""
        if self.merged or self.disable_adapters or args or kwargs:
            return super().forward(x, *args, **kwargs)
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        y = self.base_layer(x)
        low = self.lora_A["default"](self.lora_dropout["default"](x)) * self.scaling["default"]
        up = cast(Tensor, self.lora_B["default"].weight).T
        return torch.addmm(y.flatten(0, -2), low.flatten(0, -2), up).view_as(y)


class _MixerLinear(lora.Linear):
    @property
    def weight(self) -> Tensor:
        """A state-space mixer multiplies by some layers' weights without calling the layers."""
        return cast(Tensor, self.get_base_layer().weight) + self.get_delta_weight("default")


class _ParamWrapper(lora.ParamWrapper):
    def __getattr__(self, name: str) -> Any:
        """A mixture may read its router's or its experts' attributes."""
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("base_layer"), name)


def connect_adapters(backbone: Backbone) -> None:
    """Make peft's adapters act however the model uses its modules, or refuse the model."""
    for parent in backbone.modules():
        for module in parent.children():
            if type(module) is lora.ParamWrapper:
                module.__class__ = _ParamWrapper
            elif type(module) is lora.Linear:
                module.__class__ = _MixerLinear if "Mixer" in type(parent).__name__ else _Linear

    used, layers = backbone.used_parameters(), set(backbone.layer_modules())
    for name, module in backbone.named_modules():
        if isinstance(module, lora.ParamWrapper) and "expert" in name:
            if used.isdisjoint(module.lora_B.parameters()):
                raise HarnessError(
                    f"LoRA cannot adapt the experts in {name}: the model reads their weights from "
                    "outside their module, where peft's adapters do not act. Use "
                    "lora:targets=query-value."
                )
        elif module in layers and used.isdisjoint(module.parameters()):
            raise HarnessError(
                f"LoRA cannot adapt the layer {name}: it uses no linear layer that peft can give "
                "an adapter. Use another injector or another model."
            )
