"""Makes control characters visible before a format lays out or escapes a user's text."""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

Value = TypeVar("Value")

# All but tab and line feed, with the marks that reorder text, and what XML cannot hold.
_CONTROL = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(value: Value) -> Value:
    """A copy in whose texts, however deep, each control character is spelt out, as in `\\x1b`."""
    return cast(Value, _copy(value))


def _copy(value: Any) -> object:
    if isinstance(value, str):
        return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], value.replace("\r\n", "\n"))
    if isinstance(value, Mapping):
        return {_copy(key): _copy(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not {int, float}.issuperset(map(type, value)):
        return type(value)(map(_copy, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: _copy(getattr(value, f.name)) for f in fields(value)})
    return value
