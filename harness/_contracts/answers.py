"""What a stored prediction means."""

from collections.abc import Sequence

TIE = -1
"""The prediction when the best candidates are level, which is never right."""


def name_answer(prediction: float, names: Sequence[str]) -> str:
    """`names` are the classes or the candidates. A regression has none."""
    if not names:
        return f"{prediction:g}"
    return "(tie)" if prediction == TIE else names[int(prediction)]
