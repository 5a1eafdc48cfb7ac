"""Lays examples out as rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._contracts.errors import HarnessError
from .._contracts.nn.encoder import Description
from .._contracts.nn.rows import Row
from .._contracts.nn.tokenizer import Tokenizer, Tokens
from .._contracts.tasks import Example, Shape, fill_blank

Rows = list[list[Tokens]]
"""An example's rows, each as its segments."""


@dataclass(frozen=True, slots=True)
class Encoded:
    """An example as the model gets it."""

    rows: tuple[Row, ...]
    """One, or one per candidate."""
    truncated: bool
    label: float | None = None
    targets: tuple[Tokens, ...] = ()
    """The tokens that each row's reads should predict, in cloze or a decoder's candidate."""
    knowledge: Sequence[Sequence[Description]] = ((),)
    """One list of descriptions that all its rows share, or a list for each row."""
    knowledge_truncated: bool = False
    """Whether a description was cut short or left out, for its cap or for lack of room."""
    entries: Sequence[Sequence[int]] = ()
    """For each list of descriptions, the entries that they are, in order."""
    cut_entries: Sequence[tuple[int, int, int]] = ()
    """For each entry that was cut short: its list, its place there, and the characters left."""
    characters: tuple[int, ...] = ()
    """The length of each of a decoder's continuations, by which `accuracy_norm` divides."""
    candidate_lengths: tuple[int, ...] = ()
    """In an encoder's multiple choice, the tokens of the candidate that ends each row."""

    @property
    def row_knowledge(self) -> Sequence[Sequence[Description]]:
        """Each row's descriptions."""
        return [*self.knowledge] * len(self.rows) if len(self.knowledge) == 1 else self.knowledge

    def continued(self, written: Tokens) -> "Encoded":
        """A question followed by the start of its answer, and read for the next token."""
        [row] = self.rows
        ids = row.ids + written
        return replace(self, rows=(Row(ids, row.first_segment, (len(ids) - 1,)),))

    def answered(self, answer: Tokens) -> "Encoded":
        """A question followed by its answer, and read for each of that answer's tokens."""
        [row] = self.rows
        reads = tuple(range(len(row) - 1, len(row) - 1 + len(answer)))
        rows = (Row(row.ids + answer, row.first_segment, reads),)
        return replace(self, rows=rows, targets=(answer,), label=1)

    @property
    def descriptions(self) -> list[Description]:
        """Those of all its rows, each once."""
        return list(dict.fromkeys(fact for facts in self.knowledge for fact in facts))


def encode_examples(
    examples: Sequence[Example], shape: Shape, tokenizer: Tokenizer, max_length: int
) -> list[Encoded]:
    if max_length < tokenizer.overhead(2) + 2:
        raise HarnessError(
            "No room is left for the text. Raise --max-length, or lower the injector's length for "
            "descriptions."
        )
    if shape is Shape.CLOZE:
        return [_cloze(example, tokenizer, max_length) for example in examples]
    layouts = [_segments(example, shape) for example in examples]
    # One call for all, which the tokenizer runs in parallel and remembers.
    tokenizer.encode([text for rows in layouts for texts in rows for text in texts])
    encoded = []
    for example, layout in zip(examples, layouts, strict=True):
        full = [tokenizer.encode(texts) for texts in layout]
        room = max_length - tokenizer.overhead(len(full[0]))
        fitted = _truncate(example, shape, full, room)
        if shape is Shape.MULTIPLE_CHOICE and _cuts_candidate(example, full, fitted):
            [question] = tokenizer.encode([example.pair or ""])
            # A candidate that is too long even alone must be cut, so the text keeps its share.
            if question or max(len(candidate) for _, candidate in full) < room:
                fitted = _truncate_candidates_last(full, len(question), room)
        rows = tuple(tokenizer.row(*segments) for segments in fitted)
        lengths: tuple[int, ...] = ()
        if shape is Shape.MULTIPLE_CHOICE and not example.blank:
            [asked] = tokenizer.encode([example.pair or ""])
            pairs = zip(full, fitted, strict=True)
            lengths = tuple(min(len(a[1]) - len(asked), len(b[1])) for a, b in pairs)
        encoded.append(Encoded(rows, fitted != full, example.label, candidate_lengths=lengths))
    return encoded


