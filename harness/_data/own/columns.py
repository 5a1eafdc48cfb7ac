"""Which columns hold the texts, the candidates and the label. What is not certain is asked."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._contracts.errors import HarnessError, unknown
from ..._contracts.records import Record
from ..._contracts.tasks import WITH_CANDIDATES
from ..delimited import column_name
from ..tables import suffix_of
from . import guessing
from .advice import UnsettledError, option, setting
from .guessing import KNOWN, column_names, values_of
from .rows import given_columns
from .spec import FILE, Spec

Values = Mapping[str, Sequence[str]]
"""By column."""


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The role of each column of a task's files."""

    texts: Sequence[str]
    choices: Sequence[str]
    label: str
    facts: Sequence[str]
    group: str | None
    cluster: str | None
    ignored: Sequence[str]
    doubts: Sequence[str]
    """Other readings, less likely than this one."""

    def check(self, path: Path, records: Sequence[Record]) -> None:
        """Refuse another file whose candidates would be read only in part."""
        known = {*self.choices, *self.ignored, *self.texts, *self.facts}
        names = column_names(records) if len(self.choices) > 1 else []
        for name in set(names) - known - {self.label, self.group, self.cluster}:
            if guessing.is_candidate_name(name, names):
                raise HarnessError(
                    f"{path} has a candidate in {name!r}, which training has not. Name the columns "
                    f"alike in every file, or list them all as `choices` in {FILE}."
                )


def choose_columns(path: Path, records: Sequence[Record], spec: Spec) -> Columns:
    names, given = column_names(records), given_columns(spec)
    if not names:
        raise records[0].error("it has no column")
    _refuse_missing_header(path, records, spec)
    choices, facts, ignore = (
        list(map(column_name, listed)) for listed in (spec.choices, spec.facts, spec.ignore)
    )
    for name in given:
        # Other splits may have more candidates than training does.
        is_spare = name in choices[2:] and guessing.is_candidate_name(name, choices)
        if not (is_spare or any(name in record for record in records)):
            raise unknown(f"column of {path}, named in {FILE}:", name, names)

    unnamed = [name for name in names if not _within(name, [*given, *ignore])]
    if not choices and spec.shape in (None, *WITH_CANDIDATES):
        choices = guessing.candidate_columns(unnamed)
    free = {n: values_of(records, n) for n in unnamed if n not in choices and not guessing.is_id(n)}
    label, doubts = _label(path, free, spec, has_candidates=bool(choices))
    free.pop(label, None)
    texts = _texts(path, records, free, spec, has_candidates=bool(choices))

    group, cluster = (name and column_name(name) for name in (spec.group, spec.cluster))
    used = list(filter(None, [*texts, *choices, *facts, label, group, cluster]))
    unread = [name for name in unnamed if not _within(name, used)]
    return Columns(
        texts=texts,
        choices=choices,
        label=label,
        facts=facts,
        group=group,
        cluster=cluster,
        ignored=[name for name in names if name and not _within(name, used)],
        doubts=[*doubts, *_unread(records, unread, choices)],
    )


def _within(name: str, paths: Iterable[str]) -> bool:
    """Whether the column is one of the paths, lies inside one, or has one inside it."""
    return any(f"{name}.".startswith(f"{path}.") or path.startswith(f"{name}.") for path in paths)


def _refuse_missing_header(path: Path, records: Sequence[Record], spec: Spec) -> None:
    names = records[0].columns
    if spec.columns or suffix_of(path) in (".json", ".jsonl", ".ndjson", ".parquet"):
        return
    values = {name: list(map(column_name, values_of(records, name))) for name in names}
    known = {*KNOWN, *given_columns(spec)}.intersection(names)
    known -= {"label"} if spec.label_files else set()
    # A label such as Y is a column's name too, but it recurs, and it stands beside a sentence.
    if known and not (
        all(n in values[n] for n in known) and any(guessing.is_prose([n]) for n in names)
    ):
        return
    like_a_row = (
        name in values[name] or re.fullmatch(r"[-\d.,]+", name) for name in filter(None, names)
    )
    if any(like_a_row):
        raise UnsettledError(
            f"{path} seems to have no header, since its first row reads like the others: "
            f"{' | '.join(name[:40] for name in names)}",
            [_columns_line(values)],
        )


def _columns_line(values: Values) -> str:
    """The names for a file without a header, in the one layout that is certain, or as a guess."""
    prose = [guessing.is_prose(column) for column in values.values()]
    if len(prose) == 2 and sum(prose) == 1:
        return setting("columns", ["text" if is_text else "label" for is_text in prose])
    letters = "abcdefghijklmnopqrstuvwxyz"[: max(0, len(prose) - 2)]
    if len(letters) > 1 and set(list(values.values())[-1]) <= set(letters):
        return option("columns", ["question", *letters, "answer"], "if that is their order")
    numbered = [f"column{number}" for number in range(1, len(prose) + 1)]
    return option("columns", numbered, "rename them text, pair, label, choice1, choice2 and so on")


