"""What injectors and retrievers have in common."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Configurable:
    """A frozen dataclass whose fields, each with a type and a default, are its options."""

    def depends_on(self) -> Mapping[str, str]:
        """Whatever changes results besides the options and the source, such as a version."""
        return {}
