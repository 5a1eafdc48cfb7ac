"""Sentence embeddings. sentence-transformers is slow to import, and may be absent."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import HarnessError

Vectors = NDArray[np.float32]

_PIECE = re.compile(r"[A-Za-z0-9]+|\S")
"""Where a text may be cut: before a word, or before any character of another script."""


class Embedder:
    """Gives vectors of length 1, so that an inner product is a cosine."""

    def __init__(self, folder: Path, device: str | None = None) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers import logging

        logging.disable_progress_bar()
        self._model = SentenceTransformer(
            str(folder), device=device, model_kwargs={"weights_only": True}
        )

    @property
    def prompts(self) -> tuple[str, str] | None:
        """The query and document prompts, if the model's files state either."""
        stated = self._model.prompts
        # sentence-transformers adds an empty "document", which would hide the other two names.
        document = stated.get("document") or stated.get("passage") or stated.get("corpus") or ""
        query = stated.get("query") or ""
        return (query, document) if query or document else None

    def check_prompt(self, prompt: str, option: str) -> None:
        if not self._fits(prompt, spare=1):
            raise HarnessError(
                f"The prompt {prompt!r} fills all {self._model.max_seq_length} tokens that the "
                f"embedding model reads. Set a shorter dense.{option}."
            )

    def documents(self, texts: Sequence[str], prompt: str = "") -> Vectors:
        self._model.tokenizer.truncation_side = "right"
        return _encode(self._model.encode_document, texts, prompt)

    def queries(self, texts: Sequence[str], prompt: str = "") -> Vectors:
        # A query ends with its question and candidates, which a long passage must not crowd out.
        self._model.tokenizer.truncation_side = "left"
        if prompt:  # The tokenizer would cut it off first.
            texts = [self._end_that_fits(text, prompt) for text in texts]
        return _encode(self._model.encode_query, texts, prompt)

    def _end_that_fits(self, text: str, prompt: str) -> str:
        if self._fits(prompt + text):
            return text
        starts = [*(piece.start() for piece in _PIECE.finditer(text)), len(text)]
        first = bisect_left(starts, True, key=lambda start: self._fits(prompt + text[start:]))
        return text[starts[first] :]

    def _fits(self, text: str, spare: int = 0) -> bool:
        length = len(self._model.tokenizer(text, verbose=False)["input_ids"])
        return length + spare <= (self._model.max_seq_length or math.inf)


def _encode(encode: Callable[..., Any], texts: Sequence[str], prompt: str) -> Vectors:
    vectors = encode(
        list(texts),
        prompt=prompt,
        batch_size=128,
        normalize_embeddings=True,
        show_progress_bar=False,
    )
    return np.asarray(vectors, dtype=np.float32)
