"""What injectors and retrievers have in common: their options, which may name another plugin."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Configurable:
    """A frozen dataclass whose fields, each with a type and a default, are its options."""

    results_version: ClassVar[str | None] = None
    """Identifies a built-in plugin in fingerprints, as in "ok/1". Its number is raised with any
    change that alters results. Other plugins are identified by their source code instead."""

    def depends_on(self) -> Mapping[str, str]:
        """Whatever changes results besides the options and the source, such as a version."""
        return {}


@dataclass(frozen=True)
class Named:
    """Stands for a registered plugin until the options are set."""

    spec: str

    def __str__(self) -> str:
        return self.spec


def by_name(spec: str) -> Any:
    """The default of an option that holds another plugin, in order to wrap it.

    With `first: Retriever = by_name("bm25:k=100")`, `self.first` is that retriever. Its code and
    options enter the fingerprint, and a user can set `first=dense` or `first.k=20`.
    """
    return Named(spec)
