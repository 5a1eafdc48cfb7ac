"""The rows of a table: each injector, with each retriever if it uses one."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._contracts.injectors import Injector, RetrievingInjector
from .._contracts.knowledge import Retriever
from .._contracts.tasks import Shape
from .._errors import HarnessError
from .._plugins.options import Configured, configure, parse_assignments, reject_unused
from .._plugins.registry import Registry
from .request import Request

BASELINE = "none"


@dataclass(frozen=True)
class Method:
    injector: Configured[Injector]
    retriever: Configured[Retriever] | None

    @property
    def parts(self) -> list[Configured[Injector] | Configured[Retriever]]:
        return [self.injector, self.retriever] if self.retriever else [self.injector]

    @property
    def label(self) -> str:
        return " + ".join(part.label for part in self.parts)

    @property
    def retrieving(self) -> RetrievingInjector | None:
        """The injector, if it is one that retrieves."""
        injector = self.injector.plugin
        return injector if isinstance(injector, RetrievingInjector) and injector.retrieves else None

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
        for retriever in retrievers if Method(injector, None).retrieving else [None]:
            method = Method(injector, retriever)
            if methods.setdefault(method.label, method) != method:
                raise HarnessError(f"Two rows would be called {method.label}. Rename one's file.")
    used = [part.name for method in methods.values() for part in method.parts]
    reject_unused(assignments, [*used, retrievers[0].name] if request.batches == "shared" else used)
    return list(methods.values())
