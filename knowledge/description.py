"""The TOML file in which a user describes a knowledge file."""

import codecs
import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path

from harness import HarnessError, read_toml


@dataclass(frozen=True, kw_only=True)
class Description:
    """Its keys. One that names a column may give a dotted path."""

    file: str
    """A name or a glob, relative to the TOML file."""
    columns: Sequence[str] = ()
    """The columns' names, for a file that has no header."""
    text: str | None = None
    key: str | None = None
    head: str | None = None
    relation: str | None = None
    tail: str | None = None
    encoding: str | None = None
    separator: str | None = None

    @property
    def roles(self) -> dict[str, str]:
        """The column that the user has named for each part of an entry."""
        named = {role: getattr(self, role) for role in ("text", "key", "head", "relation", "tail")}
        return {role: " ".join(name.lower().split()) for role, name in named.items() if name}

    def paths(self, toml: Path) -> list[Path]:
        if (path := toml.parent / Path(self.file).expanduser()).is_file():
            return [path]
        is_glob = self.file.strip("./") and not Path(self.file).anchor
        matches = sorted(toml.parent.glob(self.file)) if is_glob else []
        if not (found := [path for path in matches if path.is_file() and path != toml]):
            raise HarnessError(f"{toml}: there is no file {path}. Correct `file`.")
        return found


def read_description(path: Path) -> Description:
    from pydantic import TypeAdapter, ValidationError

    table, keys = read_toml(path), [field.name for field in fields(Description)]
    for key in table.keys() - keys:
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(key, keys, n=1))
        raise HarnessError(f"Unknown key in {path}: {key!r}.{hint} Choose from: {', '.join(keys)}.")
    try:
        description = TypeAdapter(Description).validate_python(table)
        codecs.lookup(description.encoding or "utf-8")
    except ValidationError as error:
        first = error.errors()[0]
        raise HarnessError(f"{path}: {first['loc'][0]} is not valid. {first['msg']}.") from error
    except LookupError as error:
        raise HarnessError(f"{path}: {error}. Use a name such as cp1252.") from error
    if len(description.separator or ",") != 1:
        raise HarnessError(f"{path}: separator should be one character.")
    return description


def unsettled(path: Path, cause: str, alternatives: Iterable[str]) -> HarnessError:
    """An error with a TOML file to paste. The alternatives are comments, so it chooses nothing."""
    toml = path.with_name(f"{path.name.partition('.')[0]}.toml")
    advice = (
        f"Save this as {toml}, remove the # before each setting that is right for your data, and "
        "give that file in place of this one."
    )
    file = f"file = {json.dumps(path.name, ensure_ascii=False)}"
    return HarnessError("\n".join([cause, advice, "", file, *alternatives]))


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
