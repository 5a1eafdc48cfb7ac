"""The rows of a table: each injector, with each retriever if it uses one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from .._contracts.errors import HarnessError
from .._contracts.injectors import Injector, RetrievingInjector
from .._contracts.knowledge import Retriever
from .._contracts.results import BASELINE
from .._contracts.tasks import Shape
from .._plugins.options import Configured, configure, parse_assignments, reject_unused
from .._plugins.registry import Registry
from .request import Request


@dataclass(frozen=True)
class Method:
    """One row of the table: an injector, with a retriever if it uses one."""

    injector: Configured[Injector]
    retriever: Configured[Retriever] | None
    control: str | None = None
    """`random` or `empty`, for a row whose knowledge is made useless."""

    @property
    def parts(self) -> list[Configured[Injector] | Configured[Retriever]]:
        return [self.injector, self.retriever] if self.retriever else [self.injector]

    @property
    def label(self) -> str:
        label = " + ".join(part.label for part in self.parts)
        return f"{label} ({self.control})" if self.control else label

    @property
    def retrieving(self) -> RetrievingInjector | None:
        """The injector, if it is one that retrieves."""
        injector = self.injector.plugin
        if isinstance(injector, RetrievingInjector) and injector.retrieves:
            return None if self.control == "empty" else injector
        return None

    @property
    def has_stages(self) -> bool:
        return type(self.injector.plugin).stages is not Injector.stages

    @property
    def wraps(self) -> bool:
        return type(self.injector.plugin).wrap is not Injector.wrap

    @contextmanager
    def verifying_source(self) -> Iterator[None]:
        """Goes around plugin code that may import more modules, which must be the digested ones."""
        try:
            yield
        finally:
            for part in self.parts:
                part.source.verify()

    def controlled(self, control: str) -> "Method | None":
        """This method's control of that kind, if it has one."""
        if self.retrieving:
            return Method(self.injector, self.retriever if control == "random" else None, control)
        # Without its stages, such an injector is the baseline, which is its empty control.
        return (
            Method(self.injector, None, control)
            if self.has_stages and control == "random"
            else None
        )

    def unsupported(self, shape: Shape) -> str | None:
        if shape not in self.injector.plugin.shapes:
            return f"{self.injector.name} does not support {shape} tasks."
        needs_spans = self.retrieving and self.retrieving.needs_spans
        if needs_spans and self.retriever and not self.retriever.plugin.gives_spans:
            return f"It needs the words that matched, which {self.retriever.name} does not give."
        return None


def choose_retrievers(request: Request, registry: Registry) -> list[Configured[Retriever]]:
    assignments = parse_assignments(request.set)
    return [configure(registry.retrievers, spec, assignments) for spec in request.retrievers]


def choose_methods(
    request: Request, registry: Registry, caps: Mapping[str, object]
) -> list[Method]:
    assignments = parse_assignments(request.set)
    retrievers = choose_retrievers(request, registry)
    methods: dict[str, Method] = {}
    for spec in (BASELINE, *request.injectors):
        injector = configure(registry.injectors, spec, assignments, caps)
        alone = Method(injector, None)
        rows = (
            [Method(injector, retriever) for retriever in retrievers]
            if alone.retrieving
            else [alone]
        )
        controls = [row.controlled(control) for control in request.controls for row in rows]
        for method in (*rows, *filter(None, controls)):
            if methods.setdefault(method.label, method) != method:
                raise HarnessError(f"Two rows would be called {method.label}. Rename one's file.")
    used = [part.name for method in methods.values() for part in method.parts]
    reject_unused(assignments, [*used, retrievers[0].name] if request.batches == "shared" else used)
    return list(methods.values())
