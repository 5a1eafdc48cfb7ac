"""Which columns hold a task's texts, candidates and label.

A column gets its role from task.toml or from its name, or by being the only one left for a role.
Every other column must be metadata. If one is not, the user is asked.
"""

import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._contracts.data import Record
from ..._contracts.errors import HarnessError, unknown
from ..advice import UnsettledError, excerpt, option
from ..columns import are_numbers, is_id, is_metadata, order_options, repeats, values_of
from ..text import column_name
from . import names as known
from .candidates import Choices, fit_answers, is_by_letter, is_scored, separator_options
from .labels import canonical
from .spec import FILE, Spec

Values = Mapping[str, Sequence[str]]
"""By column."""


@dataclass(frozen=True)
class Roles:
    """The role of each column of a task's files."""

    texts: Sequence[str]
    choices: Choices
    label: str
    ignored: Sequence[str]
    doubts: Sequence[str]

    def check(self, path: Path, records: Sequence[Record]) -> None:
        """Refuse another file whose candidates would be read only in part."""
        names = column_names(records) if len(self.choices.columns) > 1 else []
        for name in set(names) - {*self.choices.columns, *self.ignored, *self.texts, self.label}:
            if known.is_candidate_name(name, names):
                raise HarnessError(
                    f"{path} has a candidate in {name!r}, which training has not. Name the columns "
                    f"alike in every file, or list them all as `choices` in {FILE}."
                )


def choose_roles(path: Path, records: Sequence[Record], spec: Spec) -> Roles:
    if not (names := column_names(records)):
        raise records[0].error("it has no column")
    for name in spec.given_columns:
        # Other splits may have more candidates than training does.
        is_spare = name in spec.choices[2:] and known.is_candidate_name(name, spec.choices)
        if not (is_spare or any(name in record for record in records) or names[0] == "1"):
            raise unknown(f"column of {path}, named in {FILE}:", name, names)
    unnamed = [name for name in names if not _within(name, [*spec.given_columns, *spec.ignore])]
    free = {n: values for n in unnamed if not is_id(n) and any(values := values_of(records, n))}
    if names[0] == "1" and not (spec.text and spec.text in records[0]):
        raise _no_header(path, records)

    columns, label = _candidates(records, unnamed, spec)
    choices = Choices(columns, label, spec.choice_separator)
    separators = [] if choices.separator is not None else separator_options(records, choices)
    free = {name: values for name, values in free.items() if name not in (*columns, label)}
    labels = [label] if label else _named_labels(records, free, choices, fit=not separators)
    texts = _named_texts(free, spec)
    left = [name for name in free if name not in (*labels, *texts)]
    if len(labels) == 1 and columns and not separators:  # Some files give the answer twice.
        answers = fit_answers(records, choices, labels[0])
        left = [n for n in left if not answers or fit_answers(records, choices, n) != answers]
    explanations = [name for name in left if columns and known.EXPLANATION.fullmatch(name)]
    left = [name for name in left if name not in (*explanations, *known.ANNOTATIONS)]
    unclear = [name for name in left if not is_metadata(name, free[name])]

    varying = [name for name in left if len(set(free[name])) > 1]
    # An id that repeats, such as `intent_id`, may be the label, and is likelier than metadata.
    ids = [name for name in unnamed if is_id(name) and _is_category(values_of(records, name))]
    labels = labels or (_last_label(free, varying, texts) if unclear or not ids else [])
    last = [n for n in unclear if n not in labels] or [n for n in varying if n not in labels]
    texts = texts or (last if len(last) == 1 else [])
    unclear = [name for name in unclear if name not in (*labels, *texts)]
    rivals = [name for name in varying if name not in (*labels, *texts, *unclear)]

    # Once the user has named the text, or the label, its rivals are only worth a warning.
    may_be_text = [n for n in unclear if not (_is_category(free[n]) or are_numbers(free[n]))]
    blocking = [] if spec.text else may_be_text if spec.label else unclear
    if separators or blocking or not texts or len(labels) != 1:
        causes = [
            "a cell seems to hold several candidates" * any(separators),
            "cannot tell which column holds the text" * (not texts),
            "cannot tell which column holds the label" * (len(labels) != 1),
            f"cannot tell what is in {', '.join(map(repr, unclear))}" * any(unclear),
        ]
        options = _options(records, spec, columns, texts, labels, unclear, [*rivals, *ids])
        cause = f"{path}: {'; '.join(filter(None, causes))}."
        raise UnsettledError(cause, [*separators, *options])

    texts += [spec.pair] if spec.pair else []
    used = [*texts, *columns, *labels, *spec.given_columns]
    doubts = []
    if unseen := " or ".join(map(repr, [*unclear, *explanations])):
        fix = "give each a role such as `pair`, `choices` or `facts`, or list it under `ignore`"
        doubts.append(f"No model sees {unseen}: in {FILE}, {fix}.")
    if rivals and not (label or columns or labels[0] in known.LABELS):
        doubts.append(f"The label could be {rivals[0]!r} instead: set `label` in {FILE}.")
    ignored = [name for name in names if name and not _within(name, used)]
    return Roles(texts, choices, labels[0], ignored, doubts)


