"""A comparison as the user asked for it: in flags, in a TOML file, or from Python."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from .._contracts.errors import HarnessError, unknown
from .._contracts.results import BASELINE
from .._contracts.tasks import Shape
from .._data.formats import read_toml
from .._plugins.options import spell
from .._storage import DEFAULT_OUT

SLURM_ONLY = ("partition", "gpus", "cpus", "time", "memory")


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):  # Or `seeds = true` would pass for 1.
        raise ValueError("It should be a number")
    return value


def _as_list(value: object) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _split_commas(value: object) -> object:
    """Names and numbers may come as a list, or in one text with commas between."""
    items: list[object] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        items += filter(None, map(str.strip, item.split(","))) if isinstance(item, str) else [item]
    return items


def _distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _assignments(value: object, prefix: str = "") -> Any:
    """A table such as `[set]` with `ok.site = "cls"`, in the form that `--set` takes."""
    if not isinstance(value, Mapping):
        return [f"{prefix[:-1]}={spell(value)}"] if prefix else _as_list(value)
    return [line for key, item in value.items() for line in _assignments(item, f"{prefix}{key}.")]


_Number = BeforeValidator(_not_boolean)
_Commas, _Distinct = BeforeValidator(_split_commas), AfterValidator(_distinct)

Names = Annotated[list[str], _Commas, _Distinct]
SomeNames = Annotated[list[str], Field(min_length=1), _Commas, _Distinct]
Count = Annotated[int, Field(ge=0), _Number]
Positive = Annotated[int, Field(ge=1), _Number]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False), _Number]


class Hyperparameters(BaseModel):
    """The fine-tuning settings that a user can give. A list of values makes a grid."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    epochs: Count | None = None
    lr: Annotated[list[Rate], Field(min_length=1), _Commas] | None = None
    batch_size: Annotated[list[Positive], Field(min_length=1), _Commas] | None = None
    max_length: Annotated[int, Field(ge=8), _Number] | None = None


class Tuned(BaseModel):
    """The options of one row on one task, which `--tune` is trying or has chosen."""

    options: dict[str, Any]
    """Those that differ from the row's defaults."""
    scores: list[float | None] = []
    """Each trial's, on the held-out examples."""
    seconds: float = 0


class Tuning(BaseModel):
    """Where `--tune` stands. It is a part of the request, so that a worker plans the same runs."""

    budget: int
    is_trial: bool
    held_out: dict[str, Literal["train", "scored"]]
    """By task, the split from which examples are held out."""
    rows: dict[str, dict[str, dict[str, Tuned]]] = {}
    """By model, task and injector with the user's options."""

    def rows_of(self, model: str, task: str) -> dict[str, Tuned]:
        return self.rows.get(model, {}).get(task, {})


class Request(Hyperparameters):
    """The options of `harness compare`, named as its flags. None leaves a choice to the preset."""

    injectors: SomeNames
    task: SomeNames = ["probe"]
    retrievers: SomeNames | None = None
    query: Literal["example", "candidate"] = "example"
    model: Names = []
    set: list[str] = []
    knowledge: str | None = None
    chat: Literal["auto", "on", "off"] = "auto"
    shots: Count = 0
    forgetting: str | None = None
    preset: str | None = None
    seeds: Positive | None = None
    folds: Annotated[int, Field(ge=2, le=100), _Number] | None = None
    baseline: str = BASELINE
    against: str | None = None
    select: Literal["last", "holdout", "dev"] | None = None
    controls: Annotated[
        list[Literal["random", "empty", "gold", "noisy", "repeat"]], _Commas, _Distinct
    ] = []
    tune: Positive | None = None
    space: Annotated[list[str], BeforeValidator(_as_list)] = []
    tuning: Tuning | None = None
    sweep: str | None = None
    limit: Positive | None = None
    train_on: str | dict[Shape, str] | None = None
    formulation: Literal["auto", "cloze", "multiple-choice"] = "auto"
    score_on: Literal["dev", "test"] = "dev"
    batches: Literal["random", "shared"] = "random"
    token_budget: Positive | None = None
    precision: str = "auto"
    weights: Literal["auto", "fp32", "bf16", "4bit"] = "auto"
    device: str = "auto"
    devices: Positive | None = None
    data_dir: Path | None = None
    out: Path = DEFAULT_OUT
    keep_models: bool = False
    plugin: Annotated[list[str], _Distinct] = []
    checkpoint_seconds: Count = 300
    workers: Count | None = None
    executor: Literal["local", "slurm"] = "local"
    partition: str | None = None
    gpus: Count | None = None
    cpus: Positive | None = None
    time: Annotated[int, Field(ge=3), _Number] | None = None
    memory: str | None = None
    settings: dict[str, Hyperparameters] = {}
    """Hyper-parameters for one task alone, by the task's name."""

    @model_validator(mode="after")
    def _flags_fit_together(self) -> Self:
        for name in SLURM_ONLY if self.executor != "slurm" else ():
            if getattr(self, name) is not None:
                raise HarnessError(f"--{name} is for --executor slurm. Add that, or drop it.")
        if self.space and not self.tune:
            raise HarnessError("--space is for --tune. Add --tune with a number of trials.")
        if self.tune and self.folds:
            raise HarnessError(
                "--folds scores every labelled example, so none is left for --tune. Drop one."
            )
        return self

    @property
    def rows(self) -> list[str]:
        """The injectors with their options, and the baseline first."""
        return [self.baseline, *self.injectors]

    def schedule_for(self, task: str) -> dict[str, Any]:
        """What the user has set of that task's `Schedule`, by the schedule's field names."""
        values = self.model_dump(include={*Hyperparameters.model_fields})
        values |= self.settings.get(task, Hyperparameters()).model_dump(exclude_none=True)
        return {"learning_rate": values.pop("lr"), **values}


