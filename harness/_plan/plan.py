"""Turns a request into the cells of a table. It checks every name and reads no data set."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low

from .._contracts.errors import HarnessError, MissingInputError, unknown
from .._contracts.knowledge import Retriever
from .._contracts.models import Model
from .._contracts.results import find_row
from .._contracts.tasks import (
    ANSWERED_IN_WORDS,
    WITH_CANDIDATES,
    Decoding,
    Prompt,
    Settings,
    Shape,
    Task,
)
from .._data.own.naming import short_name
from .._model.files import Outline
from .._plugins.combination import Choices, part_names
from .._plugins.options import Configured
from .device import Device, choose_device
from .held_out import TuningInputs, check_folds
from .inputs import Inputs
from .methods import Method, check_methods, choose_methods, first_retriever
from .presets import PRESETS, Schedule
from .request import Request

_PASSAGES = 3
"""How many an example is given by default, where the knowledge is documents."""
_WIDEST = 1024
"""The largest hidden size that takes the rates of `Injector.for_documents` as they are."""


@dataclass(frozen=True, kw_only=True)
class PlannedCell:
    """One cell of the table: a method with a model on a task. It will have several runs.

    All but `method` is the same for every cell of one model and task.
    """

    model: Model
    method: Method
    outline: Outline | None
    """None if the model cannot be had."""
    task: Task
    task_name: str
    """As the user gave it."""
    is_own: bool
    """Whether the task is the user's folder or a Hub data set, and not a plugin's."""
    shape: Shape
    split: str
    trained_on: str
    training_prompt: Prompt | None
    """That of the task which is trained on."""
    knowledge: str
    usual_grid: Sequence[Schedule]
    """The baseline's hyper-parameters. There are several if they are searched."""
    select: str
    """Where the best epoch is chosen: on `holdout` rows or on `dev`. `last` keeps the last one."""
    grouped_by: Configured[Retriever] | None
    """The retriever whose hits decide the batches, under `--batches shared`."""
    task_options: Mapping[str, Mapping[str, object]]
    """By an injector's name, the task's defaults for its options."""
    on_documents: bool = False
    """Whether the knowledge is text to answer from, all of which a stage must therefore see."""

    @property
    def decoder(self) -> bool:
        return self.outline is not None and self.outline.decoder

    @property
    def freezes_model(self) -> bool:
        return self.method.freezes_model(fine_tunes=self.fine_tunes)

    @property
    def decoding(self) -> Decoding | None:
        """If answers are generated: for the task itself, or beside choosing among candidates."""
        if self.shape is Shape.GENERATION:
            return self.task.decoding or Decoding()
        return self.task.decoding if self.decoder and self.shape in WITH_CANDIDATES else None

    @property
    def row(self) -> str:
        return f"{self.method.label} @ {self.model.name}"

    @property
    def task_key(self) -> str:
        """The task's name on a leaderboard."""
        return short_name(self.task_name)

    @property
    def predicts_words(self) -> bool:
        return _predicts_words(self.shape, decoder=self.decoder)

    @property
    def fine_tunes(self) -> bool:
        """Whether it trains on the task. If not, it reads no training split."""
        return self.method.injector.plugin.fine_tunes and self.usual_grid[0].epochs > 0

    @property
    def has_own_rate(self) -> bool:
        return self.fine_tunes and self.grid != self.usual_grid

    @property
    def grid(self) -> Sequence[Schedule]:
        """The task's, scaled so that its middle rate is the row's own if the row has one."""
        grid, injector = self.usual_grid, self.method.injector
        if not self.fine_tunes:
            return [replace(grid[0], epochs=0)]
        usual = median_low({point.learning_rate for point in grid})
        own = injector.rate or injector.plugin.own_rate(usual)
        if own == usual:
            return grid
        if not 0 < own < math.inf:
            raise HarnessError(f"own_rate() of {injector.name} gave {own}. Give a number above 0.")
        # Rounded, or 3e-4 times 10 would be recorded as 0.0029999999999999996.
        rates = (float(f"{point.learning_rate * own / usual:.6g}") for point in grid)
        return [replace(p, learning_rate=rate) for p, rate in zip(grid, rates, strict=True)]

    @property
    def unsupported(self) -> str | None:
        """Why the method cannot run on this task, as far as that is known without its data."""
        if not (self.method.injector.plugin.fine_tunes or self.predicts_words):
            return "It does not train on the task, and this task needs a new head to be trained."
        return self.method.unsupported(self.shape)


