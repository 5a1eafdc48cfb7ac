"""Injectors and retrievers that are given to `harness.compare` as themselves, and not by name."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from .._contracts.errors import HarnessError
from .._contracts.injectors import Injector
from .._contracts.knowledge import Retriever
from .._plugins.live import PASSED
from .._plugins.options import configure_class, spell
from .._plugins.registry import Registry
from .presets import PRESETS
from .request import Request

_KINDS = {"injectors": Injector, "retrievers": Retriever}


class Objects:
    """Each goes by its class's name, and an instance's options follow that name."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._classes: dict[tuple[str, str], type] = {}
        self.options = dict(given)
        """The same options, with names in place of the objects."""
        for kind in _KINDS.keys() & given.keys():
            if (value := given[kind]) is not None:
                items = value if isinstance(value, list) else [value]
                self.options[kind] = [self._named(kind, item) for item in items]

    def _named(self, kind: str, item: Any) -> object:
        cls = item if isinstance(item, type) else type(item)
        if not issubclass(cls, _KINDS[kind]):
            return item
        if self._classes.setdefault((kind, cls.__name__), cls) is not cls:
            raise HarnessError(f"Two of the {kind} have classes called {cls.__name__}. Rename one.")
        PASSED.add(cls)
        return cls.__name__ if item is cls else _spec(item)

    def in_this_process(self, request: Request) -> Request:
        """Another process could not import them."""
        if not self._classes:
            return request
        if request.workers or request.executor != "local":
            raise HarnessError(
                "A plugin that is passed as itself runs in this process alone. Leave out `workers` "
                "and `executor`, or put it in a file with a hook, and give that as `plugin`."
            )
        return request.model_copy(update={"workers": 0})

    def added_to(self, registry: Registry) -> Registry:
        for (kind, name), cls in self._classes.items():
            registry = registry.with_offer(f"{cls.__module__}.{name}", f"harness_{kind}", name, cls)
        return registry


def _spec(plugin: Injector | Retriever) -> str:
    cls = type(plugin)
    # An instance means its own values, also where a preset would have set others.
    capped = {name for preset in PRESETS.values() for name in preset.caps}
    usual = configure_class(cls, cls.__name__).plugin
    options = [
        f"{field.name}={spell(getattr(plugin, field.name))}"
        for field in fields(plugin)
        if field.name in capped or getattr(plugin, field.name) != getattr(usual, field.name)
    ]
    spec = ":".join([cls.__name__, *options])
    if set(":,") & set("".join(options)) or configure_class(cls, spec).plugin != plugin:
        raise HarnessError(
            f"The options of {plugin} cannot be written as a row's name. Use numbers, paths, "
            "tuples and words without commas or colons, or make the value the class's default."
        )
    return spec
