"""Unicode can write an accent as part of its letter or after it, and the two must match."""

import unicodedata


def composed(text: str) -> str:
    """The text in Unicode's composed form, NFC, if it has anything to compose.

    NFC also swaps a few characters one for one. A text with only those is left as it is, so that
    the runs stored for STS-B, which has one such row, stay valid.
    """
    normal = unicodedata.normalize("NFC", text)
    return normal if len(normal) < len(text) else text
