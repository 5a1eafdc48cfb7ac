"""The public API for plugins. Its torch half is `harness.nn`; every other module is private."""

from ._contracts.data import Data, Download, Dropped, Files, Generated, Hub
from ._contracts.formats import Format
from ._contracts.injectors import Context, Injector, MaskedLM, RetrievingInjector
from ._contracts.knowledge import Entry, Hit, KnowledgeSource, Retriever, Search
from ._contracts.records import Record
from ._contracts.tasks import Example, Settings, Shape, Task
from ._data.text import read_lines, read_tsv
from ._errors import HarnessError
from ._leaderboard.board import Cell, Leaderboard, Score, TaskColumn
from ._plugins.hooks import hookimpl

__all__ = [
    "Cell",
    "Context",
    "Data",
    "Download",
    "Dropped",
    "Entry",
    "Example",
    "Files",
    "Format",
    "Generated",
    "HarnessError",
    "Hit",
    "Hub",
    "Injector",
    "KnowledgeSource",
    "Leaderboard",
    "MaskedLM",
    "Record",
    "Retriever",
    "RetrievingInjector",
    "Score",
    "Search",
    "Settings",
    "Shape",
    "Task",
    "TaskColumn",
    "hookimpl",
    "read_lines",
    "read_tsv",
]
