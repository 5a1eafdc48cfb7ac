"""The rows of a table: each injector, with each retriever if it uses one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from .._contracts.errors import HarnessError
from .._contracts.injectors import Injector, RetrievingInjector
from .._contracts.knowledge import Retriever
from .._contracts.results import BASELINE
from .._contracts.tasks import WITH_CANDIDATES, Shape, Task
from .._plugins.combination import Choices, Combination, configure_injector, has_stages, wraps
from .._plugins.options import Configured, configure, parse_assignments, reject_unused
from .._plugins.registry import Registry
from .._plugins.source import is_ours
from .request import Request

_WITH_SPANS = "window"
"""For an injector that needs the words that matched, where the task's retriever gives none."""
_GOLD = "gold"
"""In place of a retriever's name, it asks for the gold control alone."""


@dataclass(frozen=True)
class Method:
    """One row of the table: an injector, with a retriever if it uses one."""

    injector: Configured[Injector]
    retriever: Configured[Retriever] | None
    control: str | None = None
    """`random` or `empty` for a row whose knowledge is made useless, `gold` or `noisy` for one that
    is given each example's gold facts, or `repeat` for one that has no written texts."""
    per_candidate: bool = False
    """Whether each candidate retrieves its own descriptions."""
    replaces_baseline: bool = field(default=False, compare=False)
    """Whether `--baseline` has put it in the place of `none`."""

    @property
    def parts(self) -> list[Configured[Injector] | Configured[Retriever]]:
        return [self.injector, self.retriever] if self.retriever else [self.injector]

    @property
    def members(self) -> list[Configured[Injector]]:
        """The injector, or the two that it combines. The last one runs the model."""
        is_combined = isinstance(self.injector.plugin, Combination)
        return list(self.injector.wrapped.values()) if is_combined else [self.injector]

    @property
    def label(self) -> str:
        label = " + ".join(part.label for part in self.parts)
        return f"{label} ({self.control})" if self.control else label

    @property
    def retrieving(self) -> RetrievingInjector | None:
        """The injector, if it is given retrieved descriptions or gold facts in their place."""
        injector = self.members[-1].plugin
        if isinstance(injector, RetrievingInjector) and injector.retrieves:
            return None if self.control == "empty" else injector
        return None

    @property
    def has_stages(self) -> bool:
        return any(has_stages(member.plugin) for member in self.members)

    def freezes_model(self, *, fine_tunes: bool) -> bool:
        """Whether it is certain to change no pretrained weight."""
        others = [member.plugin for member in self.members if not member.plugin.freezes_model]
        is_trained = fine_tunes and len(others) == len(self.members)
        # A plugin's own `wrap` may write to the weights.
        return not is_trained and not any(
            has_stages(other) or (wraps(other) and not is_ours(type(other).__module__))
            for other in others
        )

    @contextmanager
    def verifying_source(self) -> Iterator[None]:
        """Goes around plugin code that may import more modules, which must be the digested ones."""
        try:
            yield
        finally:
            for part in self.parts:
                part.verify()

    def controlled(self, control: str) -> "Method | None":
        """This method's control of that kind, if it has one."""
        if control == "repeat":
            return replace(self, control=control) if self.injector.plugin.augments else None
        if self.retrieving and control in ("random", "noisy"):
            return replace(self, control=control) if self.retriever else None
        if self.retrieving:
            return Method(self.injector, None, control)
        # An injector that only pretrains needs no empty control: that would be the baseline.
        return (
            Method(self.injector, None, control)
            if self.has_stages and control == "random"
            else None
        )

    def unsupported(self, shape: Shape) -> str | None:
        if shape not in self.injector.plugin.shapes:
            return f"{self.injector.name} does not support {shape} tasks."
        needs_spans = self.retrieving and self.retrieving.needs_spans
        if needs_spans and self.control == "noisy":
            return "It needs the words that matched, and random facts are not matched to any."
        if needs_spans and self.retriever and not self.retriever.plugin.gives_spans:
            return f"It needs the words that matched, which {self.retriever.name} does not give."
        return None


