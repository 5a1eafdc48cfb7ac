"""`harness.compare`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from ._leaderboard.board import Leaderboard


def compare(
    injectors: str | Sequence[str] | None = None,
    task: str | Sequence[str] | None = None,
    *,
    config: str | PathLike[str] | None = None,
    **options: Any,
) -> Leaderboard:
    """Do what `harness compare` does, and return the leaderboard.

    `options` are the keys of a config file, such as `seeds=5`, `lr=[1e-5, 2e-5]` or
    `set={"ok.site": "cls"}`. Bad input raises HarnessError. A failed run raises nothing: its cell
    has the status `failed`, and no score.
    """
    from ._cli.comparing import finish, prepare
    from ._executors import execute
    from ._plugins.registry import installed_plugins
    from ._runs.request import check_values, make_request

    given = {"injectors": injectors, "task": task, **options}
    values = {name: _plain(value) for name, value in given.items() if value is not None}
    request = make_request(check_values(values, "compare()"), Path(config) if config else None)
    registry = installed_plugins(request.plugin)
    comparison = prepare(request, registry)
    try:
        execute(comparison)
    except KeyboardInterrupt:
        finish(comparison, registry, request.out)
        raise
    return finish(comparison, registry, request.out)


def _plain(value: object) -> object:
    """As TOML would give it."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(Path(value)) if isinstance(value, PathLike) else value
