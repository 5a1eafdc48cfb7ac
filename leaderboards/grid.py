"""A table before it is put in a format, and its entries for what a row cost."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from statistics import fmean

from harness import Cell, Score

_ARROWS = {"better": "↑", "worse": "↓"}
COSTS = ("Train time", "Scoring time", "Memory", "Parameters", "Trainable")


@dataclass(frozen=True)
class Entry:
    text: str
    _: KW_ONLY
    value: float | None = None
    """What it sorts by, if it is a number."""
    scores: Sequence[Score] = ()
    best: bool = False
    """Whether the test cannot tell it from the best of the model's rows."""
    verdict: str | None = None
    warnings: Sequence[int] = ()
    """The numbers of those that bear on it."""

    @property
    def marks(self) -> str:
        numbers = f"[{','.join(map(str, self.warnings))}]" if self.warnings else ""
        return " ".join(filter(None, [_ARROWS.get(self.verdict or ""), numbers]))

    def __str__(self) -> str:
        return f"{self.text} {self.marks}".strip()


Row = Sequence[Entry]

NO_VALUE = Entry("–")


@dataclass(frozen=True, kw_only=True)
class Grid:
    title: str
    caption: str
    header: Row
    blocks: Sequence[Sequence[Row]]
    labels: int
    """How many columns hold words, which come first."""
    grouped: bool = False
    """Whether the first column names each block."""


def words(*texts: str) -> list[Entry]:
    return [Entry(text) for text in texts]


def number(value: float | None, template: str) -> Entry:
    return NO_VALUE if value is None else Entry(template.format(value), value=value)


def duration(time: float) -> str:
    if time < 0.0005:
        return "no time"
    for below, unit, size in ((0.9995, "ms", 0.001), (120, "s", 1), (7200, "min", 60)):
        if time < below:
            return f"{time / size:.{1 if unit == 's' and time < 10 else 0}f} {unit}"
    return f"{time / 3600:,.1f} h"


def seconds(cells: Sequence[Cell]) -> list[float]:
    """One seed's fine-tuning for all the tasks, and then its stages if there are any."""
    trainings = {cell.training: fmean(cell.cost["train_seconds"]) for cell in cells}
    stages = {stage["fingerprint"]: stage["seconds"] for cell in cells for stage in cell.stages}
    return [sum(part.values()) for part in (trainings, stages) if part]


def runs_on_gpu(cells: Sequence[Cell]) -> int:
    """The most runs that were on a GPU when one of these started."""
    runs = [count for cell in cells for count in cell.cost.get("runs_on_gpu", ())]
    stages = [stage.get("runs_on_gpu", 1) for cell in cells for stage in cell.stages]
    return int(max([1, *runs, *stages]))


def cost_entries(cells: Sequence[Cell]) -> Row:
    cells = [cell for cell in cells if cell.status != "unsupported"]
    if not cells or any(cell.status != "complete" for cell in cells):
        return [NO_VALUE] * len(COSTS)

    def most(name: str, unit: float) -> float | None:
        return max((x / unit for cell in cells for x in cell.cost.get(name, ())), default=None)

    parts = seconds(cells)
    timed = all(cell.cost.get("score_seconds") for cell in cells)
    scoring = sum(fmean(cell.cost["score_seconds"]) for cell in cells) if timed else None
    is_trained = any(cell.stages or cell.settings.get("epochs") != 0 for cell in cells)
    trainable = most("trainable_parameters", 1e6) if is_trained else 0
    peaks = [stage.get("peak_memory_bytes", 0) / 1e9 for cell in cells for stage in cell.stages]
    memory = max(filter(None, [most("peak_memory_bytes", 1e9), *peaks]), default=None)
    shared = f" ({runs} to a GPU)" if (runs := runs_on_gpu(cells)) > 1 else ""
    return [
        Entry(" + ".join(f"{part:,.0f} s" for part in parts) + shared, value=sum(parts)),
        number(scoring, "{:,.1f} s" + shared),
        number(memory, "{:.1f} GB"),
        number(most("parameters", 1e6), "{:,.1f} M"),
        number(trainable, "{:,.1f} M" if (trainable or 0) >= 1 else "{:.2g} M"),
    ]