def _predicts_words(shape: Shape, *, decoder: bool) -> bool:
    """Whether the model answers with its pretrained language-model head, and no new one."""
    return shape in (ANSWERED_IN_WORDS if decoder else [Shape.CLOZE])


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A request with every name resolved and every default filled in."""

    request: Request
    preset: str
    device: Device
    seeds: Sequence[int]
    cells: Sequence[PlannedCell]
    inputs: Inputs
    """Loads what the cells name."""

    def row_name(self, cell: PlannedCell) -> str:
        """With the model, if there are several."""
        return cell.row if any(c.model != cell.model for c in self.cells) else cell.method.label


def make_plan(request: Request, inputs: Inputs) -> Plan:
    _check_names(request, inputs)  # First, so that a typing mistake does not wait for torch.
    if request.tuning:
        inputs = TuningInputs(inputs, request.tuning, request.score_on)
    if request.executor == "slurm":
        device = choose_device(_slurm_device(request), request.precision, elsewhere=True)
    else:
        device = choose_device(request.device, request.precision)
    preset = request.preset or ("standard" if device.kind == "cuda" else "quick")
    cells = []
    for model in _models(request.model or _default_models(request, preset, inputs)):
        columns = [_task_cells(name, model, preset, request, inputs) for name in request.task]
        labels = dict.fromkeys(label for column in columns for label in column)
        cells += [column[label] for label in labels for column in columns if label in column]
    if request.against:
        find_row(request.against, [(cell.method.label, cell.row) for cell in cells], "--against")
    device = _for_cells(device, request, cells)
    seeds = range(request.seeds or PRESETS[preset].seeds)
    return Plan(
        request=request, preset=preset, device=device, seeds=seeds, cells=cells, inputs=inputs
    )


def _for_cells(device: Device, request: Request, cells: Sequence[PlannedCell]) -> Device:
    count = request.devices or request.gpus or 1
    overflows = any(cell.outline and cell.outline.overflows_fp16 for cell in cells)
    if device.precision == "fp16" and (overflows or count > 1):
        if request.precision == "fp16":
            cause = (
                "This model overflows in fp16" if overflows else "--devices does not go with fp16"
            )
            raise HarnessError(f"{cause}. Give --precision bf16 or fp32.")
        device = replace(device, precision="fp32")
    if count > 1 and device.kind == "cuda" and request.executor == "local":
        import torch

        if count > (present := torch.cuda.device_count()):
            raise HarnessError(f"--devices {count} is more than the {present} GPUs here. Lower it.")
    return replace(device, count=count)


def _preset_for_rates(preset: str, request: Request, model: Outline | None) -> str:
    """The machine decides how much is trained, but a learning rate must suit the model."""
    if model is None:
        return preset
    if model.is_small:
        return request.preset or "quick"
    return "standard" if preset == "quick" else preset


def _slurm_device(request: Request) -> str:
    """By the flags alone, since the machine that submits need not be like the nodes."""
    if request.gpus and request.devices not in (None, request.gpus):
        raise HarnessError(
            f"--gpus {request.gpus} contradicts --devices {request.devices}. Drop one."
        )
    if request.device == "auto":
        return "cuda" if request.gpus else "cpu"
    if request.gpus is not None and bool(request.gpus) != (request.device == "cuda"):
        raise HarnessError(
            f"--gpus {request.gpus} contradicts --device {request.device}. Drop one."
        )
    return request.device


def _check_names(request: Request, inputs: Inputs) -> None:
    if len(set(map(short_name, request.task))) < len(request.task):
        raise HarnessError("Two of the tasks would share a name on the table. Rename one folder.")
    for name in request.settings:
        inputs.task(name)
    for name in request.task:
        task, own = inputs.task(name), Path(name).expanduser()
        if (
            request.knowledge
            and own.is_file()
            and own.resolve() == Path(request.knowledge).expanduser().resolve()
        ):
            raise HarnessError(
                f"{name} is both the task and the knowledge, so the model would be given the "
                "scored answers. Give --knowledge your documents."
            )
        if request.score_on not in task.splits:
            raise HarnessError(
                f"{task.title} has no labelled {request.score_on} split. Leave out --score-on."
            )
    if request.forgetting not in (None, "none"):
        inputs.source(str(request.forgetting))
    if request.knowledge:
        with suppress(MissingInputError):  # An absent file is reported with the other inputs.
            inputs.source(request.knowledge)
    if request.preset is not None and request.preset not in PRESETS:
        raise unknown("preset", request.preset, PRESETS)
    tasks = [inputs.task_with(name, request.knowledge) for name in request.task]
    check_methods(request, inputs.registry, tasks)


def _default_models(request: Request, preset: str, inputs: Inputs) -> Sequence[str]:
    def of(task: Task) -> Sequence[str]:
        generates, usual = task.shape is Shape.GENERATION, PRESETS[preset]
        stated = task.settings.get(preset, Settings()).models
        return stated or ((usual.chat_model,) if generates else usual.models)

    defaults = {of(inputs.task(name)): name for name in request.task}
    if len(defaults) > 1:
        raise HarnessError(
            f"The {preset} preset runs {' and '.join(defaults.values())} on different models. "
            "Give --model, or compare them separately."
        )
    return next(iter(defaults))


def _models(given: Sequence[str]) -> list[Model]:
    named: dict[str, Model] = {}
    for model in map(Model, given):
        if named.setdefault(model.name, model) != model:
            raise HarnessError(
                f"The models {named[model.name]} and {model} would share a name on the table. "
                "Rename one folder."
            )
    return list(named.values())


def _task_cells(
    name: str, model: Model, preset: str, request: Request, inputs: Inputs
) -> dict[str, PlannedCell]:
    """One model's cells on one task, by the label of their method."""
    task = inputs.task_with(name, request.knowledge)
    shape, outline = task.shape, None
    with suppress(MissingInputError):  # An absent folder is reported with the other inputs.
        outline = inputs.outline(model)
    decoder = outline is not None and outline.decoder
    if outline:
        _check_prompting(request, task, model, decoder=decoder)
    if shape is Shape.CLOZE and request.formulation != "auto":
        shape = Shape(request.formulation)
    elif shape is Shape.CLOZE and task.formulation:
        shape = task.formulation
    elif shape is Shape.CLOZE:
        shape = Shape.MULTIPLE_CHOICE if decoder else _papers_formulation(model, inputs)
    chosen = request.train_on.get(shape) if isinstance(request.train_on, dict) else request.train_on
    trained_on = chosen or task.train_on.get(shape, name)
    source = inputs.task(trained_on)
    if request.folds:
        generated = inputs.generated(name) is not None
        check_folds(request, task, own_training=trained_on == name, generated=generated)
    asked = request.schedule_for(name)
    can_go_untrained = shape is Shape.GENERATION or _predicts_words(shape, decoder=decoder)
    has_training = "train" in source.splits or bool(request.folds)
    if not has_training and asked["epochs"] is None and can_go_untrained and trained_on == name:
        asked["epochs"] = 0
    if not has_training and (request.shots or asked["epochs"] != 0):
        raise _no_training(source, shots=asked["epochs"] == 0)
    _check_training(task, shape, source)

    # Epochs and learning rate suit the data trained on; the length must suit both tasks.
    length = max(filter(None, (source.max_length, task.max_length)), default=None)
    for_rates = _preset_for_rates(preset, request, outline)
    task_settings = vars(source.settings.get(preset, Settings()))
    if for_rates != preset:
        rate = source.settings.get(for_rates, Settings()).learning_rate
        usual = PRESETS[for_rates].schedule.learning_rate
        task_settings = task_settings | {"learning_rate": rate or usual}
    grid = PRESETS[preset].schedules(
        {"max_length": length or (outline and outline.max_length)},
        task_settings,
        asked,
    )
    select = request.select or PRESETS[preset].select or ("holdout" if len(grid) > 1 else "last")
    if select == "last" and len(grid) > 1:
        raise HarnessError(
            f"--select last cannot choose among the {len(grid)} settings of {task.title}. "
            "Use --select holdout, or give one --lr and one --batch-size."
        )
    settings = task.settings.get(preset, Settings())
    options = task.settings.get(for_rates, settings).options
    caps, injectors = dict(PRESETS[preset].caps), inputs.registry.injectors
    names = [name for spec in request.rows for name in part_names(injectors, spec)]
    usual_options = inputs.options_of(request.knowledge)
    if on_documents := inputs.has_documents(request.knowledge) or shape is Shape.GENERATION:
        caps["max_knowledge"] = _PASSAGES
        usual_options = {n: _for_width(injectors[n].for_documents, outline) for n in names}
    options = {name: {**usual_options.get(name, {}), **options.get(name, {})} for name in names}
    if settings.max_knowledge:
        caps["max_knowledge"] = settings.max_knowledge
    trials = request.tuning.rows_of(model.name, name) if request.tuning else {}
    choices = Choices(caps, options, {label: row.options for label, row in trials.items()})
    grouped = request.batches == "shared"
    grouped_by = first_retriever(request, inputs.registry, task) if grouped else None
    return {
        label: PlannedCell(
            model=model,
            method=method,
            outline=outline,
            task=task,
            task_name=name,
            is_own=inputs.is_own(name),
            shape=shape,
            split=request.score_on,
            trained_on=trained_on,
            training_prompt=source.prompt,
            knowledge=request.knowledge or task.knowledge,
            usual_grid=grid,
            select=select,
            grouped_by=grouped_by,
            task_options=options,
            on_documents=on_documents,
        )
        for label, method in choose_methods(request, inputs.registry, task, choices).items()
    }


