"""Which columns hold the texts, the candidates and the label. What is not certain is asked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._contracts.errors import HarnessError, unknown
from ..._contracts.records import Record
from ..._contracts.tasks import WITH_CANDIDATES
from ..delimited import column_name
from . import guessing
from .advice import UnsettledError, option, setting
from .answers import fit_answers
from .guessing import KNOWN, column_names, values_of
from .header import check_header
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
    doubts = check_header(path, records, spec)
    choices, facts, ignore = (
        list(map(column_name, listed)) for listed in (spec.choices, spec.facts, spec.ignore)
    )
    for name in given:
        # Other splits may have more candidates than training does.
        is_spare = name in choices[2:] and guessing.is_candidate_name(name, choices)
        if not (is_spare or any(name in record for record in records)):
            raise unknown(f"column of {path}, named in {FILE}:", name, names)

    unnamed = [name for name in names if not _within(name, [*given, *ignore])]
    label = spec.label and column_name(spec.label)
    if not choices and spec.shape in (None, *WITH_CANDIDATES):
        _refuse_answer_beside_distractors(path, [*unnamed, *filter(None, [label])])
        choices = guessing.candidate_columns(unnamed)
        if not choices and len(scored := guessing.scored_candidates(records, unnamed)) == 1:
            choices = scored
    if len(choices) == 1 and guessing.scored_candidates(records, choices):
        label = label or choices[0]
    free = {
        name: values
        for name in unnamed
        if name not in choices
        and not guessing.is_id(name)
        and set(values := values_of(records, name)) - {"", "None"}
    }
    if not label:
        found = _answer_column(path, records, free, choices) if choices else None
        label, label_doubts = found or _label(path, free)
        doubts += label_doubts
    free.pop(label, None)
    texts = _texts(path, records, free, spec, choices)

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


def _refuse_answer_beside_distractors(path: Path, names: Sequence[str]) -> None:
    """As in SciQ, where one column has the right answer and others have the wrong ones."""
    right = [name for name in names if guessing.RIGHT_ANSWER.fullmatch(name)]
    wrong = [name for name in names if guessing.WRONG_ANSWER.fullmatch(name)]
    if len(right) == 1 and wrong:
        raise UnsettledError(
            f"{path} seems to have the right answer in {right[0]!r}, and wrong ones beside it.",
            [
                setting("choices", [*wrong, *right]),
                setting("label", right[0]),
                setting("label_is", "text"),
            ],
        )


def _answer_column(
    path: Path, records: Sequence[Record], free: Values, choices: Sequence[str]
) -> tuple[str, list[str]] | None:
    """The column that identifies the right candidate, if any fits them, and any doubt about it."""
    fitting = {name: places for name in free if (places := fit_answers(records, choices, name))}
    like_answers = [name for name in free if guessing.LIKE_AN_ANSWER.search(name)]
    tiers = [
        [name for name in free if name in tier] for tier in (guessing.LABELS, guessing.ANSWERS)
    ]
    varying = [name for name in fitting if len(set(free[name])) > 1]
    found = next(
        filter(
            None,
            [*tiers, [name for name in like_answers if name in fitting] or like_answers, varying],
        ),
        [],
    )
    if not found:
        return None
    if len({fitting.get(name) for name in found}) > 1 or (
        len(found) > 1 and found[0] not in fitting
    ):
        lines = [option("label", name, _like(free[name])) for name in found]
        raise _cannot_tell(path, "label", found, free, lines)
    rivals = [n for n in like_answers if n in fitting and fitting[n] != fitting.get(found[0])]
    return found[0], _label_doubts(rivals)


def _label(path: Path, free: Values) -> tuple[str, list[str]]:
    """The label's column, and any doubt about it."""
    repeating = [n for n in free if n not in KNOWN and "." not in n and guessing.repeats(free[n])]
    named = ([n for n in free if n in tier] for tier in (guessing.LABELS, guessing.LIKELY_LABELS))
    found = next(filter(None, named), repeating)
    if len(found) != 1:
        short = [name for name in free if not guessing.is_prose(free[name])]
        lines = [option("label", name, _like(free[name])) for name in found or short or free]
        if not found:
            lines.append(option("label_files.train", "FILE", "if a file has a label per line"))
            lines.append(option("columns", ["text", "label"], "if there is no header"))
        raise _cannot_tell(path, "label", found, free, lines)
    [label] = found
    rivals = [] if label in guessing.LABELS else [name for name in repeating if name != label]
    return label, _label_doubts(rivals)


def _label_doubts(rivals: Sequence[str]) -> list[str]:
    return [f"The label could be {_either(rivals)} instead: set `label` in {FILE}."] * bool(rivals)


def _texts(
    path: Path, records: Sequence[Record], free: Values, spec: Spec, choices: Sequence[str]
) -> list[str]:
    given = [column_name(name) for name in (spec.text, spec.pair) if name]
    if spec.text:
        return given
    pairs = [pair for pair in guessing.PAIRS if set(pair) <= set(free) and not spec.pair]
    if len(pairs) == 1:
        return list(pairs[0])
    prose = [name for name in free if name in guessing.TEXTS or guessing.may_be_text(free[name])]
    stems = [name for name in free if name in guessing.STEMS and choices]
    if len(found := stems or prose) == 1:
        return [*found, *given]

    # A set of columns may be the candidates, or else the two texts.
    lists = [[name] for name in prose if guessing.holds_lists(records, name)]
    sets = [] if choices else [*lists, *guessing.numbered_families(prose)]
    others = [name for name in prose if not any(name in columns for columns in sets)]
    if len(sets) == len(others) == 1:
        lines = [setting("text", others[0]), setting("choices", sets[0])]
        short = (name for name in free if name not in prose)
        lines += [
            option("pair", name, f"if the model needs it; {_like(free[name])}") for name in short
        ]
    else:
        lines = [option("choices", columns) for columns in sets if others or len(sets) > 1]
        for key in ("text", "pair") if len(others or prose) != 1 else ("text",):
            lines += [option(key, name, _like(free[name])) for name in others or prose or free]
    if not lines and len(choices) == 2:  # Columns called A and B may be two texts.
        lines = [option(key, name) for key, name in zip(("text", "pair"), choices, strict=True)]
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
