"""The column names whose role in a task is known."""

import re
import string
from collections.abc import Collection

SCORES = ("score", "rating", "similarity", "stars", "relatedness")
LABELS = ("label", "labels", "gold_label")
ANSWERS = ("answer", "answerkey", "gold")
LIKELY_LABELS = ("target", "y", "class", "category", "sentiment", "quality", *ANSWERS, *SCORES)
PASSAGES = ("passage", "context", "article")
PAIRS = (
    ("text", "pair"),
    ("text_a", "text_b"),
    ("text1", "text2"),
    ("sentence1", "sentence2"),
    ("sentence_1", "sentence_2"),
    ("sentence_a", "sentence_b"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("#1 string", "#2 string"),
    *((name, "question") for name in PASSAGES),
)
TEXTS = {"review", "content", "comment", "message", "tweet", "goal"}
TEXTS |= {"question.stem", "question_stem", *(name for pair in PAIRS for name in pair)}
LISTS = ("choices", "options", "endings", "question.choices")
KNOWN = {*TEXTS, *LISTS, *LABELS, *LIKELY_LABELS, "query", "answers"}

QUESTION = re.compile(r"questions?|query|q|prompt|(user[ _-])?input")
WRITTEN = re.compile(
    r"((gold|golden|correct|right|expected|reference|possible|ideal|true)[ _-]?)?answers?"
    r"(\.(text|value|aliases))?|ground[ _-]?truths?|reference|(answer[ _-]?)?aliases|a"
)
"""Beside a question and no candidates, each of these has right answers."""
GOLD_PASSAGE = re.compile(r"((gold|reference)[ _-])?(passage|context|paragraph|evidence)s?|article")
WHERE_FROM = re.compile(
    r"(source[ _-]?)?(doc|document|file|path|page|section|title)([ _-]?name)?|source|.*answer_start"
    r"|notes?|comments?|explanation|rationale|difficulty|category|topic"
)
"""Beside a question and its answers, these are about the answer, such as where it can be found."""

ANNOTATIONS = ("humanscore", "clarity", "turkidanonymized", "question.question_concept")
"""The metadata of OpenBookQA and CommonsenseQA."""
EXPLANATION = re.compile(r"fact\d|combinedfact|formatted_question|explanation|rationale")
"""Beside candidates, text that repeats the question or gives its answer away."""
LIKE_AN_ANSWER = re.compile(r"(?<!in)correct|answer|gold|target|solution|^(ans|cop|key)$")
RIGHT_ANSWER = re.compile(r"((correct|right|best)[ _-]?)?answer")
WRONG_ANSWER = re.compile(r"((incorrect|wrong)[ _-]?answer|distractor)(s|[ _-]?\d+)?")
SEVERAL = re.compile(r".*(answer|choice|option|candidate|distractor|ending)s")

_CHOICE = re.compile(
    r"((?:choice|option|op|ending|answer|ans|sol|candidate)[ _-]?(?=.)|(?=.$))(\d+|[a-z])"
)


def candidate_columns(names: Collection[str]) -> list[str]:
    """A column that lists the candidates, or the columns named like option1 or A, in order."""
    if len(lists := [name for name in names if name in LISTS]) == 1:
        return lists
    marks = {name: _CHOICE.fullmatch(name) for name in names if is_candidate_name(name, names)}
    order = {name: (len(match[2]), match[2]) for name, match in marks.items() if match}
    return sorted(order, key=order.__getitem__) if len(order) > 1 else []


def is_candidate_name(name: str, names: Collection[str]) -> bool:
    if not (match := _CHOICE.fullmatch(name)):
        return False
    prefix, mark = match.groups()
    if mark.isdecimal():
        return bool(prefix)
    # A late letter counts only after all before it, or `y` and `answers` would be candidates.
    earlier = string.ascii_lowercase[: string.ascii_lowercase.index(mark)]
    return mark <= "h" or all(prefix + letter in names for letter in earlier)
