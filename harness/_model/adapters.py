"""peft adapters on disk: merging one into its model, and writing one from a trained backbone."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import nn

from .._contracts.errors import HarnessError, summarise
from .._contracts.models import ADAPTER_WEIGHTS, Model


def merge_adapter(stock: Any, folder: Path) -> Any:
    import peft

    try:
        with warnings.catch_warnings(action="ignore"):
            config = peft.PeftConfig.from_pretrained(str(folder))
            config.task_type = None  # It is only merged, so it needs no task's wrapper.
            adapted = peft.get_peft_model(stock, config)
            loaded: Any = peft.set_peft_model_state_dict(
                adapted, load_file(folder / ADAPTER_WEIGHTS)
            )
            # peft passes over weights that fit no module, and the adapter would then do nothing.
            if not loaded.unexpected_keys:
                return adapted.merge_and_unload().requires_grad_()
            cause = f"the model has no place for {loaded.unexpected_keys[0]}"
    except Exception as error:  # Each kind of adapter fails in its own way.
        cause = summarise(error)
    raise HarnessError(
        f"Cannot merge the adapter in {folder} into its base model ({cause}). Merge it yourself "
        "with merge_and_unload(), and give the folder in which you save that."
    )


def write_adapter(
    backbone: Any, stock_names: Mapping[nn.Parameter, str], base: Model, folder: Path
) -> None:
    """The backbone's adapter, under the names that its modules have in transformers' own model."""
    import peft

    config, renamed = backbone.peft_config["default"], dict[str, str]()
    for name, module in backbone.named_modules():
        if isinstance(module, peft.tuners.tuners_utils.BaseTunerLayer):
            weight = next(module.get_base_layer().parameters(recurse=False))
            renamed[name] = stock_names[weight].rpartition(".")[0]

    def in_stock(name: str) -> str:
        outermost = min((own for own in renamed if f"{name}.".startswith(f"{own}.")), key=len)
        return renamed[outermost] + name.removeprefix(outermost)

    # peft shortens a long list of targets, so the layers that it adapted are listed afresh.
    targets = [
        renamed[n] for n in renamed if not hasattr(backbone.get_submodule(n), "parameter_name")
    ]
    with warnings.catch_warnings(action="ignore"):
        weights = peft.get_peft_model_state_dict(backbone, save_embedding_layers=False)
    tensors = {f"base_model.model.{in_stock(name)}": t.contiguous() for name, t in weights.items()}
    save_file(tensors, folder / ADAPTER_WEIGHTS, {"format": "pt"})
    name, _, revision = base.id_or_folder.partition("@") if base.commit else (str(base), "", "")
    replace(
        config,
        base_model_name_or_path=name,
        revision=revision or None,
        task_type="CAUSAL_LM" if backbone.decoder else None,
        inference_mode=True,
        target_modules=targets,
        target_parameters=[in_stock(name) for name in config.target_parameters or ()] or None,
    ).save_pretrained(str(folder))
