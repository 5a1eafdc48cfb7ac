"""The file of a kept model's weights."""

import textwrap
from collections.abc import Collection, Mapping
from copy import deepcopy
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from .._contracts.errors import HarnessError, summarise
from .._storage import DamagedError, save_tensors, verify_tensors
from .checkpoint import apart

_WEIGHTS = "trained.safetensors"


def save_kept_weights(folder: Path, model: nn.Module, omitted: Collection[Tensor]) -> None:
    names, others = dict[Tensor, str](), dict[str, str]()
    for name, tensor in _state(model).items():
        # A shared tensor is saved once, and its other names are listed in the metadata.
        if tensor not in omitted and (first := names.setdefault(tensor, name)) != name:
            others[name] = first
    tensors = apart({name: tensor.detach() for tensor, name in names.items()})
    save_tensors(folder / _WEIGHTS, lambda file, more: save_file(tensors, file, others | more))


def _state(model: nn.Module) -> dict[str, Tensor]:
    """Without the scales of weights in 4 bits, which are made again from the base."""
    state = model.state_dict(keep_vars=True)
    quantised = tuple(f"{name}." for name, t in state.items() if hasattr(t, "quant_state"))
    return {name: tensor for name, tensor in state.items() if not name.startswith(quantised)}


def load_kept_weights(
    folder: Path, model: nn.Module, loaded: Collection[Tensor] = ()
) -> set[Tensor]:
    """Returns those that the file has. It may lack the `loaded` ones, which come from a base."""
    try:
        verify_tensors(folder / _WEIGHTS)
        with safe_open(folder / _WEIGHTS, framework="pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
            # safetensors saves a shared tensor once, and lists its other names in the metadata.
            tensors |= {k: tensors[v] for k, v in (file.metadata() or {}).items() if v in tensors}
    except OSError as error:
        raise HarnessError(
            f"Cannot read {folder / _WEIGHTS} ({summarise(error)}). Restore the file, or correct "
            "its permissions."
        ) from error
    except (SafetensorError, DamagedError) as error:
        raise HarnessError(
            f"The weights in {folder} are damaged ({summarise(error)}). Restore them from a copy, "
            "or delete the folder and train with --keep-models again."
        ) from error
    tensors = _with_present_adapters(tensors, present := _state(model))
    # An earlier release also kept the parts that read images.
    absent = tuple(
        f"{n}.{k}." for n, m in model.named_modules() for k, v in m._modules.items() if v is None
    )
    tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith(absent)}
    _untie(model, tensors)
    stored = {p for name, p in model.named_parameters(remove_duplicate=False) if name in tensors}
    tensors = {name: tensor for name, tensor in present.items() if tensor in loaded} | tensors
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        cause = textwrap.shorten(str(error).partition("\n")[2], 200, placeholder=" ...")
        raise HarnessError(
            f"The weights in {folder} do not fit the model that is built for them now ({cause}). "
            "Keep the folder, and install the versions of the injector and of transformers that "
            "it was trained with."
        ) from error
    return set(stored)


def _untie(model: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """A config may call the head tied to the embeddings, though the model had one of its own."""
    copies: dict[tuple[Tensor, Tensor], Tensor] = {}
    loaded: set[Tensor] = set()
    for name, parameter in list(model.named_parameters(remove_duplicate=False)):
        if name in tensors:
            if (pair := (parameter, tensors[name])) not in copies:
                copies[pair] = deepcopy(parameter) if parameter in loaded else parameter
                loaded.add(parameter)
            owner, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(owner), attribute, copies[pair])


def _with_present_adapters(
    saved: Mapping[str, Tensor], present: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """The saved tensors, for a model that may now have LoRA's adapters in other places.

    An adapter whose B is zero does nothing, so it can be added or left out.
    """

    def unwrapped(name: str) -> str:
        return name if ".lora_" in name else name.replace(".base_layer", "")

    def is_idle(name: str) -> bool:
        b = saved.get(name.replace(".lora_A.", ".lora_B.")) if ".lora_" in name else None
        return b is not None and not b.any()

    now = {unwrapped(name): name for name in present}
    added = {name: t.new_zeros(t.shape) for name, t in present.items() if ".lora_" in name}
    return added | {
        now.get(unwrapped(name), name): tensor
        for name, tensor in saved.items()
        if name in present or not is_idle(name)
    }