def first_retriever(request: Request, registry: Registry, task: Task) -> Configured[Retriever]:
    """The one that decides the batches under `--batches shared`."""
    specs = [spec for spec in request.retrievers or () if not _is_gold(spec, registry)]
    return configure(
        registry.retrievers, [*specs, task.retriever][0], parse_assignments(request.set)
    )


def _is_gold(spec: str, registry: Registry) -> bool:
    return spec == _GOLD and spec not in registry.retrievers


def choose_methods(
    request: Request, registry: Registry, task: Task, choices: Choices
) -> dict[str, Method]:
    """The rows for one task, by label. Tasks can differ in their retriever and in their caps."""
    assignments, usual = parse_assignments(request.set), first_retriever(request, registry, task)
    per_candidate = request.query == "candidate" and task.shape in WITH_CANDIDATES

    def row(injector: Configured[Injector], spec: str) -> Method:
        if _is_gold(spec, registry):
            return Method(injector, None, _GOLD)
        retriever = configure(registry.retrievers, spec, assignments)
        return Method(injector, retriever, None, per_candidate)

    methods: dict[str, Method] = {}
    for injector in _injectors(request, registry, choices):
        rows = [Method(injector, None)]
        if retrieving := rows[0].retrieving:
            lacks_spans = retrieving.needs_spans and not usual.plugin.gives_spans
            specs = request.retrievers or [_WITH_SPANS if lacks_spans else task.retriever]
            rows = [
                row(injector, s) for s in ([injector.retriever] if injector.retriever else specs)
            ]
        elif injector.retriever:
            raise HarnessError(f"{injector.name} retrieves nothing. Leave out its `retriever`.")
        controls = [each.controlled(control) for control in request.controls for each in rows]
        for method in (*rows, *filter(None, controls)):
            if not methods and method.label != BASELINE:
                method = _as_baseline(rows, request)
            if methods.setdefault(method.label, method) != method:
                raise HarnessError(f"Two rows would be called {method.label}. Rename one's file.")
    return methods


def _as_baseline(rows: Sequence[Method], request: Request) -> Method:
    if request.baseline == BASELINE:
        return rows[0]
    if len(rows) > 1 or rows[0].control or "+" in request.baseline.partition(":")[0]:
        raise HarnessError(
            f"--baseline {request.baseline} should be one row that is no control or combination. "
            "Name a single injector, with the option `retriever` if it retrieves."
        )
    return replace(rows[0], replaces_baseline=True)


def _injectors(
    request: Request, registry: Registry, choices: Choices
) -> Iterator[Configured[Injector]]:
    """The baseline first. A combination comes after its parts, against which it is tested."""
    assignments = parse_assignments(request.set)
    for spec in request.rows:
        injector = configure_injector(registry.injectors, spec, assignments, choices)
        if spec == request.baseline == BASELINE and injector.label != BASELINE and injector.rate:
            raise HarnessError(
                f"--set {BASELINE}.lr would leave the table without its baseline. Give --lr, or "
                f"add a row with --injectors {BASELINE}:lr={injector.rate:g}."
            )
        yield from (*Method(injector, None).members, injector)


def check_methods(request: Request, registry: Registry, tasks: Sequence[Task]) -> None:
    """Raise for an unknown name, a bad option, or a `--set` that no row would use."""
    used = []
    for spec in request.retrievers or ():  # Even if no row retrieves.
        if not _is_gold(spec, registry):
            configure(registry.retrievers, spec, parse_assignments(request.set))
    for task in tasks:
        methods = choose_methods(request, registry, task, Choices({}, {}, {})).values()
        used += [part.typed_name for method in methods for part in method.parts]
        if request.batches == "shared":
            used.append(first_retriever(request, registry, task).typed_name)
    reject_unused(parse_assignments(request.set), used)