def _is_category(values: Sequence[str]) -> bool:
    return 1 < len(set(values)) <= 20 and repeats(values)


def column_names(records: Sequence[Record]) -> list[str]:
    """With a dotted path for each part of a nested object, unless that holds the candidates."""

    def paths(name: str, value: Any) -> Iterator[str]:
        is_object = isinstance(value, Mapping) and bool(value)
        if is_object and not (name in known.LISTS or is_by_letter(value) or is_scored(value)):
            for key, part in value.items():
                yield from paths(f"{name}.{column_name(key)}", part)
        else:
            yield name

    found = (path for row in records for name in row.columns for path in paths(name, row[name]))
    names = dict.fromkeys(found)
    # An object that is null in some rows is still known by its parts.
    objects = {name.rpartition(".")[0] for name in names if "." in name}
    return [name for name in names if name not in objects]


def _within(name: str, paths: Iterable[str]) -> bool:
    """Whether the column is one of the paths, lies inside one, or has one inside it."""
    return any(f"{name}.".startswith(f"{path}.") or path.startswith(f"{name}.") for path in paths)


def _candidates(
    records: Sequence[Record], names: Sequence[str], spec: Spec
) -> tuple[Sequence[str], str | None]:
    """Their columns; and the label, if it is given or is one of them."""

    def marks_one(name: str) -> bool:
        return all(name in r and is_scored(r[name]) and sum(r[name].values()) == 1 for r in records)

    columns = spec.choices
    if not columns and spec.shape not in ("classification", "regression", "generation"):
        scored = list(filter(marks_one, names))
        columns = known.candidate_columns(names) or (scored if len(scored) == 1 else [])
        right = list(filter(known.RIGHT_ANSWER.fullmatch, [spec.label] if spec.label else names))
        wrong = list(filter(known.WRONG_ANSWER.fullmatch, names))
        if wrong and len(right) == 1 and not columns:
            return [*wrong, *right], right[0]
    is_own_label = len(columns) == 1 and marks_one(columns[0])
    return columns, spec.label or (columns[0] if is_own_label else None)


def _named_labels(
    records: Sequence[Record], free: Values, choices: Choices, *, fit: bool
) -> list[str]:
    """The columns with the likeliest names. Those that mean the same candidates count as one."""
    tiers: list[Sequence[str]] = [known.LABELS, known.LIKELY_LABELS]
    answers = {}
    if choices.columns:
        alike = [n for n in free if n in known.LABELS or known.LIKE_AN_ANSWER.search(n)]
        answers = {n: found for n in alike if fit and (found := fit_answers(records, choices, n))}
        tiers[1:] = [known.ANSWERS, list(answers), alike]
    names = next(filter(None, ([name for name in free if name in tier] for tier in tiers)), [])
    return names[:1] if len({answers.get(name, name) for name in names}) == 1 else names


