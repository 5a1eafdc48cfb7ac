"""Turns `ok:max_knowledge=16` and `--set` into a checked instance of the plugin's class."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin, get_type_hints

from annotated_types import Gt

from .._contracts.configurable import Configurable, Named
from .._contracts.errors import HarnessError, unknown
from .._contracts.hashing import changed_fields
from .._contracts.injectors import Injector
from .._contracts.knowledge import Retriever
from .._contracts.models import Model
from .files import WatchedFile, as_path, option_files
from .registry import Catalog, Registry
from .source import Source, is_ours

Plugin = TypeVar("Plugin", bound=Configurable, covariant=True)
Written = str | Sequence[str]
"""An option's value as it is typed, or the items of a tuple."""

_OF_A_ROW = {"lr": Annotated[float, Gt(0)], "retriever": str}
"""Every injector takes these options, which are the harness's to apply."""
_RESERVED = {*_OF_A_ROW, "adaptation", "fine_tunes", "reads_task_name"}
"""No injector may have an option of its own with one of these names."""
_RERANK = "rerank"
"""Every retriever takes this option, unless it has one of that name itself."""
_DEEPEST = 8
"""Plugins that wrap each other to a greater depth are taken to go round in a circle."""


@dataclass(frozen=True)
class Configured(Generic[Plugin]):
    """An injector or a retriever with its options set, and the name that it was asked for by."""

    name: str
    plugin: Plugin
    defaults: Mapping[str, Any]
    """Its `options` as the preset leaves them."""
    rate: float | None = None
    """An injector's `lr`: the learning rate that the user gave this row."""
    retriever: str | None = field(default=None, compare=False)
    """An injector's `retriever`, which this row uses in place of the comparison's."""
    wrapped: Mapping[str, "Configured[Any]"] = field(default_factory=dict)
    """The plugins that its options hold, by option."""
    spelling: str = field(default="", compare=False)
    """Its label, if it was asked for in a shorter form."""

    def __hash__(self) -> int:
        return hash(self.label)

    @property
    def family(self) -> list["Configured[Any]"]:
        """It and all the plugins that it wraps."""
        return [self, *(member for inner in self.wrapped.values() for member in inner.family)]

    @property
    def options(self) -> dict[str, Any]:
        """As a leaderboard holds them: a file, a folder or a plugin by its name alone."""
        options = {key: _portable(value) for key, value in _values(self.plugin).items()}
        for option, inner in self.wrapped.items():
            options[option] = inner.name
            options |= {f"{option}.{key}": value for key, value in inner.options.items()}
        # A combination's rate is that of a part, which shows it.
        has_rate = self.rate and not any(inner.rate for inner in self.wrapped.values())
        return options | ({"lr": self.rate} if has_rate else {})

    @property
    def label(self) -> str:
        """The name, with each option that the user changed."""
        changed = [
            f"{key}={spell(value)}"
            for key, value in self.options.items()
            if key not in self.defaults or value != self.defaults[key]
        ]
        return self.spelling or ":".join([self.name, *changed])

    @property
    def typed_name(self) -> str:
        """The name by which `--set` reaches it. For `bm25:rerank=MODEL`, that is `bm25`."""
        return self.label.partition(":")[0]

    @property
    def models(self) -> list[Model]:
        values = (value for member in self.family for value in _values(member.plugin).values())
        return [value for value in values if isinstance(value, Model)]

    @cached_property
    def source(self) -> Source:
        return Source(type(self.plugin))

    @cached_property
    def _files(self) -> dict[tuple[str, object], WatchedFile]:
        return {key: WatchedFile(path) for key, path in option_files(self.plugin).items()}

    def verify(self) -> None:
        """Raise if its code, or a file that it names, is no longer what was fingerprinted."""
        for member in self.family:
            member.source.verify()
            for file in member._files.values():
                file.verify()

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything about the plugin that can change a result. It holds no path."""
        cls, changed = type(self.plugin), changed_fields(self.plugin)
        options = {}
        for option, value in _values(self.plugin).items():
            owner = next(base for base in cls.__mro__ if option in inspect.get_annotations(base))
            # A built-in's plain default is covered by its version, so a new option redoes no run.
            is_covered = is_ours(owner.__module__) and not owner.__module__.startswith("harness.")
            is_named = option in changed or isinstance(value, Model) or not is_covered
            if is_named and option not in self.wrapped:
                options[option] = self._content(option, value)
        options |= {name: inner.identity for name, inner in self.wrapped.items()}
        return {
            "class": "" if is_ours(cls.__module__) else cls.__qualname__,
            "source": self.source.digest,
            "options": options,
            "depends_on": dict(self.plugin.depends_on()),
        }

    def _content(self, option: str, value: object) -> object:
        if isinstance(value, list | tuple):
            return [self._content(option, item) for item in value]
        if isinstance(value, Model):
            return value.digest
        if not (isinstance(value, str | Path) and (file := self._files.get((option, value)))):
            return value
        # A word such as "train" may be meant as a word, although a folder has that name too.
        may_be_word = isinstance(value, str) and not Path(value).suffix
        return [Path(value).name, file.digest] if may_be_word else file.digest


def spell(value: object) -> str:
    """An option's value as it is typed on the command line."""
    if isinstance(value, list | tuple):
        return "+".join(map(spell, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _values(plugin: Configurable) -> dict[str, Any]:
    return {each.name: getattr(plugin, each.name) for each in fields(plugin)}


def _portable(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    if isinstance(value, Model):
        return value.name
    if isinstance(value, Named):
        return value.spec
    return (path.name or str(value)) if (path := as_path(value)) else value


def parse_assignments(assignments: Sequence[str], flag: str = "--set") -> dict[str, dict[str, str]]:
    """`--set` arguments, by plugin and then by option."""
    parsed: dict[str, dict[str, str]] = {}
    for assignment in assignments:
        target, equals, value = assignment.partition("=")
        name, dot, option = target.strip().rpartition(".")
        if not (equals and dot):
            raise HarnessError(
                f"{flag} {assignment} should read PLUGIN.OPTION=VALUE, as in ok.max_knowledge=16."
            )
        parsed.setdefault(name, {})[option] = value.strip()
    return parsed


def reject_unused(assignments: Mapping[str, object], used: Sequence[str]) -> None:
    for name in assignments:
        if not any(f"{name}.".startswith(f"{each}.") for each in used):
            raise HarnessError(
                f"--set names {name!r}, which this command does not use. "
                f"It uses: {', '.join(dict.fromkeys(used))}."
            )


def configure(
    catalog: Catalog[type[Plugin]],
    spec: str,
    assignments: Mapping[str, Mapping[str, Written]],
    caps: Mapping[str, object] = {},
) -> Configured[Plugin]:
    """Options in `spec` win over `assignments`, and those over the preset's `caps`."""
    cls = catalog[spec.partition(":")[0]]
    return configure_class(cls, spec, assignments, caps, catalog.registry)


def configure_class(
    cls: type[Plugin],
    spec: str,
    assignments: Mapping[str, Mapping[str, Written]] = {},
    caps: Mapping[str, object] = {},
    registry: Registry | None = None,
    depth: int = 0,
) -> Configured[Plugin]:
    """Without a registry, an option that names another plugin keeps just the name."""
    name, given = given_options(spec, assignments)
    declared = _declared_options(cls)
    if registry and issubclass(cls, Retriever) and _RERANK in given.keys() - declared.keys():
        return _reranked(name, given, caps, registry, depth)
    hints = get_type_hints(cls, include_extras=True)
    # Through the same checks as a typed value, or 64 would not be the 64.0 of a kept model.
    usual = {
        o: _validate(f"{name}.{o}", spell(v), hints[o]) for o, v in caps.items() if o in declared
    }
    values: dict[str, Any] = {}
    wrapped, usual_wrapped = {}, {}
    for option, default in declared.items():
        if not isinstance(default, Named):
            continue
        chosen = str(given.pop(option, default))
        inner = {k.partition(".")[2]: given.pop(k) for k in [*given] if k.startswith(f"{option}.")}
        if registry is None:
            values[option] = Named(chosen)
            continue
        catalog = _catalog_for(hints[option], registry, f"{name}.{option}", depth)
        wrapped[option] = _wrapped(catalog, chosen, default, inner, caps, depth)
        usual_wrapped[option] = _wrapped(
            catalog, chosen.partition(":")[0], default, {}, caps, depth
        )
        values[option] = wrapped[option].plugin
    of_row = _OF_A_ROW if issubclass(cls, Injector) and not depth else {}
    for option, text in given.items():
        if option not in (*declared, *of_row):
            of_any = [_RERANK] if issubclass(cls, Retriever) else of_row
            raise unknown(f"option of {name}", option, [*declared, *of_any])
        values[option] = _validate(f"{name}.{option}", text, (hints | of_row)[option])
    rate, retriever = (values.pop(option, None) if of_row else None for option in _OF_A_ROW)
    defaults = Configured(name, cls(**usual), {}, wrapped=usual_wrapped).options
    defaults |= {option: str(declared[option]).partition(":")[0] for option in wrapped}
    if of_row and "lr" in caps:  # As `--tune` sets it.
        defaults["lr"], rate = caps["lr"], rate or caps["lr"]
    return Configured(name, cls(**usual | values), defaults, rate, retriever, wrapped)


def _reranked(
    name: str, given: dict[str, Written], caps: Mapping[str, object], registry: Registry, depth: int
) -> Configured[Any]:
    """`bm25:rerank=MODEL` stands for `rerank:first=bm25:model=MODEL`, and keeps its spelling."""
    model, most = given.pop(_RERANK), given.pop("rerank_depth", None)
    if str(model).lower() == "none":
        return configure_class(
            registry.retrievers[name], name, {name: given}, caps, registry, depth
        )
    options = {"first": name, "model": model, **{f"first.{k}": v for k, v in given.items()}}
    assignments = {_RERANK: options | ({"depth": most} if most else {})}
    outer = configure_class(
        registry.retrievers[_RERANK], _RERANK, assignments, caps, registry, depth
    )
    label = f"{outer.wrapped['first'].label}:{_RERANK}={outer.options['model']}"
    return replace(outer, spelling=label + (f":rerank_depth={most}" if most else ""))


def given_options(
    spec: str, assignments: Mapping[str, Mapping[str, Written]]
) -> tuple[str, dict[str, Written]]:
    """The plugin's name and its options. Those of a plugin that it wraps read `first.k`."""
    name, *inline = spec.split(":")
    given = {
        f"{target}.{option}".removeprefix(f"{name}."): value
        for target, options in assignments.items()
        if f"{target}.".startswith(f"{name}.")
        for option, value in options.items()
    }
    for pair in inline:
        option, equals, value = pair.partition("=")
        if not equals:
            raise HarnessError(f"{spec} should read NAME:OPTION=VALUE, as in ok:max_knowledge=16.")
        given[option.strip()] = value.strip()
    return name, given


def _declared_options(cls: type[Configurable]) -> dict[str, object]:
    """The class's options, with the default of each."""
    if inspect.get_annotations(cls) and "__dataclass_fields__" not in vars(cls):
        raise HarnessError(f"{cls.__name__} has options, so it needs @dataclass(frozen=True).")
    for each in fields(cls):
        if each.default is MISSING and each.default_factory is MISSING:
            raise HarnessError(f"The option {each.name} of {cls.__name__} needs a default.")
        if issubclass(cls, Injector) and each.name in _RESERVED:
            raise HarnessError(
                f"{cls.__name__} has an option called {each.name}, which is a name that the "
                "harness uses for every injector. Rename it. To set a class attribute, leave out "
                "its type annotation."
            )
    return {each.name: each.default for each in fields(cls)}


def _catalog_for(hint: Any, registry: Registry, option: str, depth: int) -> Catalog[Any]:
    if depth > _DEEPEST:
        raise HarnessError(f"The plugin in {option} wraps itself. Name another one there.")
    if isinstance(hint, type) and issubclass(hint, Injector | Retriever):
        return registry.injectors if issubclass(hint, Injector) else registry.retrievers
    raise HarnessError(
        f"{option} has a default from by_name(), so give it the type harness.Retriever or "
        "harness.Injector."
    )


def _wrapped(
    catalog: Catalog[Any],
    chosen: str,
    default: Named,
    inner: Mapping[str, Written],
    caps: Mapping[str, object],
    depth: int,
) -> Configured[Any]:
    """The default's own options stay, unless another plugin is chosen."""
    (name, options), (usual, usual_options) = (given_options(s, {}) for s in (chosen, default.spec))
    options = {**(usual_options if name == usual else {}), **options, **inner}
    return configure_class(catalog[name], name, {name: options}, caps, catalog.registry, depth + 1)


def _validate(option: str, text: Written, hint: Any) -> object:
    from pydantic import AfterValidator, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

    checked = Annotated[hint, BeforeValidator(partial(_parse, hint)), AfterValidator(_existing)]
    # In a tuple, since pydantic takes no config for a bare dataclass such as Model.
    wrapped: Any = GenericAlias(tuple, checked)
    adapter: TypeAdapter[Any] = TypeAdapter(wrapped, config=ConfigDict(allow_inf_nan=False))
    try:
        return adapter.validate_python((text,))[0]
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise HarnessError(f"{option}={text} is not valid. {cause}.") from error


def _parse(hint: Any, text: Written) -> object:
    """The command line's spelling of None, of a model and of a list."""
    if not isinstance(text, str):
        return text
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if NoneType in kinds and text.lower() == "none":
        return None
    if Model in kinds:
        return Model(text)
    if any(get_origin(kind) is tuple for kind in kinds):
        items = [] if text.lower() == "none" else re.split("[+,]", text)
        return [item.strip() for item in items if item.strip()]
    return text


def _existing(value: object) -> object:
    if type(value) is tuple:
        return tuple(map(_existing, value))
    if isinstance(value, Path) and not (value := value.expanduser()).exists():
        raise ValueError(f"It should name a file or a folder, and there is no {value}")
    return value
