"""Reranking: a cross-encoder scores the query with each of another retriever's best entries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from annotated_types import Gt

from harness import Entry, HarnessError, Hit, Model, Retriever, Search, by_name

from .hybrid import index_in, ranked

_PAIRS_AT_ONCE, _MOST_TOKENS = 64, 512


@dataclass(frozen=True)
class Rerank(Retriever):
    """What `rerank=MODEL` makes of any retriever. A hit scores the cross-encoder's logit."""

    results_version = "rerank/1"
    uses_device = True

    first: Retriever = by_name("bm25")
    model: Model = field(
        default=Model("cross-encoder/ms-marco-MiniLM-L6-v2"), metadata={"pretrained": True}
    )
    depth: Annotated[int, Gt(0)] = 50
    """The most hits of a query that are scored. The rest are dropped."""

    @property
    def gives_spans(self) -> bool:  # type: ignore[override]
        return self.first.gives_spans

    def unreachable(self, entries: Sequence[Entry]) -> dict[str, int]:
        return dict(self.first.unreachable(entries))

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        score = CrossEncoder(self.model, self.device)
        first = index_in(self.first, entries, cache / "first")

        def search(queries: Sequence[str]) -> Iterator[list[Hit]]:
            for query, found in zip(queries, first(queries), strict=True):
                hits = ranked(found)[: self.depth]
                scores = score(query, [entries[hit.entry].text for hit in hits])
                yield [hit._replace(score=new) for hit, new in zip(hits, scores, strict=True)]

        return search


class CrossEncoder:
    def __init__(self, model: Model, device: str | None) -> None:
        import torch
        from transformers import AutoModelForSequenceClassification, AutoTokenizer, logging

        logging.disable_progress_bar()
        classifier, report = AutoModelForSequenceClassification.from_pretrained(
            model.folder, weights_only=True, output_loading_info=True, dtype=torch.float32
        )
        if report["missing_keys"] or classifier.config.num_labels != 1:
            raise HarnessError(
                f"{model.name} is no cross-encoder: it has no trained head that gives one score. "
                "Give rerank a model such as cross-encoder/ms-marco-MiniLM-L6-v2."
            )
        self._model = classifier.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self._tokenizer = AutoTokenizer.from_pretrained(model.folder, split_special_tokens=True)
        positions = getattr(classifier.config, "max_position_embeddings", _MOST_TOKENS)
        self._length = min(_MOST_TOKENS, positions, self._tokenizer.model_max_length)

    def __call__(self, query: str, texts: Sequence[str]) -> list[float]:
        import torch

        # A query ends with its question and candidates, which a long passage must not crowd out.
        ids = self._tokenizer(query, add_special_tokens=False, verbose=False)["input_ids"]
        if len(ids) > self._length // 2:
            query = str(self._tokenizer.decode(ids[-self._length // 2 :]))
        scores: list[float] = []
        for start in range(0, len(texts), _PAIRS_AT_ONCE):
            part = list(texts[start : start + _PAIRS_AT_ONCE])
            inputs = self._tokenizer(
                [query] * len(part),
                part,
                padding=True,
                truncation=True,
                max_length=self._length,
                return_tensors="pt",
            )
            with torch.no_grad():
                scores += self._model(**inputs.to(self._model.device)).logits[:, 0].tolist()
        return scores
