"""`harness.compare`, which is also what `harness compare` runs."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from .._contracts.injectors import Injector
from .._results.leaderboard import Leaderboard

_Injector = str | Injector | type[Injector]


def compare(
    injectors: _Injector | Sequence[_Injector] | None = None,
    task: str | Sequence[str] | None = None,
    *,
    config: str | PathLike[str] | None = None,
    **options: Any,
) -> Leaderboard:
    """Train each injector on each task, store the results, and return the leaderboard.

    An injector is a name, a class or an instance, and so is each of any `retrievers`.
    `options` are the keys of a config file, such as `seeds=5`, `lr=[1e-5, 2e-5]` or
    `set={"ok.site": "cls"}`. Bad input raises HarnessError. A failed run raises nothing: its cell
    has the status `failed`, and no score.
    """
    # Imported here, so that `import harness` stays quick.
    from .._plan.request import make_request
    from .._plugins.registry import installed_plugins
    from .objects import Objects
    from .pipeline import plan_comparison, run_comparison

    objects = Objects(_plain({"injectors": injectors, "task": task, **options}))
    request = make_request(objects.options, Path(config) if config else None)
    registry = objects.added_to(installed_plugins(request.plugin))
    outcome = run_comparison(plan_comparison(objects.in_this_process(request), registry))
    if outcome.interruption:
        raise outcome.interruption
    return outcome.leaderboard


def _plain(value: object) -> Any:
    """The value as a TOML file would give it."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(Path(value)) if isinstance(value, PathLike) else value
