"""Turns a request into the cells of a table. It checks every name and reads no data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from .._contracts.injectors import Injector, RetrievingInjector
from .._contracts.knowledge import Retriever
from .._contracts.tasks import Settings, Task
from .._errors import HarnessError, unknown
from .._model.checkpoint import model_name
from .._plugins.options import Configured, configure, parse_assignments, reject_unused
from .._plugins.registry import Registry
from .._training.schedule import Schedule
from .presets import PRESETS, Preset
from .request import Request

if TYPE_CHECKING:
    from .._training.device import Device

BASELINE = "none"


@dataclass(frozen=True)
class Method:
    injector: Configured[Injector]
    retriever: Configured[Retriever] | None

    @property
    def label(self) -> str:
        return " + ".join(part.label for part in (self.injector, self.retriever) if part)


@dataclass(frozen=True, kw_only=True)
class PlannedCell:
    model: str
    method: Method
    task_name: str
    task: Task
    knowledge: str
    schedule: Schedule

    @property
    def row(self) -> str:
        return f"{self.method.label} @ {model_name(self.model)}"

    @property
    def unsupported(self) -> str | None:
        injector = self.method.injector
        if self.task.shape in injector.plugin.shapes:
            return None
        return f"{injector.name} does not support {self.task.shape} tasks."


@dataclass(frozen=True, kw_only=True)
class Plan:
    request: Request
    preset: str
    device: Device
    seeds: Sequence[int]
    cells: Sequence[PlannedCell]


def make_plan(request: Request, registry: Registry) -> Plan:
    tasks = {name: registry.tasks[name] for name in request.tasks}
    for task in tasks.values():
        registry.knowledge[request.knowledge or task.knowledge]
    if request.preset is not None and request.preset not in PRESETS:
        raise unknown("preset", request.preset, PRESETS)
    # Before torch is imported, so that a typing mistake is answered at once.
    _methods(request, registry, PRESETS[request.preset or "quick"])

    from .._training.device import choose_device

    device = choose_device(request.device, request.precision)
    name = request.preset or ("standard" if device.kind == "cuda" else "quick")
    preset = PRESETS[name]
    methods = _methods(request, registry, preset)
    cells = [
        PlannedCell(
            model=model,
            method=method,
            task_name=task_name,
            task=task,
            knowledge=request.knowledge or task.knowledge,
            schedule=_schedule(preset, task.settings.get(name, Settings()), request),
        )
        for model in _models(request.models or preset.models)
        for method in methods
        for task_name, task in tasks.items()
    ]
    seeds = range(request.seeds or preset.seeds)
    return Plan(request=request, preset=name, device=device, seeds=seeds, cells=cells)


def _models(models: Sequence[str]) -> list[str]:
    named: dict[str, str] = {}
    for model in models:
        if named.setdefault(model_name(model), model) != model:
            raise HarnessError(
                f"The models {named[model_name(model)]} and {model} would share a name on the "
                "table. Rename one folder."
            )
    return list(named.values())


def _methods(request: Request, registry: Registry, preset: Preset) -> list[Method]:
    assignments = parse_assignments(request.options)
    retrievers = [configure(registry.retrievers, spec, assignments) for spec in request.retrievers]
    methods: dict[str, Method] = {}
    for spec in (BASELINE, *request.injectors):
        injector = configure(registry.injectors, spec, assignments, preset.caps)
        retrieves = isinstance(injector.plugin, RetrievingInjector)
        for retriever in retrievers if retrieves else [None]:
            method = Method(injector, retriever)
            methods.setdefault(method.label, method)
    parts = [part for method in methods.values() for part in (method.injector, method.retriever)]
    reject_unused(assignments, [part.name for part in parts if part])
    return list(methods.values())


def _schedule(preset: Preset, task: Settings, request: Request) -> Schedule:
    flags = Settings(
        epochs=request.epochs,
        learning_rate=request.lr,
        batch_size=request.batch_size,
        max_length=request.max_length,
    )
    layers = [*asdict(task).items(), *asdict(flags).items()]
    return replace(preset.schedule, **{key: value for key, value in layers if value is not None})
