"""Finds every plugin, built in or not, through the `harness` entry-point group."""

import pkgutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Generic, Self, TypeVar, cast

import pluggy

from .._contracts.errors import HarnessError, MissingInputError, summarise, unknown, warn
from .._contracts.injectors import Injector
from .._contracts.knowledge import KnowledgeSource, Retriever
from .._contracts.metrics import METRICS, PLUGGED, Metric
from .._contracts.reporting import Format
from .._contracts.results import NORMALISED
from .._contracts.tasks import Task
from .hooks import PROJECT, Hooks, hookimpl
from .loading import load_plugin
from .source import discard_stale_bytecode, is_ours, note_imports

Plugin = TypeVar("Plugin")


class Catalog(Generic[Plugin]):
    """The plugins of one kind, by name."""

    def __init__(
        self, kind: str, contract: type, hook: pluggy.HookCaller, registry: "Registry"
    ) -> None:
        self.kind, self.registry, broken = kind, registry, registry.broken
        self.origins: dict[str, str] = {}
        self.replaced: set[str] = set()
        """The names that mean an outside plugin, although a built-in has them too."""
        self._contract, self._broken = contract, broken
        self._offers: dict[str, object] = {}
        # Called one by one, since pluggy's own call does not say who returned what.
        for implementation in hook.get_hookimpls():
            origin = implementation.plugin_name
            try:
                offers = implementation.function()
            except Exception as error:  # A hook may import what its module did not.
                broken[origin] = summarise(error)
                continue
            if not isinstance(offers, Mapping):
                raise HarnessError(f"{hook.name} in {origin} must return a dict of {kind}s.")
            for name, offer in offers.items():
                self._add(name, origin, offer)

    def _add(self, name: str, origin: str, offer: object) -> None:
        if name in self.origins:
            outside = [who for who in (self.origins[name], origin) if not is_ours(who)]
            if len(outside) != 1:
                raise _clash(self.origins[name], origin, self.kind, name)
            # An outside plugin wins, so that a new built-in never changes what a command means.
            self.replaced.add(name)
            if is_ours(origin):
                return
        self.origins[name], self._offers[name] = origin, offer

    def __iter__(self) -> Iterator[str]:
        return iter(self._offers)

    def __getitem__(self, name: str) -> Plugin:
        if name not in self._offers:
            failed = (f" {who} failed to import: {why}." for who, why in self._broken.items())
            raise HarnessError(f"{unknown(self.kind, name, self._offers)}{''.join(failed)}")
        offer, who = self._offers[name], f"The {self.kind} {name!r} from {self.origins[name]}"
        if isinstance(offer, str):
            try:
                if ":" in offer:
                    discard_stale_bytecode(offer.partition(":")[0])
                offer = pkgutil.resolve_name(offer)
            except Exception as error:
                raise HarnessError(f"{who} failed to import: {summarise(error)}") from error
        wants_class = self._contract in (Injector, Retriever)
        is_class = isinstance(offer, type)
        given = offer if isinstance(offer, type) else type(offer)
        if is_class != wants_class or not issubclass(given, self._contract):
            relation = "a subclass" if wants_class else "an instance"
            raise HarnessError(f"{who} must be {relation} of harness.{self._contract.__name__}.")
        return cast(Plugin, offer)


def _clash(first: str, second: str, kind: str, name: str) -> HarnessError:
    return HarnessError(
        f"Both {first} and {second} offer the {kind} {name!r}. Rename or uninstall one."
    )


