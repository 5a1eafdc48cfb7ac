"""task.toml: what the user says of their data. Whatever it leaves out is inferred."""

from typing import Annotated, Literal

from pydantic import Field

from ..._contracts.tasks import Shape
from ..described import Column, Columns, Layout, OneOrMore

FILE = "task.toml"
SPLITS = ("train", "dev", "test")

Names = Annotated[list[str], OneOrMore]
Values = Annotated[list[str | int | float | bool], OneOrMore]
BySplit = dict[Literal["train", "dev", "test"], Names]


class Spec(Layout):
    """The keys of task.toml."""

    title: str | None = None
    shape: Shape | None = None
    file: str | None = None
    """In place of `files`: one name or glob, whose rows are all scored."""
    files: BySplit = {}
    """Names or globs, relative to the folder."""
    label_files: BySplit = {}
    """The same for files that hold a label per line."""
    hub: str | None = None
    """A data set on the Hub, as `OWNER/NAME` or `OWNER/NAME:CONFIG`, in place of files."""
    text: Column | None = None
    pair: Column | None = None
    optional: Columns = []
    """The one of those two that some rows lack."""
    label: Column | None = None
    choices: Columns = []
    """A column per candidate, or one column that holds them all."""
    choice_separator: str | None = None
    """What stands between several candidates in one cell. If it is empty, a cell is not split."""
    answers: Columns = []
    """In place of a label and candidates: columns that hold a right answer, or a list of them."""
    answer_separator: str | None = None
    max_answer_tokens: Annotated[int, Field(ge=1)] | None = None
    facts: Columns = []
    """Columns that each hold a gold fact, or a list of them."""
    group: Column | None = None
    cluster: Column | None = None
    labels: Values = []
    """The classes in order. F1 is that of the second."""
    skip: Values = []
    """Labels whose rows are left out, and counted."""
    label_is: Literal["text", "number", "letter", "name"] | None = None
    """How a label identifies the right candidate."""
    first_choice: Literal[0, 1] | None = None
    """The number by which a label means the first candidate."""
    decimal: Literal[".", ","] | None = None
    metrics: Names = []
    max_length: Annotated[int, Field(ge=8)] | None = None
    prompt: str | None = None
    """For a decoder: the template of what it reads."""
    continuation: str | None = None
    """The template of what is scored after that, for each candidate."""

    @property
    def given_columns(self) -> list[str]:
        single = (self.text, self.pair, self.label, self.group, self.cluster)
        return [name for name in (*single, *self.choices, *self.answers, *self.facts) if name]
