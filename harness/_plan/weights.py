"""How each row holds the model's weights, and how much memory it therefore needs."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec

from .._contracts.errors import HarnessError
from .._model.files import Outline
from .device import LEAST_BUDGET, activation_bytes
from .plan import Plan, PlannedCell

_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "4bit": 2}
_NF4_BYTES = 0.516
"""Half a byte, and the scales of its blocks."""
_TRAINING_BYTES = 12
"""For each parameter that trains: its gradient and AdamW's two moments."""
_ADAPTERS = 0.012
"""As a share of the parameters in projections. That is what a LoRA of rank 32 adds at 8B."""
_HALF_ACTIVATIONS = 55 / 80
"""In bf16, a LoRA on Llama's layers keeps 55 bytes for each token, layer and hidden unit."""
PROCESS_BYTES = 1 << 30
"""CUDA's context and its libraries' workspaces, or on a CPU Python and its libraries."""


def held_as(plan: Plan, cell: PlannedCell, saved_as: str) -> str:
    """`fp32`, `bf16`, `fp16` or `4bit`. Small updates would be lost in anything but fp32."""
    asked = plan.request.weights
    if "4bit" in (saved_as, asked):
        return "4bit"
    if not cell.freezes_model or plan.device.precision == "fp32":
        return "fp32"
    return saved_as if asked == "auto" else asked


def why_not_in_4_bits(cell: PlannedCell) -> str | None:
    if cell.freezes_model:
        return None
    return "It changes the model's own weights, which 4 bits do not allow."


def check_weights(plan: Plan) -> None:
    asked, precision = plan.request.weights, plan.device.precision
    if asked == "bf16" and precision != "bf16":
        raise HarnessError(f"--weights bf16 needs --precision bf16, and this has {precision}.")
    for cell in plan.cells:
        if not cell.outline or held_as(plan, cell, cell.outline.saved_as) != "4bit":
            continue
        if asked in ("fp32", "bf16"):
            raise HarnessError(f"{cell.model} was saved in 4 bits. Leave out --weights {asked}.")
        if not find_spec("bitsandbytes"):
            raise HarnessError(
                "Weights in 4 bits need bitsandbytes. Run `pip install '.[4bit]'` in the project."
            )
        if cell.method.label == plan.cells[0].method.label and not cell.freezes_model:
            raise HarnessError(
                f"The baseline, {cell.method.label}, trains all the model's weights, which 4 bits "
                "do not allow. Give --baseline lora, or --epochs 0."
            )


def weight_bytes(plan: Plan, cell: PlannedCell, model: Outline, held: str | None = None) -> float:
    """Of a run's weights, with their gradients and optimizer state."""
    held = held or held_as(plan, cell, model.saved_as)
    need = float(model.parameters * _BYTES[held])
    if held == "4bit":
        need -= model.in_projections * (_BYTES[held] - _NF4_BYTES)
    if held == "fp32" and plan.device.precision != "fp32":
        need += 2 * model.in_projections  # Autocast's copies.
    if not _trains(cell):
        return need
    if cell.freezes_model:
        return need + _ADAPTERS * model.in_projections * (4 + _TRAINING_BYTES)
    # Layers are sharded, with their weights, and gathered again for scoring.
    saved = model.in_projections * (4 + _TRAINING_BYTES) * (1 - 1 / plan.device.count)
    return max(need, need + model.parameters * _TRAINING_BYTES - saved * model.decoder)


def least_bytes(plan: Plan, cell: PlannedCell, model: Outline, held: str | None = None) -> int:
    """What a run needs with the smallest micro-batches."""
    kept = LEAST_BUDGET * activation_bytes(model.layers, model.hidden_size) * _trains(cell)
    share = _HALF_ACTIVATIONS if cell.freezes_model and plan.device.precision != "fp32" else 1
    return round(weight_bytes(plan, cell, model, held) + share * kept) + PROCESS_BYTES


def _trains(cell: PlannedCell) -> bool:
    return cell.fine_tunes or cell.method.has_stages


def describe_memory(plan: Plan) -> str:
    rows: dict[str, list[str]] = {}
    for cell in plan.cells:
        if cell.outline and not (cell.method.control or cell.unsupported):
            need = _gigabytes(least_bytes(plan, cell, cell.outline))
            model = plan.row_name(cell).removeprefix(cell.method.label)
            rows.setdefault(need, []).append(cell.method.injector.name + model)
    needs = "; ".join(f"{need} for {', '.join(dict.fromkeys(own))}" for need, own in rows.items())
    room = "" if plan.request.executor == "slurm" else f", of {_gigabytes(plan.device.memory)}"
    return needs and f"at least {needs}{room}"


def too_large(plan: Plan) -> Iterator[tuple[PlannedCell, str]]:
    """Each cell that cannot fit on this machine's device, with what to do about it."""
    room = plan.device.memory if plan.request.executor == "local" else None
    for cell in plan.cells:
        if not (room and (model := cell.outline)) or cell.unsupported:
            continue
        if held_as(plan, cell, model.saved_as) == "4bit" and not cell.freezes_model:
            continue
        if (need := least_bytes(plan, cell, model)) > room:
            advice = " or ".join([*_advice(plan, cell, model, room), "a smaller --model"])
            yield (
                cell,
                f"{plan.row_name(cell)} needs at least {_gigabytes(need)}, and the device has "
                f"{_gigabytes(room)}. Give {advice}.",
            )


def _advice(plan: Plan, cell: PlannedCell, model: Outline, room: int) -> Iterator[str]:
    if not cell.freezes_model:
        is_baseline = cell.method.label == plan.cells[0].method.label
        yield "--baseline lora" if is_baseline else "lora in its place"
        for count in (2, 4, 8):
            if (
                least_bytes(replace(plan, device=replace(plan.device, count=count)), cell, model)
                <= room
            ):
                yield from [f"--devices {count}"] * (plan.device.kind == "cuda")
                break
        return
    for weights in ("bf16", "4bit") if plan.device.precision == "bf16" else ("4bit",):
        if least_bytes(plan, cell, model, weights) <= room:
            yield f"--weights {weights}"
            return


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
