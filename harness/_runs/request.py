"""A comparison as the user asked for it, in flags or in a TOML file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, get_type_hints

from .._contracts.tasks import Shape
from .._data.documents import read_toml
from .._errors import HarnessError, unknown
from .._plugins.options import spell

_LEAST = {"epochs": 0, "max_length": 8, "seeds": 1, "batch_size": 1, "limit": 1, "token_budget": 1}
_LEAST |= {"checkpoint_seconds": 0, "workers": 0, "gpus": 0, "cpus": 1, "time": 3}
_PER_TASK = {
    "epochs": "epochs",
    "lr": "learning_rate",
    "batch_size": "batch_size",
    "max_length": "max_length",
}
_CHOICES = {
    "formulation": ("auto", Shape.CLOZE, Shape.MULTIPLE_CHOICE),
    "score_on": ("dev", "test"),
    "executor": ("local", "slurm"),
    "batches": ("random", "shared"),
    "select": ("last", "holdout", "dev"),
    "controls": ("random", "empty"),
}


@dataclass(frozen=True, kw_only=True)
class Request:
    """Fields are named as the flags are. None, or nothing, leaves a choice to the preset."""

    SLURM_ONLY: ClassVar = ("partition", "gpus", "cpus", "time", "memory")

    injectors: list[str] = field(default_factory=list)
    task: list[str] = field(default_factory=lambda: ["probe"])
    retrievers: list[str] = field(default_factory=lambda: ["window"])
    model: list[str] = field(default_factory=list)
    set: list[str] = field(default_factory=list)
    knowledge: str | None = None
    preset: str | None = None
    seeds: int | None = None
    epochs: int | None = None
    lr: float | list[float] | None = None
    batch_size: int | list[int] | None = None
    select: str | None = None
    controls: list[str] = field(default_factory=list)
    max_length: int | None = None
    limit: int | None = None
    train_on: str | dict[Shape, str] | None = None
    formulation: str = "auto"
    score_on: str = "dev"
    batches: str = "random"
    token_budget: int | None = None
    precision: str = "auto"
    device: str = "auto"
    data_dir: Path | None = None
    out: Path = Path("results")
    keep_models: bool = False
    plugin: list[str] = field(default_factory=list)
    checkpoint_seconds: int = 300
    workers: int | None = None
    executor: str = "local"
    partition: str | None = None
    gpus: int | None = None
    cpus: int | None = None
    time: int | None = None
    memory: str | None = None
    settings: dict[str, dict[str, int | float | list[int | float]]] = field(default_factory=dict)
    """By task, values of `epochs`, `lr`, `batch_size` and `max_length` for that task alone."""

    def __post_init__(self) -> None:
        for name in ("injectors", "task", "retrievers"):
            if not getattr(self, name):
                raise HarnessError(f"Give --{name} one name or more, as a flag or in --config.")
        for name, bound in _LEAST.items():
            for value in self._values(name):
                if value < bound:
                    raise HarnessError(f"{_flag(name)} must be {bound} or more, not {value}.")
        for value in self._values("lr"):
            if not 0 < value < math.inf:
                raise HarnessError(f"--lr must be a number above 0, such as 2e-5, not {value}.")
        if [] in (self.lr, self.batch_size):
            raise HarnessError("A list of learning rates or batch sizes needs one value or more.")
        for name, allowed in _CHOICES.items():
            for value in self._values(name):
                if value not in allowed:
                    raise unknown(_flag(name), value, allowed)
        for task in self.settings:
            self.for_task(task)
        for name in self.SLURM_ONLY if self.executor != "slurm" else ():
            if getattr(self, name) is not None:
                raise HarnessError(f"{_flag(name)} is for --executor slurm. Add that, or drop it.")

    def _values(self, name: str) -> list[Any]:
        value = getattr(self, name)
        return value if isinstance(value, list) else [] if value is None else [value]

    def for_task(self, task: str) -> dict[str, Any]:
        """What it sets of the task's schedule."""
        own: dict[str, Any] = self.settings.get(task, {})
        for name, value in own.items():
            if name not in _PER_TASK:
                raise unknown(f"setting of {task}", name, _PER_TASK)
            listed = value if name == "batch_size" and isinstance(value, list) else [value]
            if name != "lr" and not all(isinstance(one, int) for one in listed):
                raise HarnessError(f"{name} of {task} must be a whole number, not {value}.")
        merged = replace(self, settings={}, **own)
        return {_PER_TASK[name]: getattr(merged, name) for name in _PER_TASK}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def make_request(
    flags: Mapping[str, Any], config: Path | None, defaults: Mapping[str, Any] = {}
) -> Request:
    """A flag that was given wins over the file, and the file over `defaults`."""
    stored = check_values(read_toml(config), str(config)) if config else {}
    known = {field.name for field in fields(Request)}
    given = {name: flags[name] for name in known & flags.keys() if flags[name] not in (None, ())}
    given |= {name: Path(given[name]) for name in ("data_dir", "out") if name in given}
    for name, kind in (("lr", float), ("batch_size", int)):
        if isinstance(given.get(name), str):
            given[name] = _numbers(name, given[name], kind)
    values = {**defaults, **stored, **given, "set": [*stored.get("set", ()), *given.get("set", ())]}
    values["plugin"] = list(dict.fromkeys([*stored.get("plugin", ()), *given.get("plugin", ())]))
    for name in ("injectors", "task", "retrievers", "model", "controls"):
        if name in values:
            names = (part.strip() for value in values[name] for part in value.split(","))
            values[name] = list(dict.fromkeys(filter(None, names)))
    values["settings"] = {
        task: {name: value for name, value in own.items() if name not in given}
        for task, own in values.get("settings", {}).items()
    }
    return Request(**values)


def _numbers(name: str, text: str, kind: type[float]) -> list[float]:
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        noun = "whole numbers" if kind is int else "numbers"
        raise HarnessError(
            f"{_flag(name)} takes {noun}, with commas between, not {text}."
        ) from None


def check_values(table: Mapping[str, Any], source: str) -> dict[str, Any]:
    """A config file's keys and values, as a request's fields."""
    from pydantic import TypeAdapter, ValidationError

    hints, values = get_type_hints(Request), {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in hints:
            raise unknown(f"key in {source}:", key, [field.name for field in fields(Request)])
        if name == "set" and isinstance(value, dict):
            value = _assignments(value)
        elif hints[name] == list[str] and isinstance(value, str):
            value = [value]
        try:
            # Strict for numbers, or `seeds = true` would pass for 1.
            strict = isinstance(value, int | float | list)
            values[name] = TypeAdapter(hints[name]).validate_python(value, strict=strict)
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise HarnessError(f"{source}: {key} = {value!r} is not valid. {cause}.") from error
    return values


def _assignments(table: Mapping[str, Any], prefix: str = "") -> list[str]:
    """`[set]` with `ok.site = "cls"`, as `--set` would give it."""
    return [
        assignment
        for key, value in table.items()
        for assignment in (
            _assignments(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else [f"{prefix}{key}={spell(value)}"]
        )
    ]
