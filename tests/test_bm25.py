"""The `bm25` retriever against bm25s itself, and the measures of retrieval quality."""

from pathlib import Path
from types import SimpleNamespace

import bm25s
import numpy as np
import pytest
from Stemmer import Stemmer

import tiny
from harness import Entry, Example, HarnessError, Shape, hookimpl
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness_retrievers.bm25 import BM25


def assert_as_bm25s(texts, queries, folder, k=10, **options):
    def tokenize(texts):
        return bm25s.tokenize(
            texts, stopwords="en", stemmer=Stemmer("english"), show_progress=False
        )

    index = bm25s.BM25(**options)
    index.index(tokenize(texts), show_progress=False)
    entries, scores = index.retrieve(tokenize(queries), k=min(k, len(texts)), show_progress=False)
    for _ in ("built", "loaded"):
        found = BM25(k=k, **options).index(list(map(Entry, texts)), folder)(queries)
        for hits, theirs, their_scores in zip(found, entries, scores, strict=True):
            assert [hit.score for hit in hits] == their_scores[their_scores > 0].tolist()
            # Which of the entries that tie for the last place are taken is arbitrary.
            last = their_scores[-1]
            above = {hit.entry for hit in hits if hit.score > last}
            assert above == set(theirs[their_scores > last].tolist())


@pytest.mark.parametrize(
    ("size", "options"), [(3, {}), (3_000, {}), (3_000, {"k": 2_000, "k1": 0.9, "b": 0.4})]
)
def test_the_hits_are_those_of_bm25s(tmp_path, size, options):
    random = np.random.default_rng(0)

    def text():
        return " ".join(f"word{n}" for n in random.zipf(1.3, random.integers(1, 12)) % 5_000)

    queries = [*(text() for _ in range(50)), "unknown", "the", ""]
    assert_as_bm25s([text() for _ in range(size)], queries, tmp_path, **options)


def test_the_hits_are_those_of_bm25s_on_qasc(tmp_path, real_data):
    inputs = Inputs(Registry.discover(), real_data, Progress(), download=False)
    facts = [entry.text for entry in inputs.knowledge("qasc-facts").items]
    assert_as_bm25s(facts, [e.query for e in inputs.split("qasc", "dev").items], tmp_path)


def test_it_matches_stems_and_takes_the_first_of_equals(tmp_path):
    search = BM25(k=2).index(list(map(Entry, ["the mice", *["owls hunted"] * 3])), tmp_path)
    assert [[hit.entry for hit in hits] for hits in search(["The owl hunts", "the"])] == [
        [1, 2],
        [],
    ]


def test_a_source_with_no_word_is_refused(tmp_path):
    with pytest.raises(HarnessError, match="No entry has a word"):
        BM25().index([Entry("the"), Entry("!")], tmp_path)


@pytest.fixture
def facts_task(plugins):
    """BM25 finds these gold facts at the ranks 1 and 3, at 2, and nowhere."""
    Path("facts.txt").write_text("Cat.\ncat dog\ncat dog owl\nfrog\ngoat\nhorse\n")
    examples = [
        Example("cat", label=0, choices=("x", "y"), facts=("cat", "cat dog owl")),
        Example("dog", label=1, choices=("x", "y"), facts=("cat dog owl",)),
        Example("bird", label=1, choices=("goat", "x"), facts=("fox",)),
        Example("horse", label=1, choices=("x", "y")),
    ]
    task = tiny.task(Shape.MULTIPLE_CHOICE, ("accuracy",), lambda *_: examples, retriever="bm25")
    plugins["facts"] = SimpleNamespace(harness_tasks=hookimpl(lambda: {"facts": task}))
    return examples


def test_recall_and_mrr_are_those_worked_out_by_hand(harness, facts_task):
    line = "retrieve --task facts --knowledge facts.txt"
    dev = harness(f"{line} --json").json["splits"]["dev"]
    assert dev["recall"] == pytest.approx({"1": 0.5 / 3, "2": 1.5 / 3, "3": 2 / 3})
    assert (dev["mrr"], dev["facts_in_source"]) == pytest.approx((1.5 / 3, 2 / 3))
    assert "Recall at 2 50.0% 50.0%" in " ".join(harness(line).out.split())
    assert "Recall" not in harness("retrieve --task toy").out


def test_a_rows_recall_counts_what_its_model_was_given(compare, facts_task):
    outcome = compare(
        "--injectors concat:max_knowledge=1,concat:max_knowledge=2,concat --task facts "
        "--knowledge facts.txt --max-length 8"
    )
    # The last row retrieves all that can be found, but only three tokens of it fit.
    recalls = [cell["recall"] for cell in tiny.cells().values()]
    assert recalls == [[], [0.166667], [0.166667], [0.166667]]
    outcome = compare("--injectors concat:max_knowledge=2,ok --task facts --knowledge facts.txt")
    assert [cell["recall"] for cell in tiny.cells().values()] == [[], [0.5], [0.666667]]
    assert "Toy: recall" in outcome.out
    assert " 66.7 " in next(line for line in outcome.out.splitlines() if line.startswith("ok"))


def test_per_candidate_it_is_the_right_candidate_that_must_find_the_fact(
    compare, harness, facts_task
):
    facts_task[:] = [
        Example("bird", label=0, choices=("goat", "frog"), facts=("goat",)),
        Example("fox", label=0, choices=("goat", "frog"), facts=("frog",)),
    ]
    for query, recall in (("example", 1), ("candidate", 0.5)):
        flags = f"--task facts --knowledge facts.txt --query {query}"
        assert (
            max(harness(f"retrieve {flags} --json").json["splits"]["dev"]["recall"].values())
            == recall
        )
        compare(f"--injectors concat {flags}")
        assert tiny.cells()["concat + bm25"]["recall"] == [recall]
    assert "has candidates" in harness("retrieve --task toy --query candidate").err
