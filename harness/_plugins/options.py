"""Turns `ok:max_knowledge=16` and `--set` into a checked instance of the plugin's class."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property, partial
from pathlib import Path
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin, get_type_hints

from annotated_types import Gt

from .._contracts.configurable import Configurable
from .._contracts.errors import HarnessError, unknown
from .._contracts.models import Model
from .files import as_path
from .identity import plugin_identity
from .registry import Catalog
from .source import Source

Plugin = TypeVar("Plugin", bound=Configurable, covariant=True)
Written = str | Sequence[str]
"""An option's value as it is typed, or the items of a tuple."""

_OF_A_ROW = {"lr": Annotated[float, Gt(0)], "retriever": str}
"""Every injector takes these options, which are the harness's to apply."""


@dataclass(frozen=True)
class Configured(Generic[Plugin]):
    """An injector or a retriever with its options set, and the name that it was asked for by."""

    name: str
    plugin: Plugin
    defaults: Plugin
    """The same plugin as the preset leaves it."""
    rate: float | None = None
    """An injector's `lr`: the learning rate that the user gave this row."""
    retriever: str | None = field(default=None, compare=False)
    """An injector's `retriever`, which this row uses in place of the comparison's."""

    @property
    def options(self) -> dict[str, Any]:
        return options_of(self.plugin) | ({"lr": self.rate} if self.rate else {})

    @property
    def label(self) -> str:
        """The name, with each option that the user changed."""
        usual = options_of(self.defaults)
        changed = [
            f"{key}={spell(value)}"
            for key, value in self.options.items()
            if key not in usual or value != usual[key]
        ]
        return ":".join([self.name, *changed])

    @property
    def models(self) -> list[Model]:
        return [value for value in _values(self.plugin).values() if isinstance(value, Model)]

    @cached_property
    def source(self) -> Source:
        return Source(type(self.plugin))

    @cached_property
    def identity(self) -> dict[str, Any]:
        return plugin_identity(self.plugin, self.source)


def options_of(plugin: Configurable) -> dict[str, Any]:
    """The options as a leaderboard holds them: a file or folder by its name alone."""
    return {key: _portable(value) for key, value in _values(plugin).items()}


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
    return (path.name or str(value)) if (path := as_path(value)) else value


def parse_assignments(assignments: Sequence[str]) -> dict[str, dict[str, str]]:
    """`--set` arguments, by plugin and then by option."""
    parsed: dict[str, dict[str, str]] = {}
    for assignment in assignments:
        target, equals, value = assignment.partition("=")
        name, dot, option = target.strip().rpartition(".")
        if not (equals and dot):
            raise HarnessError(
                f"--set {assignment} should read PLUGIN.OPTION=VALUE, as in ok.max_knowledge=16."
            )
        parsed.setdefault(name, {})[option] = value.strip()
    return parsed


def reject_unused(assignments: Mapping[str, object], used: Sequence[str]) -> None:
    for name in assignments:
        if name not in used:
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
    row_options = _OF_A_ROW if catalog.kind == "injector" else {}
    return configure_class(catalog[spec.partition(":")[0]], spec, assignments, caps, row_options)


def configure_class(
    cls: type[Plugin],
    spec: str,
    assignments: Mapping[str, Mapping[str, Written]] = {},
    caps: Mapping[str, object] = {},
    row_options: Mapping[str, Any] = {},
) -> Configured[Plugin]:
    name, *inline = spec.split(":")
    given = dict(assignments.get(name, {}))
    for pair in inline:
        option, equals, value = pair.partition("=")
        if not equals:
            raise HarnessError(f"{spec} should read NAME:OPTION=VALUE, as in ok:max_knowledge=16.")
        given[option.strip()] = value.strip()

    if inspect.get_annotations(cls) and "__dataclass_fields__" not in vars(cls):
        raise HarnessError(f"{cls.__name__} has options, so it needs @dataclass(frozen=True).")
    options = [each.name for each in fields(cls)]
    for each in fields(cls):
        if each.default is MISSING and each.default_factory is MISSING:
            raise HarnessError(f"The option {each.name} of {cls.__name__} needs a default.")
    hints = get_type_hints(cls, include_extras=True)
    preset = {option: value for option, value in caps.items() if option in options}
    # A plugin's own option of the same name keeps its meaning.
    of_row = {k: v for k, v in row_options.items() if k not in options}
    values: dict[str, Any] = {}
    for option, text in given.items():
        if option not in (*options, *of_row):
            raise unknown(f"option of {name}", option, [*options, *of_row])
        values[option] = _validate(f"{name}.{option}", text, (hints | of_row)[option])
    row = {option: values.pop(option, None) for option in of_row}
    plugin, defaults = cls(**preset | values), cls(**preset)
    return Configured(name, plugin, defaults, row.get("lr"), row.get("retriever"))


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
