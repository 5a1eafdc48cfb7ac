"""lm-evaluation-harness, with its own task definitions, on the local copies of the data."""

import json
from pathlib import Path


def _rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _piqa(data):
    labels = (data / "piqa/dev-labels.lst").read_text().split()
    rows = zip(_rows(data / "piqa/dev.jsonl"), labels, strict=True)
    return [row | {"label": int(label)} for row, label in rows]


def _winogrande(data):
    return _rows(data / "winogrande/dev.jsonl")


def _openbookqa(data):
    return [
        {
            "question_stem": row["question"]["stem"],
            "choices": {
                key: [choice[key] for choice in row["question"]["choices"]]
                for key in ("text", "label")
            },
            "answerKey": row["answerKey"],
        }
        for row in _rows(data / "openbookqa/test_complete.jsonl")
    ]


def _nq_open(data):
    return _rows(data / "nq_open/NQ-open.dev.jsonl")


# The files' rows, in the columns that the Hub's copies have.
_DOCUMENTS = {
    "piqa": _piqa,
    "winogrande": _winogrande,
    "openbookqa": _openbookqa,
    "nq_open": _nq_open,
}


def evaluate(model, task, data, cache, *, chat=False):
    """lm-eval's record of each example. `cache` is the folder for its own cache of requests."""
    from unittest.mock import patch

    import datasets
    import lm_eval

    rows = datasets.Dataset.from_list(_DOCUMENTS[task](data))
    splits = datasets.DatasetDict(dict.fromkeys(("train", "validation", "test"), rows))
    with patch("datasets.load_dataset", return_value=splits):
        outcome = lm_eval.simple_evaluate(
            model="hf",
            model_args={"pretrained": model, "dtype": "float32"},
            tasks=[task],
            device="cpu",
            batch_size=16,
            bootstrap_iters=0,
            use_cache=str(Path(cache, model.replace("/", "--"))),
            apply_chat_template=chat,
        )
    return sorted(outcome["samples"][task], key=lambda sample: sample["doc_id"])
