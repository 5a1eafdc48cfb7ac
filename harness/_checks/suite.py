"""Lists a plugin's checks, and runs each in a sandbox."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath
from unittest import SkipTest

from .._contracts.errors import MissingInputError, summarise, unknown
from .._contracts.tasks import WITH_CANDIDATES, Shape
from .._plugins.options import configure
from .._plugins.registry import Registry
from .sandbox import Sandbox


@dataclass(frozen=True)
class Check:
    """One check of a plugin. Calling it raises AssertionError with what to fix if it fails.

    It raises SkipTest if it does not apply.
    """

    title: str
    _run: Callable[[Sandbox], None]
    _box: Sandbox

    def __str__(self) -> str:
        return self.title

    def __call__(self) -> None:
        try:
            self._run(self._box)
        except (AssertionError, SkipTest):
            raise
        except MissingInputError as error:
            raise SkipTest(f"{str(error).partition('. ')[0]}. Set HARNESS_DATA.") from error
        except Exception as error:
            raise AssertionError(summarise(error)) from error


def checks(name: str, plugins: Sequence[str | PathLike[str]] = ()) -> list[Check]:
    """For the injector, retriever or task of that name, which may carry options: `ok:site=cls`."""
    return checks_in(Registry.discover(files=[fspath(plugin) for plugin in plugins]), name)


def checks_in(registry: Registry, spec: str) -> list[Check]:
    if not (found := list(_listed(registry, spec))):
        names = {name for catalog in registry.checkable.values() for name in catalog}
        raise unknown("injector, retriever or task", spec, names)
    return found


def _listed(registry: Registry, spec: str) -> Iterator[Check]:
    from . import injectors, retrievers, tasks

    name, box = spec.partition(":")[0], Sandbox(registry)
    if name in registry.injectors:
        shapes = configure(registry.injectors, spec, {}).plugin.shapes
        declared, with_decoder = [s for s in Shape if s in shapes], Sandbox(registry, decoder=True)
        # Only a decoder generates. It treats classes and numbers alike, and all candidates alike.
        kinds = {(s in WITH_CANDIDATES, s is Shape.GENERATION): s for s in reversed(declared)}
        trials = [(f"{shape}", shape, box) for shape in declared if shape != "generation"]
        trials += [(f"{s} on a decoder", s, with_decoder) for s in declared if s in kinds.values()]
        for where, shape, sandbox in trials:
            own = injectors.GENERATION_CHECKS if shape is Shape.GENERATION else injectors.CHECKS
            for title, check in own.items():
                yield Check(f"{where}: {title}", partial(check, spec=spec, shape=shape), sandbox)
    for catalog, module in ((registry.retrievers, retrievers), (registry.tasks, tasks)):
        for title, run in module.CHECKS.items() if name in catalog else ():
            yield Check(title, partial(run, spec=spec), box)