def _for_width(options: Mapping[str, object], model: Outline | None) -> dict[str, object]:
    """Adam's best rate falls in proportion to a model's width (Yang et al., 2022)."""
    factor = min(1, _WIDEST / model.hidden_size) if model else 1
    return {
        name: float(f"{value * factor:.2g}")
        if name.endswith("learning_rate") and isinstance(value, float) and factor < 1
        else value
        for name, value in options.items()
    }


def _papers_formulation(model: Model, inputs: Inputs) -> Shape:
    """Cloze for BERT and multiple choice for RoBERTa, as in the OK-Transformer paper."""
    try:
        kind = inputs.model_files(model).config["model_type"]
    except MissingInputError:
        # For a dry run's plan alone: a real run stops at the same error when it needs the model.
        kind = model.name.lower()
    return Shape.MULTIPLE_CHOICE if "roberta" in kind else Shape.CLOZE


def _check_prompting(request: Request, task: Task, model: Model, *, decoder: bool) -> None:
    if task.shape is Shape.GENERATION and not decoder:
        raise HarnessError(
            f"The answers to {task.title} are generated, which the encoder {model.name} cannot "
            "do. Give --model a decoder, or leave it out. If the answers are classes, set `shape` "
            "in the task's TOML file."
        )
    if request.shots and not (decoder and task.shape in ANSWERED_IN_WORDS):
        raise HarnessError(
            f"--shots needs a decoder that answers in words, and {model.name} does not answer "
            f"{task.title} so. Leave it out, or use a decoder on questions."
        )


def _no_training(source: Task, *, shots: bool) -> HarnessError:
    if shots:
        return HarnessError(
            f"{source.title} has no training split from which to take --shots, and a scored "
            "example is never one. Give a folder that also has a training file, or leave it out."
        )
    return HarnessError(
        f"{source.title} has no training split. Name a task that has one with --train-on, or "
        "score it without training, which takes a decoder and questions, or a cloze task."
    )


def _check_training(task: Task, shape: Shape, source: Task) -> None:
    fits = (
        source.shape in WITH_CANDIDATES if shape is Shape.MULTIPLE_CHOICE else source.shape is shape
    )
    if not fits or set(source.labels) != set(task.labels):

        def kind(of: Task, shape: Shape) -> str:
            return f"{shape} into {', '.join(of.labels)}" if of.labels else shape

        raise HarnessError(
            f"{task.title} ({kind(task, shape)}) cannot be trained on {source.title} "
            f"({kind(source, source.shape)}). Give --train-on a task of the same kind."
        )
