"""`hybrid`, `two-step` and `rerank`, held to plain transcriptions."""

import itertools
from pathlib import Path
from tempfile import mkdtemp

import pytest
import torch
import transformers

import tiny
from harness import Entry, Leaderboard
from harness_retrievers.bm25 import BM25
from harness_retrievers.hybrid import Hybrid
from harness_retrievers.two_step import TwoStep

ENTRIES = list(map(Entry, dict.fromkeys(tiny.sentences(60))))
QUERIES = ["the cat help\nowl", "a frog warn the fox\ngoat\nhorse", "bird", "nothing"]


def search(retriever, queries=QUERIES, entries=ENTRIES):
    return [list(hits) for hits in retriever.index(entries, Path(mkdtemp(dir=".")))(queries)]


def test_hybrid_sums_reciprocal_ranks():
    first, second = BM25(k=8), BM25(k=20, b=0)
    lists = zip(search(Hybrid(first, second, k=12)), search(first), search(second), strict=True)
    for fused, *own in lists:
        ranks = [[hit.entry for hit in hits] for hits in own]
        scores = {
            e: sum(1 / (61 + r.index(e)) for r in ranks if e in r) for e in ranks[0] + ranks[1]
        }
        assert [hit.score for hit in fused] == pytest.approx(sorted(scores.values())[::-1][:12])
        assert all(hit.score == pytest.approx(scores[hit.entry]) for hit in fused)


def test_two_step_is_its_definition():
    terms, best = BM25().open(ENTRIES, Path(mkdtemp(dir=".")))
    words = [set(terms(entry.text)) for entry in ENTRIES]
    found = search(TwoStep(first_facts=5, second_facts=2), QUERIES[:2])
    for query, hits in zip(QUERIES, found, strict=False):
        question, answers = (set(terms(part)) for part in query.split("\n", 1))
        q, pairs, first = question | answers, [], best(terms(query), 5)
        for f in first:
            lacks, adds = q - words[f.entry], words[f.entry] - q
            pairs += [] if lacks else [(1000, f.entry, f.entry)]
            second = best(sorted(lacks | adds), 50)
            for g in [g for g in second if words[g.entry] & lacks and words[g.entry] & adds][:2]:
                both = words[f.entry] | words[g.entry]
                if both & question and both & answers:
                    pairs.append((f.score + g.score, f.entry, g.entry))
        assert pairs
        order = itertools.chain(*(p[1:] for p in sorted(pairs, key=lambda p: -p[0])))
        expected = list(dict.fromkeys([*order, *(f.entry for f in first)]))[:10]
        assert [hit.entry for hit in sorted(hits, key=lambda hit: -hit.score)] == expected


def test_two_step_finds_the_fact_that_links():
    texts = ["Wind turns turbines.", "Turbines make electricity.", "Electricity bills.", "Wind."]
    [hits] = search(TwoStep(k=2), ["What does wind give?\nelectricity"], list(map(Entry, texts)))
    assert {hit.entry for hit in hits} == {0, 1}


@pytest.fixture
def cross_encoder(models):
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        models["bert"], num_labels=1
    )
    model.save_pretrained("cross")
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["bert"])
    tokenizer.save_pretrained("cross")
    return lambda query, text: model.eval()(
        **tokenizer(query, text, return_tensors="pt")
    ).logits.item()


@pytest.mark.parametrize("name", ["bm25", "window", "two-step"])
def test_any_retriever_is_reranked_by_the_cross_encoder(harness, cross_encoder, name):
    def hits(*more):
        line = f"retrieve --knowledge toy --json --retriever {name}"
        return harness(line, "--text", "the cat help a dog", *more).json

    first = hits()["hits"]
    report = hits("--set", f"{name}.rerank=./cross")
    assert report["retriever"] == f"{name}:rerank=cross"
    expected = sorted((-cross_encoder("the cat help a dog", h["text"]), h["text"]) for h in first)
    assert [hit["text"] for hit in report["hits"]] == [text for _, text in expected]
    assert [-hit["score"] for hit in report["hits"]] == pytest.approx(
        [s for s, _ in expected], abs=1e-3
    )
    assert (
        len(hits("--set", f"{name}.rerank=./cross", "--set", f"{name}.rerank_depth=2")["hits"]) == 2
    )


def test_a_reranked_row_is_named_kept_and_used_again(compare, harness, cross_encoder):
    outcome = compare("--injectors concat --retrievers bm25:k=9:rerank=./cross --keep-models")
    assert outcome.status == 0, outcome.err
    board = Leaderboard.read("results")
    assert board.cells[1].method == "concat + bm25:k=9:rerank=cross"
    [kept] = Path("results/models").glob("*concat*")
    found = harness(f"predict {kept} --json --split dev").json
    assert [own["knowledge"] for own in found] == [*map(list, board.predictions().retrieved[12:])]


def test_a_model_without_a_trained_head_is_refused(harness, models):
    outcome = harness(
        f"retrieve --knowledge toy --text cat --retriever bm25:rerank={models['bert']}"
    )
    assert "is no cross-encoder" in outcome.err
