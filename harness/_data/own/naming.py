"""How `--task` names data that no plugin defines."""

import re
from pathlib import Path

HUB = "hub:"
POOL = "facts:"
"""Before a task's name or folder, it names the pool of that task's gold facts as knowledge."""
GENERATED = "generated:"
"""Before the name of a task that has a generator, it names the knowledge made with it."""


def is_own(name: str) -> bool:
    """Given that no plugin has a task of that name."""
    return (
        name.startswith(HUB) or Path(name).expanduser().exists() or bool(re.search(r"[/\\.]", name))
    )


def short_name(name: str) -> str:
    """What a leaderboard calls a task: never a path."""
    if re.match(r"[\w:-]+:\w+=", name):  # A generator's options, which may name files.
        return re.sub(r"=[^:]*[/\\]", "=", name)
    if name.startswith(HUB) or not re.search(r"[/\\]|^\.+$|^~$", name):
        return name.removeprefix(HUB)
    return Path(name).expanduser().resolve().name
