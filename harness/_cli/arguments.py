"""What several commands share: their arguments, where None means not given, and their tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .._contracts.errors import printable
from .._plan.request import Request, make_request


def request_from(flags: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> Request:
    """The comparison that a command's flags and its `--config` ask for."""
    given = {name: value for name, value in flags.items() if name in Request.model_fields}
    return make_request(given, flags["config"] and Path(flags["config"]), defaults)


def _option(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, show_default=False)


Names = list[str] | None

Injectors = Annotated[Names, _option("NAME,...", "Rows beside the baseline: ok,expbert,continue.")]
Tasks = Annotated[Names, _option("NAME_OR_DIR,...", "A column each.  [default: probe]")]
Retrievers = Annotated[Names, _option("NAME,...", "A row each.  [default: the task's own]")]
Query = Annotated[str | None, _option("example|candidate", "What retrieves.  [default: example]")]
Models = Annotated[Names, _option("ID_OR_DIR,...", "Encoders or decoders.")]
Knowledge = Annotated[str | None, _option("NAME|FILE|FOLDER", "[default: the task's own]")]
Chat = Annotated[str | None, _option("auto|on|off", "Use the chat template. [default: if any]")]
Shots = Annotated[int | None, _option("N", "Put N solved training examples before each prompt.")]
Forgetting = Annotated[
    str | None, _option("FILE|none", "The text to measure forgetting on. [default: wikitext-2]")
]
Preset = Annotated[str | None, _option("quick|standard|paper", "[default: standard with a GPU]")]
Config = Annotated[Path | None, _option("FILE", "Flags as TOML. One given here wins.")]
Assignments = Annotated[Names, _option("PLUGIN.OPTION=VALUE", "May be repeated.", "--set")]
Seeds = Annotated[int | None, _option("N", "Run seeds 0 to N-1.")]
Folds = Annotated[int | None, _option("K", "Cross-validate over all the labelled examples.")]
Baseline = Annotated[
    str | None, _option("ROW", "The injector that rows are tested against.  [default: none]")
]
Against = Annotated[str | None, _option("ROW", "Also test every row against this one.")]
Epochs = Annotated[int | None, _option("N", "0 scores without training.")]
LearningRate = Annotated[str | None, _option("X,...", "Peak learning rate. Several make a grid.")]
BatchSize = Annotated[str | None, _option("N,...", "Examples per update. Several make a grid.")]
Select = Annotated[
    str | None,
    _option("last|holdout|dev", "The validation set.  [default: last; holdout for a grid]"),
]
Controls = Annotated[
    Names, _option("KIND,...", "Add rows to test against: random, empty, gold, noisy, repeat.")
]
Tune = Annotated[int | None, _option("N", "Give every row N trials on held-out examples.")]
Space = Annotated[Names, _option("INJECTOR.OPTION=A,B", "Values for --tune. May be repeated.")]
Sweep = Annotated[str | None, _option("NAME=A,B,C", "Compare at each value of an option or limit.")]
MaxLength = Annotated[int | None, _option("N", "Tokens per example.")]
Limit = Annotated[int | None, _option("N", "Train on a sample of N examples.")]
TrainOn = Annotated[str | None, _option("TASK", "Train on this task's training split.")]
Formulation = Annotated[str | None, _option("auto|cloze|multiple-choice", "For Winograd tasks.")]
ScoreOn = Annotated[str | None, _option("dev|test", "[default: dev]")]
Batches = Annotated[str | None, _option("random|shared", "shared groups examples by knowledge.")]
TokenBudget = Annotated[int | None, _option("N", "Tokens per micro-batch.")]
Precision = Annotated[str | None, _option("auto|fp32|bf16|fp16", "[default: the fastest]")]
Weights = Annotated[
    str | None, _option("auto|fp32|bf16|4bit", "For frozen weights.  [default: as they were saved]")
]
DeviceKind = Annotated[str | None, _option("auto|cpu|cuda", "[default: cuda if there is a GPU]")]
Devices = Annotated[int | None, _option("N", "GPUs, or processes, for each run.  [default: 1]")]
DataDir = Annotated[Path | None, _option("DIR", "A folder per data set.  [default: $HARNESS_DATA]")]
Out = Annotated[Path | None, _option("DIR", "Runs and leaderboards.  [default: results]")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Plugins = Annotated[
    Names, _option("FILE.py", "A plugin's file or module. May be repeated.", "--plugin")
]

CheckpointSeconds = Annotated[int | None, _option("N", "Between checkpoints.  [default: 300]")]
Workers = Annotated[int | None, _option("N", "Runs at once.  [default: by memory and cores]")]
Executor = Annotated[str | None, _option("local|slurm", "[default: local]")]
Partition = Annotated[str | None, _option("NAME", "Slurm: the partition.")]
Gpus = Annotated[int | None, _option("N", "Slurm: GPUs per run.  [default: 0]")]
Cpus = Annotated[int | None, _option("N", "Slurm: cores, and so threads, per run.  [default: 1]")]
Time = Annotated[int | None, _option("MINUTES", "Slurm: time per job.  [default: 60]")]
Memory = Annotated[str | None, _option("SIZE", "Slurm: memory per job, such as 16G.")]


def text_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], alignment: Sequence[str] | None = None
) -> str:
    from tabulate import tabulate

    # Escaped before the columns are measured, so that they stay in line.
    names, *lines = ([printable(str(value)) for value in row] for row in (header, *rows))
    return tabulate(lines, names, disable_numparse=True, colalign=alignment)


def numbers_table(header: list[str], rows: list[list[str]]) -> str:
    """The first column names the row."""
    return text_table(header, rows, ["left", *["right"] * (len(header) - 1)])