def _last_label(free: Values, names: Sequence[str], texts: Sequence[str]) -> list[str]:
    """The only column left; or, if a text is wanted too, the one of two that repeats."""
    found = [name for name in names if texts or (repeats(free[name]) and _recurs(free[name]))]
    is_sure = len(found) == 1 and len(names) == (1 if texts else 2)
    return found if is_sure and found[0] not in known.TEXTS else []


def _recurs(values: Sequence[str]) -> bool:
    """If the first value never does, its row may be the real header, below a title."""
    return canonical(values[0]) in map(canonical, values[1:])


def _named_texts(free: Values, spec: Spec) -> list[str]:
    if spec.text:
        return [spec.text]
    pairs = [list(pair) for pair in known.PAIRS if set(pair) <= set(free) and not spec.pair]
    named = [name for name in free if name in known.TEXTS]
    return pairs[0] if len(pairs) == 1 else named if len(named) == 1 else []


def _options(
    records: Sequence[Record],
    spec: Spec,
    columns: Sequence[str],
    texts: Sequence[str],
    labels: Sequence[str],
    unclear: Sequence[str],
    metadata: Sequence[str],
) -> Iterator[str]:
    """The settings that could account for the columns, but for those that are already made."""

    def each(key: str, names: Iterable[str]) -> list[str]:
        values = {name: next(filter(None, values_of(records[:100], name)), "") for name in names}
        lines = [option(key, name, f"such as {excerpt(value)}") for name, value in values.items()]
        return [] if getattr(spec, key) else lines[:12]

    others = [name for name in unclear if name not in known.TEXTS]
    if unclear or not texts:
        # Columns called A and B may be two texts.
        names = [*texts, *unclear] or metadata or columns
        names = [name for name in names if not are_numbers(values_of(records, name))]
        yield from [*each("text", names), *each("pair", names)]
    is_plain = len(labels) == 1 and labels[0] in known.LABELS
    is_own = bool(set(labels) & set(columns))
    if not is_own and (not is_plain or any(map(known.LIKE_AN_ANSWER.search, others))):
        yield from each("label", [*labels, *others, *metadata])
    if not (columns or is_plain):
        yield from [
            line + ", for the model to write" for line in each("answers", [*labels, *others])
        ]
    if columns and not labels:
        yield option("answers", list(columns), "if all are right, for the model to write")
    if not (spec.choices or is_own):
        families: dict[str, list[str]] = {}
        for name in [*columns, *others]:
            families.setdefault(name[:3], []).append(name)
        sets = [names for names in [*families.values(), others] if len(names) > 1]
        lists = [n for n in others if values_of(records[:1], n)[0].startswith(("[", "{"))]
        sets = [[n] for n in others if n in lists or known.SEVERAL.fullmatch(n)] or sets
        # Candidates that are known by their names are never replaced, only added to.
        sets = [names for names in sets if set(names) > set(columns)]
        yield from dict.fromkeys(option("choices", names, "the candidates") for names in sets)
    if unclear and not spec.ignore:
        yield option("ignore", list(unclear), "keep here only those that no model should see")
    if len(records[0].columns) == 1 and not spec.separator:
        yield option("separator", "|", "or whatever parts the columns, since only one was found")
    if not labels and not spec.label_files:
        yield option("label_files.train", "FILE", "if a file has a label per line")


def _no_header(path: Path, records: Sequence[Record]) -> UnsettledError:
    letters = string.ascii_lowercase[: max(0, len(records[0].columns) - 2)]
    forms = [("text", "label"), ("text", "pair", "label"), ("label", "text", "pair")]
    lines = [option("columns", ["question", *letters, "answer"])] * (len(letters) > 1)
    forms += [("question", "answer")]
    return UnsettledError(
        f"{path} seems to have no header, since its first row reads like the others. If that row "
        "is a header, set `text` and `label`. Otherwise name each column in `columns`, in these "
        'orders or in any other, with "" for one to leave out.',
        [*lines, *order_options(records, [("text",)] if "label" in records[0] else forms)],
    )
