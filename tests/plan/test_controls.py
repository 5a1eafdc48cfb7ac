import re
from collections import Counter

import pytest

import tiny
from harness import MaskedLM
from harness._run.corpus import Shuffled, split_texts
from harness._run.encoding import _shared_words
from harness._run.trainer import Trainer


@pytest.fixture
def fed(monkeypatch):
    """By training, its examples' descriptions and its number of steps."""
    found, train = {}, Trainer.train

    def spy(self, model, items, schedule, seed, title, **more):
        losses = train(self, model, items, schedule, seed, title, **more)
        knowledge = [getattr(items[i], "knowledge", [()])[0] for i in range(len(items))]
        found[title.split("] ")[-1].replace(", Toy, seed", "")] = knowledge, len(losses)
        return losses

    monkeypatch.setattr(Trainer, "train", spy)
    return found


@pytest.mark.parametrize("name", ["ok", "expbert", "ok:site=phrase"])
def test_controls_have_as_many_random_descriptions_or_none_at_equal_size(compare, fed, name):
    outcome = compare(f"--injectors {name} --controls random,empty --seeds 2")
    rows = [f"{name} + window", f"{name} + window (random)", f"{name} (empty)"]
    assert list(tiny.cells()) == ["none", *rows]
    (matched, _), (random, _), (empty, _) = (fed[f"{row} 0"] for row in rows)
    assert [[one.phrase for one in own] for own in random] == [
        [one.phrase for one in own] for own in matched
    ]
    assert all(a != b for a, b in zip(random, matched, strict=True) if a)
    assert (any(matched), any(empty)) == (True, False)
    assert random != fed[f"{rows[1]} 1"][0]
    assert {steps for _, steps in fed.values()} == {3}

    cells = [tiny.cells()[row] for row in rows]
    assert len({cell["cost"]["parameters"][0] for cell in cells}) == 1
    assert [cell["control"] for cell in cells] == [None, "random", "empty"]
    assert [list(cell["differences"]) for cell in cells] == [
        ["baseline", "random", "empty"],
        ["baseline"],
        ["baseline"],
    ]
    assert "could not be told from its random and empty controls" in " ".join(outcome.out.split())


def test_each_retriever_has_its_random_control_and_all_share_the_empty_one(compare):
    compare("--injectors ok --retrievers window,window:size=2 --controls empty,random")
    cells = tiny.cells()
    assert Counter(cell["control"] for cell in cells.values()) == {None: 3, "empty": 1, "random": 2}
    for row in ("ok + window", "ok + window:size=2"):
        assert list(cells[row]["differences"]) == ["baseline", "empty", "random"]


def test_a_pretraining_injector_gets_a_shuffled_corpus_and_no_empty_row(compare, fed):
    compare("--injectors continue:batch_size=8 --controls random,empty --task toy-score")
    _, real, control = tiny.cells().values()
    assert control["method"] == "continue:batch_size=8 (random)"
    assert real["predictions"] != control["predictions"]
    assert list(real["differences"]) == ["baseline", "random"]
    assert len({steps for title, (_, steps) in fed.items() if "pretraining" in title}) == 1
    assert (
        "No row has the control empty"
        in compare("--injectors continue --controls empty --dry-run").out
    )


def test_shuffling_keeps_each_texts_words_and_the_held_out_texts():
    texts = [f"{text}. Then {number}, too!" for number, text in enumerate(tiny.sentences(40))]
    stage = MaskedLM(
        texts=texts, epochs=1, learning_rate=1, batch_size=1, max_length=9, max_texts=20
    )
    (held, real), (same, shuffled) = split_texts(stage, 0), split_texts(Shuffled(**vars(stage)), 0)
    assert held == same
    for a, b in zip(real, shuffled, strict=True):
        assert a != b
        assert sorted(re.findall(r"\w+", a)) == sorted(re.findall(r"\w+", b))
        assert re.sub(r"\w+", "", a) == re.sub(r"\w+", "", b)


def test_a_kept_control_predicts_as_a_control(compare, harness):
    compare("--injectors ok --controls random,empty --task toy-score --keep-models")
    for cell in list(tiny.cells().values())[2:]:
        again = harness(f"predict {cell['runs'][0]} --split dev --json --device cpu").json
        assert [one["prediction"] for one in again] == cell["predictions"][0]


@pytest.mark.parametrize(
    ("fact", "phrase"),
    [
        ("Water VAPOUR is in the air.", "water vapour"),
        ("Clouds, rain.", "clouds"),  # A phrase stays within a candidate.
        ("Waterfalls", None),
    ],
)
def test_a_gold_fact_matches_the_longest_run_of_words_that_it_shares(fact, phrase):
    query = "What is made of water vapour in the sky?\nclouds\nrain"
    span = _shared_words(query, fact)
    assert (span and query[slice(*span)]) == phrase
