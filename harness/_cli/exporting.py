"""Writes a kept model in a form that transformers or peft loads without the harness."""

from pathlib import Path

from .._contracts.errors import HarnessError
from .._contracts.models import Model
from .._contracts.nn.encoder import Encoder
from .._model.adapters import write_adapter
from .._model.architecture import quietly
from .._plan.inputs import Inputs
from .._run.kept_models import Manifest, copy_tokenizer, replacing_folder
from .predictor import Rebuilt, rebuild


def export_model(
    folder: Path, manifest: Manifest, inputs: Inputs, target: Path, *, merge: bool
) -> list[str]:
    """Returns what its user must know."""
    rebuilt = rebuild(folder, manifest, inputs)
    if reason := _why_not(rebuilt):
        raise HarnessError(
            f"{manifest.row} cannot be exported, since {reason}. `harness predict` can run it."
        )
    pretrained = rebuilt.pretrained
    has_adapter = hasattr(pretrained.backbone, "peft_config")
    base = Model(manifest.base) if manifest.base else None
    # An adapter can stand alone only if the rest is a model that peft can load by its name.
    is_intact = pretrained.original.isdisjoint(rebuilt.stored)
    as_adapter = base and has_adapter and is_intact and not (merge or base.adapter)
    if not as_adapter and getattr(pretrained.stock[0], "is_quantized", False):
        raise HarnessError(f"{base} is in 4 bits, which a merge would round. Leave out --merge.")
    with replacing_folder(target) as draft, quietly():
        if base and as_adapter:
            write_adapter(pretrained.backbone, pretrained.stock_names, base, draft)
        else:
            _save_whole(rebuilt, draft, has_base=bool(base))
        copy_tokenizer(folder, draft)
    kind = f"a peft adapter for {base}" if as_adapter else "a model for transformers"
    notes = [f"Wrote {target}: {kind}, with its tokenizer."]
    if manifest.weights == "4bit":
        notes.append(
            "It was trained beside weights in 4 bits, so its answers on others may differ."
        )
    if rebuilt.method.retrieving:
        notes.append("It was given retrieved text in its input, and no retriever is exported.")
    if set(rebuilt.model.head.parameters()) - pretrained.original:
        notes.append(
            "It is the language model alone, without the new head that was trained on the task."
        )
    return notes


def _why_not(rebuilt: Rebuilt) -> str | None:
    encoder, original = rebuilt.model.encoder, rebuilt.pretrained.original
    added = [n for n, p in encoder.named_parameters() if p not in original and ".lora_" not in n]
    if added:
        return f"it adds parameters that transformers has no place for, such as {added[0]}"
    if type(encoder).forward is not Encoder.forward and not encoder.inlines_descriptions:
        return "it runs the model with code of its own, which weights cannot hold"
    if rebuilt.method.retrieving and not rebuilt.stored:
        return "it changes no weight: all its knowledge is in the text that it retrieves"
    return None


def _save_whole(rebuilt: Rebuilt, folder: Path, *, has_base: bool) -> None:
    """With any adapter merged in, and without the heads that the kept model has no weights for."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    pretrained, [stock] = rebuilt.pretrained, rebuilt.pretrained.stock
    for layer in pretrained.backbone.modules():
        if isinstance(layer, BaseTunerLayer):
            layer.merge()
    for parent in list(stock.modules()):
        for name, child in parent.named_children():
            if isinstance(child, BaseTunerLayer):
                setattr(parent, name, child.get_base_layer())
    known = {*rebuilt.stored, *((*pretrained.parameters(), *pretrained.idle) if has_base else ())}
    if pretrained.vocabulary is None or not known.issuperset(pretrained.vocabulary.parameters()):
        stock = stock.base_model
    unknown = {n for n, p in stock.named_parameters(remove_duplicate=False) if p not in known}
    weights = {name: tensor for name, tensor in stock.state_dict().items() if name not in unknown}
    stock.save_pretrained(folder, state_dict=weights)
