"""The public API, with `harness.nn` and `harness.testing`. Every other module is private."""

from ._compare import compare
from ._contracts.configurable import by_name
from ._contracts.data import Data, Download, Dropped, Files, Generated, Hub, Record
from ._contracts.errors import Caveat, HarnessError
from ._contracts.generators import Generation, Generator, Loader
from ._contracts.injectors import Context, Injector, RetrievingInjector
from ._contracts.knowledge import (
    ArraySearch,
    Entry,
    FromTask,
    GoldFacts,
    Hit,
    KnowledgeSource,
    Passage,
    Retriever,
    Search,
    Triple,
)
from ._contracts.metrics import Metric
from ._contracts.models import Model, ModelInfo
from ._contracts.reporting import Chart, Format, Line, RunEvent
from ._contracts.results import Cell, Change, Difference, Score, TaskColumn
from ._contracts.stages import (
    Augmentation,
    Auxiliary,
    Edit,
    MaskedLM,
    Pretraining,
    Question,
    Stage,
    Write,
)
from ._contracts.tasks import Decoding, Example, Prompt, Settings, Shape, Task
from ._data.described import DataFile
from ._data.formats import read_members, read_toml, read_xml
from ._data.tables import read_header, read_table
from ._data.text import read_csv, read_jsonl, read_lines, read_text, read_tsv
from ._plugins.hooks import hookimpl
from ._results.leaderboard import Leaderboard
from ._storage import replacing

__all__ = [
    "ArraySearch",
    "Augmentation",
    "Auxiliary",
    "Caveat",
    "Cell",
    "Change",
    "Chart",
    "Context",
    "Data",
    "DataFile",
    "Decoding",
    "Difference",
    "Download",
    "Dropped",
    "Edit",
    "Entry",
    "Example",
    "Files",
    "Format",
    "FromTask",
    "Generated",
    "Generation",
    "Generator",
    "GoldFacts",
    "HarnessError",
    "Hit",
    "Hub",
    "Injector",
    "KnowledgeSource",
    "Leaderboard",
    "Line",
    "Loader",
    "MaskedLM",
    "Metric",
    "Model",
    "ModelInfo",
    "Passage",
    "Pretraining",
    "Prompt",
    "Question",
    "Record",
    "Retriever",
    "RetrievingInjector",
    "RunEvent",
    "Score",
    "Search",
    "Settings",
    "Shape",
    "Stage",
    "Task",
    "TaskColumn",
    "Triple",
    "Write",
    "by_name",
    "compare",
    "hookimpl",
    "read_csv",
    "read_header",
    "read_jsonl",
    "read_lines",
    "read_members",
    "read_table",
    "read_text",
    "read_toml",
    "read_tsv",
    "read_xml",
    "replacing",
]
