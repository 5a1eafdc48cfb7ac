"""Sentence embeddings. sentence-transformers is slow to import, and may be absent."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


class Embedder:
    def __init__(self, folder: Path, device: str | None = None) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers import logging

        logging.disable_progress_bar()
        self._model = SentenceTransformer(
            str(folder), device=device, model_kwargs={"weights_only": True}
        )
        # A query ends with its question and candidates, which a long passage must not crowd out.
        self._model.tokenizer.truncation_side = "left"

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """Vectors of length 1, so that an inner product is a cosine."""
        vectors = self._model.encode(
            list(texts), batch_size=128, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors, dtype=np.float32)