def make_request(
    flags: Mapping[str, Any], config: Path | None = None, defaults: Mapping[str, Any] = {}
) -> Request:
    """A flag that was given wins over the config file, and the file over `defaults`."""
    given = {_field(key): value for key, value in flags.items() if value not in (None, ())}
    stored = {_field(key): value for key, value in read_toml(config).items()} if config else {}
    if "tuning" in {*stored, *given}:
        raise unknown("option", "tuning", Request.model_fields.keys() - {"tuning"})
    values = {"injectors": [], **defaults, **stored, **given}
    # These two add up.
    values["set"] = [*_assignments(stored.get("set", [])), *_assignments(given.get("set", []))]
    values["plugin"] = [*_as_list(stored.get("plugin", [])), *_as_list(given.get("plugin", []))]
    try:
        request = Request(**values)
    except ValidationError as error:
        # A mistyped key is the likelier cause of any other error.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        in_file = first["loc"][0] in stored.keys() - given.keys()
        raise _explain(first, config if in_file else None) from error
    return _settled(request, given.keys())


def with_flag(request: Request, name: str, value: object) -> Request:
    """The request as it would be with that flag on the command line."""
    parsed = make_request({"injectors": request.injectors, name: value})
    return _settled(request.model_copy(update={name: getattr(parsed, name)}), [name])


def _settled(request: Request, flags: Iterable[str]) -> Request:
    """A flag wins over any one task's settings too."""
    overridden = dict.fromkeys(Hyperparameters.model_fields.keys() & flags)
    settings = {task: each.model_copy(update=overridden) for task, each in request.settings.items()}
    return _with_task_options(request.model_copy(update={"settings": settings}))


def _with_task_options(request: Request) -> Request:
    """`--set facts.count=200` is another way to write `--task facts:count=200`."""
    tasks, others = {name: name for name in request.task}, []
    plugins = {spec.partition(":")[0] for spec in (*request.rows, *(request.retrievers or ()))}
    for assignment in request.set:
        name, _, option = assignment.strip().partition(".")
        named = [spec for spec in tasks if spec.partition(":")[0] == name and name not in plugins]
        for spec in named:
            # An option in the name itself wins, as it does for an injector.
            if f":{option.partition('=')[0]}=" not in spec:
                tasks[spec] += f":{option}"
        others += [] if named else [assignment]
    settings = {tasks.get(name, name): each for name, each in request.settings.items()}
    update = {"task": list(tasks.values()), "set": others, "settings": settings}
    return request.model_copy(update=update)


def _field(key: str) -> str:
    return key.replace("-", "_")


def _explain(error: ErrorDetails, config: Path | None) -> HarnessError:
    """pydantic's finding, in the names that the user typed."""
    path = [part for part in error["loc"] if isinstance(part, str)]
    path = path if path[0] == "settings" else path[:1]
    key, value, limits = ".".join(path), error["input"], error.get("ctx", {})
    name = f"{config}: {key}" if config else key if len(path) > 1 else f"--{key.replace('_', '-')}"
    match error["type"]:
        case "extra_forbidden":
            known = (Hyperparameters if len(path) > 1 else Request).model_fields
            return unknown(f"key in {config}:" if config else "option", path[-1], known)
        case "literal_error":
            return unknown(name, str(value), re.findall("'([^']*)'", limits["expected"]))
        case "too_short" if key in ("injectors", "task", "retrievers"):
            return HarnessError(f"Give --{key} one name or more, as a flag or in --config.")
        case "too_short":
            return HarnessError(f"{name} needs one value or more.")
        case "greater_than_equal":
            return HarnessError(f"{name} must be {limits['ge']} or more, not {value}.")
        case "less_than_equal":
            return HarnessError(f"{name} must be {limits['le']} or less, not {value}.")
        case "greater_than" | "finite_number":
            return HarnessError(f"{name} must be a number above 0, such as 2e-5, not {value}.")
    cause = error["msg"].removeprefix("Value error, ").replace("valid integer", "whole number")
    return HarnessError(f"{name} = {value!r} is not valid. {cause}.")
