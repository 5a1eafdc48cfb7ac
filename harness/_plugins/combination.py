"""`A+B`: two injectors in one row. The first changes the weights, and the second runs them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._contracts.errors import HarnessError, unknown
from .._contracts.injectors import Injector, RetrievingInjector
from .._contracts.models import ModelInfo
from .._contracts.tasks import Example, Shape
from .options import Configured, Written, configure, given_options
from .registry import Catalog


class Combination(Injector):
    """It answers for both parts. The harness asks each for its own stages, and lets each wrap."""

    results_version = "combination/1"

    parts: tuple[Injector, Injector]

    def __init__(self, first: Injector, second: Injector) -> None:
        vars(self).update(
            parts=(first, second),
            shapes=first.shapes & second.shapes,
            fine_tunes=first.fine_tunes or second.fine_tunes,
            reads_task_name=first.reads_task_name or second.reads_task_name,
            adaptation=" ".join(filter(None, [first.adaptation, second.adaptation])),
        )

    @property
    def augments(self) -> bool:
        return any(part.augments for part in self.parts)

    def own_rate(self, usual: float) -> float:
        return max((part.own_rate(usual) for part in self.parts), key=lambda rate: rate != usual)

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        return next(filter(None, (part.why_unsupported(model, shape) for part in self.parts)), None)

    def describe(self, example: Example) -> Sequence[str]:
        return self.parts[1].describe(example)


@dataclass(frozen=True)
class Choices:
    """What sets a row's options, besides its own name and `--set`."""

    caps: Mapping[str, object]
    by_name: Mapping[str, Mapping[str, object]]
    """The task's defaults for each injector."""
    tuned: Mapping[str, Mapping[str, Any]]
    """By a row's injector with its options, those that `--tune` chose or is trying."""


def part_names(catalog: Catalog[type[Injector]], spec: str) -> list[str]:
    name = spec.partition(":")[0]
    return [name] if name in catalog else name.split("+")


def part_specs(catalog: Catalog[type[Injector]], spec: str) -> list[str]:
    """Each part as a row of its own would be asked for."""
    if len(names := part_names(catalog, spec)) == 1:
        return [spec]
    options = [option.partition(".") for option in spec.split(":")[1:]]
    return [":".join([n, *(own for part, _, own in options if part == n and own)]) for n in names]


def configure_injector(
    catalog: Catalog[type[Injector]],
    spec: str,
    assignments: Mapping[str, Mapping[str, Written]],
    choices: Choices = Choices({}, {}, {}),
) -> Configured[Injector]:
    """One injector, or a combination of two."""
    if len(names := part_names(catalog, spec)) == 1:
        return _tuned(catalog, spec, assignments, choices)
    name, given = given_options(spec, assignments)
    if len(set(names)) != 2 or len(names) != 2:
        raise HarnessError(f"{name} should combine two different injectors, as in lora+concat.")
    own = {part: dict(assignments.get(part, {})) for part in names}
    for option, value in given.items():
        part, dot, rest = option.partition(".")
        if part not in own:
            raise unknown(f"option of {name}", option, [f"{each}.OPTION" for each in names])
        own[part] |= {rest: value} if dot else {}
    parts = [_tuned(catalog, part, {part: own[part]}, choices) for part in names]
    first, second = sorted(parts, key=lambda part: not _only_changes_weights(part.plugin))
    if not _only_changes_weights(first.plugin):
        raise HarnessError(
            f"{names[0]} and {names[1]} cannot be combined, since both decide what the model "
            "reads or how it runs. Combine one with an injector that only changes weights, such as "
            "continue, lora or memit."
        )
    if wraps(first.plugin) and has_stages(second.plugin):
        first, second = second, first
        if wraps(first.plugin) or not _only_changes_weights(first.plugin):
            raise HarnessError(
                f"{names[0]} and {names[1]} cannot be combined, since each trains parameters of "
                "its own before the task. Put continue or memit in place of one."
            )
    wrapped = {part.name: part for part in (first, second)}
    defaults = {f"{n}.{k}": v for n, part in wrapped.items() for k, v in part.defaults.items()}
    return Configured(
        name,
        Combination(first.plugin, second.plugin),
        defaults | {part: part for part in names},
        first.rate or second.rate,
        second.retriever,
        wrapped,
    )


def _tuned(
    catalog: Catalog[type[Injector]],
    spec: str,
    assignments: Mapping[str, Mapping[str, Written]],
    choices: Choices,
) -> Configured[Injector]:
    """Tuned options count as the row's defaults, so that it keeps its name."""
    defaults = {**choices.caps, **choices.by_name.get(spec.partition(":")[0], {})}
    injector = configure(catalog, spec, assignments, defaults)
    if chosen := choices.tuned.get(injector.label):
        return configure(catalog, spec, assignments, {**defaults, **chosen})
    return injector


def has_stages(injector: Injector) -> bool:
    return type(injector).stages is not Injector.stages


def wraps(injector: Injector) -> bool:
    return type(injector).wrap is not Injector.wrap


def _only_changes_weights(injector: Injector) -> bool:
    describes = type(injector).describe is not Injector.describe
    is_given_text = describes or isinstance(injector, RetrievingInjector)
    return not is_given_text and (injector.in_backbone or not wraps(injector))