def _label(path: Path, free: Values, spec: Spec, *, has_candidates: bool) -> tuple[str, list[str]]:
    """The label's column, and any doubt about it."""
    if spec.label:
        return column_name(spec.label), []
    tiers = (guessing.LABELS, guessing.ANSWERS * has_candidates, guessing.LIKELY_LABELS)
    repeating = [n for n in free if n not in KNOWN and "." not in n and guessing.repeats(free[n])]
    named = ([name for name in free if name in tier] for tier in tiers)
    found = next(filter(None, named), repeating)
    if len(found) != 1:
        short = [name for name in free if not guessing.is_prose(free[name])]
        lines = [option("label", name, _like(free[name])) for name in found or short or free]
        if not found:
            lines.append(option("label_files.train", "FILE", "if a file has a label per line"))
            lines.append(option("columns", ["text", "label"], "if there is no header"))
        raise _cannot_tell(path, "label", found, free, lines)
    [label] = found
    is_sure = label in guessing.LABELS or (has_candidates and label in guessing.ANSWERS)
    if not is_sure and (rivals := [name for name in repeating if name != label]):
        return label, [f"The label could be {_either(rivals)} instead: set `label` in {FILE}."]
    return label, []


def _texts(
    path: Path, records: Sequence[Record], free: Values, spec: Spec, *, has_candidates: bool
) -> list[str]:
    given = [column_name(name) for name in (spec.text, spec.pair) if name]
    if spec.text:
        return given
    pairs = [pair for pair in guessing.PAIRS if set(pair) <= set(free) and not spec.pair]
    if len(pairs) == 1:
        return list(pairs[0])
    prose = [name for name in free if name in guessing.TEXTS or guessing.may_be_text(free[name])]
    stems = [name for name in free if name in guessing.STEMS and has_candidates]
    if len(found := stems or prose) == 1:
        return [*found, *given]

    # A set of columns may be the candidates, or else the two texts.
    lists = [[name] for name in prose if guessing.holds_lists(records, name)]
    sets = [] if has_candidates else [*lists, *guessing.numbered_families(prose)]
    others = [name for name in prose if not any(name in columns for columns in sets)]
    if len(sets) == len(others) == 1:
        lines = [setting("text", others[0]), setting("choices", sets[0])]
        short = (name for name in free if name not in prose)
        lines += [
            option("pair", name, f"if the model needs it; {_like(free[name])}") for name in short
        ]
    else:
        lines = [option("choices", columns) for columns in sets if others]
        for key in ("text", "pair") if len(others or prose) != 1 else ("text",):
            lines += [option(key, name, _like(free[name])) for name in others or prose or free]
    raise _cannot_tell(path, "text", prose, free, lines)


def _cannot_tell(
    path: Path, role: str, found: Sequence[str], free: Values, lines: Sequence[str]
) -> UnsettledError:
    cause = "it could be any of" if found else "the columns left are"
    columns = ", ".join(found or free) or "none"
    return UnsettledError(
        f"{path}: cannot tell which column holds the {role}; {cause} {columns}.", lines
    )


def _like(values: Sequence[str]) -> str:
    first = " ".join("".join(values[:1]).split())
    return f"such as {first[:50]!r}{'...' if len(first) > 50 else ''}"


def _unread(
    records: Sequence[Record], unread: Sequence[str], choices: Sequence[str]
) -> Iterator[str]:
    """A warning for columns that no model sees, if they look like candidates or like prose."""
    names = [*choices, *unread]
    values = {name: values_of(records, name) for name in unread}
    prose = [
        name
        for name in unread
        if name in guessing.TEXTS
        or guessing.is_prose(values[name])
        or (guessing.may_be_text(values[name]) and 2 * len(set(values[name])) > len(records))
    ]
    families = guessing.numbered_families([*choices, *prose] if len(choices) > 1 else prose)
    related = [family for family in families if not choices or set(family) & set(choices)]
    like_candidates = [
        name
        for name in unread
        if name in guessing.LISTS
        or guessing.is_candidate_name(name, names)
        or any(name in family for family in related)
        or (not choices and guessing.holds_lists(records, name))
    ]
    if like_candidates:
        yield (
            f"No model sees {_either(like_candidates)}, which may hold candidates: in {FILE}, list "
            "all of the candidates' columns as `choices`, or these under `ignore`."
        )
    if prose := [name for name in prose if name not in like_candidates]:
        yield (
            f"No model sees the text in {_either(prose)}: in {FILE}, name it as `text`, `pair` or "
            "`facts`, or list it under `ignore`."
        )


def _either(names: Iterable[str]) -> str:
    return " or ".join(map(repr, names))
