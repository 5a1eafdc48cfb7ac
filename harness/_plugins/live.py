"""Identifies a class that no file fully describes: one from a notebook, or made in a function."""

import sys
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

from .._contracts.errors import HarnessError, summarise
from .._contracts.hashing import digest

PASSED = WeakSet[type]()
"""The classes that were given to `harness.compare` as themselves."""
# What Python records about a class, as against what it does.
_ABOUT = {"_abc_impl"} | {
    f"__{name}__"
    for name in (
        "dict",
        "weakref",
        "doc",
        "annotations",
        "firstlineno",
        "dataclass_fields",
        "dataclass_params",
    )
}


def has_no_file(code: type | FunctionType) -> bool:
    module = code.__module__
    has_file = getattr(sys.modules.get(module), "__file__", None)
    return not (has_file or module in sys.stdlib_module_names)


def is_live(cls: type) -> bool:
    return has_no_file(cls) or (cls in PASSED and _is_made_at_run_time(cls))


def _is_made_at_run_time(code: type | FunctionType) -> bool:
    """In a script or a function, where it can use values that are not in its file."""
    return code.__module__ == "__main__" or "<locals>" in code.__qualname__


def live_digest(cls: type) -> str:
    """Of its code, and of the functions, classes and values that the code refers to."""
    try:
        return digest(_describe(cls, {}))
    except Exception as error:  # An object may raise anything when it is pickled.
        raise HarnessError(
            f"Cannot fingerprint {cls.__name__}, since it refers to something that cannot be "
            f"pickled ({summarise(error)}). Move it to a .py file, and import it from there."
        ) from error


def _describe(value: Any, seen: dict[int, Any]) -> object:
    """Not a pickle of the whole, which has line numbers, and copies of whole modules."""
    if value is None or isinstance(value, str | bytes | int | float | Enum):
        return repr(value)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, set | frozenset):
        return sorted(digest(_describe(item, seen)) for item in value)
    if isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else value
        return [_describe(item, seen) for item in items]
    if isinstance(value, type | FunctionType):
        if id(value) in seen or not (has_no_file(value) or _is_made_at_run_time(value)):
            return [value.__module__, value.__qualname__]
        seen[id(value)] = value
    if (parts := _parts(value)) is not None:
        return _describe(parts, seen)
    from datasets.fingerprint import Hasher

    return Hasher.hash(value)


def _parts(value: Any) -> object:
    """What a piece of code consists of. None for data."""
    match value:
        case type():
            return [value.__bases__, {k: v for k, v in vars(value).items() if k not in _ABOUT}]
        case FunctionType():
            used = {name: value.__globals__.get(name) for name in _names(value.__code__)}
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, closure, used]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case property():
            return [value.fget, value.fset]
        case cached_property():
            return value.func
    return getattr(value, "__wrapped__", None)


def local_modules(cls: type) -> Iterator[tuple[str, Path]]:
    """The modules in the working folder that it may use. Its digest has only their names."""
    names = set[str]()
    module = sys.modules.get(cls.__module__)
    for value in (*vars(cls).values(), *(vars(module).values() if module else ())):
        if isinstance(value, ModuleType):
            names.add(value.__name__)
        elif isinstance(value, type | FunctionType):
            names.add(value.__module__)
            names.update(_names(value.__code__) if isinstance(value, FunctionType) else ())
    for name in sorted(filter(None, names)):
        place = Path.cwd().joinpath(*name.split("."))
        for path in (place / "__init__.py", place.parent / f"{place.name}.py"):
            if path.is_file():
                yield name, path


def _names(code: CodeType) -> Iterator[str]:
    """They include what a function imports when it is called."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