def _truncate(example: Example, shape: Shape, rows: Rows, room: int) -> Rows:
    if shape is Shape.MULTIPLE_CHOICE and example.pair and not example.blank:
        rows = _truncate_passage(rows, room)
    return [_longest_first(segments, room) for segments in rows]


def _cuts_candidate(example: Example, full: Rows, fitted: Rows) -> bool:
    return not example.blank and any(a[1] != b[1] for a, b in zip(full, fitted, strict=True))


def _segments(example: Example, shape: Shape) -> list[list[str]]:
    """The texts of each of the example's rows."""
    pair = [] if example.pair is None else [example.pair]
    if shape is not Shape.MULTIPLE_CHOICE:
        return [[example.text, *pair]]
    if example.blank:
        return [[fill_blank(example, choice), *pair] for choice in example.choices]
    return [[example.text, " ".join([*pair, choice])] for choice in example.choices]


def _truncate_passage(rows: Rows, room: int) -> Rows:
    """Every candidate sees the same part of the passage, if the longest leaves room for any."""
    left = room - max(len(question) for _, question in rows)
    return [[passage[:left], question] for passage, question in rows] if left > 0 else rows


def _truncate_candidates_last(rows: Rows, question: int, room: int) -> Rows:
    """Cut the text, and then the `question` tokens that stand before each candidate."""
    longest = max(len(second) for _, second in rows)
    question_left = max(0, question - max(0, longest - room))
    return [
        [text[: max(0, room - longest)], (second[:question_left] + second[question:])[:room]]
        for text, second in rows
    ]


def _longest_first(segments: list[Tokens], room: int) -> list[Tokens]:
    """Truncate the longer segment until both fit, as transformers does."""
    if len(segments) == 1:
        return [segments[0][:room]]
    first, second = segments
    shorter = min(len(first), len(second), room // 2)
    if len(first) > len(second):
        return [first[: room - shorter], second[:shorter]]
    return [first[:shorter], second[: room - shorter]]


def _cloze(example: Example, tokenizer: Tokenizer, max_length: int) -> Encoded:
    """Each candidate is tokenised in its place, and then masked. A pair is a second segment."""
    start, _ = example.blank or (0, 0)
    pair = [] if example.pair is None else tokenizer.encode([example.pair])
    room = max_length - tokenizer.overhead(1 + len(pair))
    filled = [
        tokenizer.encode_span(fill_blank(example, choice), start, start + len(choice))
        for choice in example.choices
    ]
    # Every candidate sees the same part of the pair.
    longest = max((ids for ids, _ in filled), key=len)
    _, *second = _longest_first([longest, *pair], room)
    room -= sum(map(len, second))

    rows, targets = [], []
    for choice, (ids, places) in zip(example.choices, filled, strict=True):
        if not 0 < len(places) <= room:
            raise HarnessError(
                f"The candidate {choice!r} has {len(places)} tokens, of {room} allowed."
            )
        masked = [
            tokenizer.mask_id if place in places else token for place, token in enumerate(ids)
        ]
        # A text that is too long keeps the part around the masks.
        first = max(0, min(places[0] - (room - len(places)) // 2, len(ids) - room))
        row = tokenizer.row(tuple(masked[first : first + room]), *second)
        rows.append(replace(row, reads=tuple(1 + place - first for place in places)))
        targets.append(tuple(ids[place] for place in places))
    truncated = len(longest) > room or second != pair
    return Encoded(tuple(rows), truncated, example.label, tuple(targets))
