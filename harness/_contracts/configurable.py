"""What injectors and retrievers have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Configurable:
    """A frozen dataclass whose fields, each with a type and a default, are its options."""

    results_version: ClassVar[str | None] = None
    """Identifies a built-in plugin in fingerprints, as in "ok/1". Its number is raised with any
    change that alters results. Other plugins are identified by their source code instead."""

    def depends_on(self) -> Mapping[str, str]:
        """Whatever changes results besides the options and the source, such as a version."""
        return {}