class Registry:
    """All the plugins of one command: a `Catalog` of each kind, and pluggy's hooks."""

    def __init__(self, plugins: Mapping[str, object], broken: Mapping[str, str] = {}) -> None:
        self._plugins = plugins
        self.broken = dict(broken)
        """Why each plugin that could not be imported failed."""
        manager = pluggy.PluginManager(PROJECT)
        manager.add_hookspecs(Hooks)
        for origin, plugin in plugins.items():
            _check_hooks(origin, plugin, manager)
            try:
                manager.register(plugin, origin)
            except pluggy.PluginValidationError as error:
                raise HarnessError(" ".join(str(error).split())) from error

        self.hook = hook = manager.hook
        self.injectors = Catalog[type[Injector]]("injector", Injector, hook.harness_injectors, self)
        self.retrievers = Catalog[type[Retriever]](
            "retriever", Retriever, hook.harness_retrievers, self
        )
        self.knowledge = Catalog[KnowledgeSource](
            "knowledge source", KnowledgeSource, hook.harness_knowledge, self
        )
        self.tasks = Catalog[Task]("task", Task, hook.harness_tasks, self)
        self.formats = Catalog[Format]("format", Format, hook.harness_formats, self)
        metrics = Catalog[Metric]("metric", Metric, hook.harness_metrics, self)
        for name in metrics:
            if name in (*METRICS, NORMALISED):
                raise _clash(PROJECT, metrics.origins[name], "metric", name)
            PLUGGED[name] = metrics[name]

    @property
    def checkable(self) -> dict[str, Catalog[Any]]:
        """The kinds that `plugins new` writes and `plugins check` checks."""
        return {"injector": self.injectors, "retriever": self.retrievers, "task": self.tasks}

    def with_task(self, name: str, task: Task) -> "Registry":
        return self.with_offer(name, "harness_tasks", name, task)

    def with_offer(self, origin: str, hook: str, name: str, offer: object) -> "Registry":
        plugin = SimpleNamespace(**{hook: hookimpl(lambda: {name: offer})})
        return Registry({**self._plugins, origin: plugin}, self.broken)

    def commands(self, taken: Collection[str]) -> dict[str, Callable[..., None]]:
        commands, origins = {}, dict.fromkeys(taken, PROJECT)
        arguments = {"formats": self.formats.__getitem__}
        for hook in self.hook.harness_commands.get_hookimpls():
            try:
                offers: Any = hook.function(*(arguments[name] for name in hook.argnames))
            except Exception as error:
                _warn(hook.plugin_name, summarise(error))
                continue
            for name, command in offers.items():
                if name in origins:
                    raise _clash(origins[name], hook.plugin_name, "command", name)
                commands[name], origins[name] = command, hook.plugin_name
        return commands

    def source(self, name: str) -> KnowledgeSource:
        """The knowledge source of that name, or else of that file or folder."""
        path = Path(name).expanduser()
        if name in self.knowledge or not (path.exists() or path.suffix or len(path.parts) > 1):
            return self.knowledge[name]
        if not path.exists():
            raise MissingInputError(f"There is no file {path}. Correct the path, or put it there.")
        hook = (
            self.hook.harness_knowledge_folder
            if path.is_dir()
            else self.hook.harness_knowledge_file
        )
        source: KnowledgeSource | None = hook(path=path)
        if source is None:
            raise HarnessError(f"No plugin reads {path}. Save it as text, CSV, JSON or Parquet.")
        return source

    @classmethod
    def discover(cls, extra: Mapping[str, object] = {}, files: Sequence[str] = ()) -> Self:
        """Load the entry points and `--plugin`s. Only one that was asked for stops the others."""
        plugins, broken = {}, {}
        for point in sorted(entry_points(group=PROJECT), key=lambda point: point.value):
            try:
                discard_stale_bytecode(point.module)
                plugins[point.value] = point.load()
                note_imports(point.module.partition(".")[0])
            except (Exception, SystemExit) as error:
                broken[point.value] = summarise(error)
        distinct = {Path(name).expanduser().resolve(): name for name in files}.values()
        asked = {name: load_plugin(name) for name in distinct}
        # A plugin that is both installed and asked for counts once.
        places = {getattr(module, "__file__", None) for module in asked.values()} - {None}
        plugins = {k: v for k, v in plugins.items() if getattr(v, "__file__", None) not in places}
        registry = cls({**plugins, **extra, **asked}, broken)
        for name in asked.keys() & registry.broken.keys():
            raise HarnessError(f"The plugin {name} failed to import: {registry.broken[name]}")
        return registry


def _check_hooks(origin: str, plugin: Any, manager: pluggy.PluginManager) -> None:
    """pluggy would pass over a hook that is misspelt or unmarked."""
    hooks = [name for name in vars(Hooks) if name.startswith(PROJECT)]
    for name in dir(plugin):
        marks = manager.parse_hookimpl_opts(plugin, name)
        if marks is None and name in hooks and callable(getattr(plugin, name)):
            raise HarnessError(f"{name} in {origin} lacks @harness.hookimpl. Add that above it.")
        if marks and not marks.get("optionalhook") and (marks.get("specname") or name) not in hooks:
            raise HarnessError(f"In {origin}: {unknown('hook', name, hooks)}")


def installed_plugins(files: Sequence[str] | None = None) -> Registry:
    registry = Registry.discover(files=files or ())
    for origin, reason in registry.broken.items():
        _warn(origin, reason)
    return registry


def _warn(origin: str, reason: str) -> None:
    warn(f"the plugin {origin} failed to import: {reason}")
