import json
import shutil
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest

import tiny
from harness import Entry, HarnessError, Model
from harness_retrievers import dense
from harness_retrievers.embedding import Embedder


@pytest.fixture
def vectors():
    pytest.importorskip("faiss", reason="install the faiss-cpu or the faiss-gpu extra")
    from harness_retrievers import vectors

    return vectors


def unit(matrix):
    return (matrix / np.linalg.norm(matrix, axis=1, keepdims=True)).astype(np.float32)


def clustered(count, seed):
    centres = np.random.default_rng(0).normal(size=(50, 32))
    random = np.random.default_rng(seed)
    return unit(centres[random.integers(50, size=count)] + random.normal(size=(count, 32)))


def nearest(vectors, keys, queries, k, *, exact):
    index = vectors.VectorIndex.build(keys, exact=exact)
    index.save(Path("index"))
    index = vectors.VectorIndex.load(Path("index"), len(keys))
    index.use_gpu_if_any()
    return index.search(queries, k)


def recall(found, expected):
    pairs = zip(found, expected, strict=True)
    return np.mean([len(dict(a).keys() & dict(b).keys()) / len(b) for a, b in pairs])


def assert_equals_brute_force(found, keys, queries):
    for own, products in zip(found, queries.astype(float) @ keys.T.astype(float), strict=True):
        # By score, since keys that are level may come in either order.
        best = np.sort(products)[::-1][:10]
        assert len(dict(own)) == 10
        assert [score for _, score in own] == pytest.approx(best, abs=1e-5)
        assert products[[number for number, _ in own]] == pytest.approx(best, abs=1e-5)


def test_exact_search_equals_brute_force_and_approximate_search_is_close(vectors):
    keys, queries = clustered(10_000, 1), clustered(100, 2)
    exact = nearest(vectors, keys, queries, 10, exact=True)
    assert_equals_brute_force(exact, keys, queries)
    assert recall(nearest(vectors, keys, queries, 10, exact=False), exact) >= 0.95


@pytest.mark.slow
def test_the_same_holds_for_rte_over_atomics_keys(vectors, real_data):
    from harness._plan.inputs import Inputs
    from harness._plugins.registry import Registry
    from harness._progress import Progress

    inputs = Inputs(Registry.discover(), real_data, Progress(), download=False)
    embedder = Embedder(dense.MINILM.folder)
    keys = embedder.documents(
        list(dict.fromkeys(e.key for e in inputs.knowledge("atomic2020").items))
    )
    queries = embedder.queries([example.query for example in inputs.split("rte", "dev").items])
    exact = nearest(vectors, keys, queries, 10, exact=True)
    assert_equals_brute_force(exact, keys, queries)
    measured = recall(nearest(vectors, keys, queries, 10, exact=False), exact)
    print(f"recall@10 of {len(queries)} queries over {len(keys):,} keys: {measured:.3f}")
    assert measured >= 0.95


@pytest.mark.parametrize("exact", [True, False])
def test_a_short_result_is_not_padded_with_the_last_entry(vectors, exact):
    [found] = nearest(vectors, clustered(3, 1), clustered(1, 2), 8, exact=exact)
    assert sorted(number for number, _ in found) == [0, 1, 2]


@pytest.mark.hub
def test_a_key_brings_all_its_entries_and_the_index_is_built_once(vectors, monkeypatch, capsys):
    entries = [
        Entry("one", "PersonX boils water"),
        Entry("two", "PersonX rides a horse"),
        Entry("three", "PersonX boils water"),
        Entry("Stock markets fell sharply."),
    ]
    queries = ["She heated the kettle.", "Shares dropped."]
    first = list(dense.Dense(k=1).index(entries, Path())(queries))
    assert [[hit.entry for hit in hits] for hits in first] == [[0, 2], [3]]
    assert 0.2 < first[0][0].score < 1

    with monkeypatch.context() as patch:
        patch.delattr(vectors.VectorIndex, "build")
        assert list(dense.Dense(k=1).index(entries, Path())(queries)) == first
    Path("keys.faiss").write_bytes(Path("keys.faiss").read_bytes()[:-9])
    assert list(dense.Dense(k=1).index(entries, Path())(queries)) == first
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.hub
def test_a_long_passage_does_not_crowd_out_the_question(vectors):
    entries = [Entry("one", "PersonX boils water"), Entry("two", "PersonX rides a horse")]
    queries = ["and so on, " * 200 + question for question in ("boil water?", "ride a horse?")]
    found = dense.Dense(k=1).index(entries, Path())(queries)
    assert [hit.entry for hits in found for hit in hits] == [0, 1]


def scores(texts, query, **options):
    """Each text's score, in the texts' order."""
    search = dense.Dense(**options).index(list(map(Entry, texts)), Path(mkdtemp(dir=".")))
    [hits] = search([query])
    return [hit.score for hit in sorted(hits)]


def cosines(folder, texts, query):
    """By sentence-transformers alone, of texts that already have their prompts."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device="cpu")
    found = model.encode([query, *texts], prompt="", normalize_embeddings=True)
    return pytest.approx((found[1:] @ found[0]).tolist(), abs=2e-6)


def with_prompts(source, name, prompts):
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(str(source), device="cpu").save(name, create_model_card=False)
    path = Path(name, "config_sentence_transformers.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"prompts": prompts}))
    return Model(name)


@pytest.mark.hub
def test_e5_gives_the_scores_of_sentence_transformers(vectors):
    model, query = Model("intfloat/e5-small-v2"), "What do herons eat?"
    texts = ["Herons catch fish.", "Moles dig tunnels.", "Herons wade. " + "It rains. " * 200]
    expected = cosines(model.folder, [f"passage: {text}" for text in texts], f"query: {query}")
    assert scores(texts, query, model=model) == expected
    assert scores(texts, query, model=Model(str(model.folder))) == expected
    assert scores(texts, query, model=model, query_prompt=None, document_prompt=None) != expected


@pytest.mark.parametrize(
    ("name", "stated", "options", "for_query", "for_document"),
    [
        ("mine", {"query": "cat ", "document": "dog "}, {}, "cat ", "dog "),
        ("mine", {"query": "cat ", "passage": "dog "}, {}, "cat ", "dog "),
        ("mine", {"query": "cat "}, {}, "cat ", ""),
        ("mine", {"query": "cat ", "document": "dog "}, {"query_prompt": None}, "", "dog "),
        ("mine", {}, {"query_prompt": "dog", "document_prompt": "cat "}, "dog ", "cat "),
        ("run-e5", {}, {}, "", ""),
        ("multilingual-E5-base", {}, {}, "query: ", "passage: "),
        ("e5-small-tuned", {"query": "cat "}, {}, "cat ", ""),
    ],
)
def test_which_prompts_are_used(vectors, models, name, stated, options, for_query, for_document):
    model, (query, *texts) = with_prompts(models["bert"], name, stated), tiny.sentences(4)
    expected = cosines(name, [for_document + text for text in texts], for_query + query)
    assert scores(texts, query, model=model, **options) == expected


def test_e5_instruct_has_an_instruction_for_queries_alone(vectors):
    name, (query, *texts) = "multilingual-e5-large-instruct", tiny.sentences(4)
    tiny.save_model("bert", Path(name), positions=256)
    task = "Given a web search query, retrieve relevant passages that answer the query"
    expected = cosines(name, texts, f"Instruct: {task}\nQuery: {query}")
    assert scores(texts, query, model=Model(name)) == expected


@pytest.mark.parametrize("option", ["query_prompt", "document_prompt"])
def test_a_prompt_that_leaves_no_room_is_refused(vectors, models, option):
    with pytest.raises(HarnessError, match=f"shorter dense.{option}"):
        scores(["cat"], "dog", model=Model(str(models["bert"])), **{option: "owl " * 62})


def test_a_long_query_keeps_its_prompt_and_its_end(vectors, models):
    from sentence_transformers import SentenceTransformer

    model, texts = with_prompts(models["bert"], "mine", {"query": "cat "}), tiny.sentences(3)
    room = SentenceTransformer("mine").max_seq_length - len(["[CLS]", "cat", "[SEP]"])
    end = "dog " * (room - 1) + "owl"
    assert scores(texts, "fox " * 50 + end, model=model) == cosines("mine", texts, f"cat {end}")


def test_the_same_files_under_e5s_name_are_another_retriever(vectors, models):
    from harness._plugins.options import Configured

    plugins = [
        dense.Dense(model=Model(shutil.copytree(models["bert"], name)))
        for name in ("mine", "yours", "e5-small")
    ]
    mine, yours, e5 = (Configured("dense", plugin, {}).identity for plugin in plugins)
    assert mine == yours != e5


def test_a_kept_model_remembers_a_prompt_with_a_colon(vectors, compare, harness, models):
    outcome = compare(
        "--injectors concat --retrievers dense --task toy-score --keep-models "
        f"--set dense.model={models['bert']} --set dense.query_prompt=cat:dog:"
    )
    assert outcome.status == 0, outcome.err
    cell = tiny.cells()["concat + dense:model=tiny-bert:query_prompt=cat:dog:"]
    again = harness(f"predict {cell['runs'][0]} --split dev --json --device cpu")
    assert again.status == 0, again.err
    assert [one["prediction"] for one in again.json] == cell["predictions"][0]


def test_each_retrieving_injector_gets_a_row_per_retriever(vectors, compare, harness, models):
    line = "--injectors ok,ok:site=phrase,continue --retrievers window,dense --task toy-score"
    outcome = compare(f"{line} --keep-models --set dense.model={models['bert']}")
    assert outcome.status == 0, outcome.err
    cells, label = tiny.cells(), "dense:model=tiny-bert"
    assert {row: cell["status"] for row, cell in cells.items()} == {
        "none": "complete",
        "ok + window": "complete",
        f"ok + {label}": "complete",
        "ok:site=phrase + window": "complete",
        f"ok:site=phrase + {label}": "unsupported",
        "continue": "complete",
    }
    assert cells["ok + window"]["predictions"] != cells[f"ok + {label}"]["predictions"]
    assert str(models["bert"]) not in Path("results/leaderboard.json").read_text()
    again = harness(
        f"predict {cells[f'ok + {label}']['runs'][0]} --split dev --json --device cpu"
    ).json
    assert [one["prediction"] for one in again] == cells[f"ok + {label}"]["predictions"][0]


def test_a_dry_run_downloads_no_embedding_model(vectors, compare, monkeypatch):
    monkeypatch.delattr(Model, "_download")
    outcome = compare("--injectors ok --retrievers dense:model=nobody/no-such-model --dry-run")
    assert "nobody/no-such-model is not cached" in outcome.out


def test_without_faiss_the_error_gives_the_install_command(compare, monkeypatch):
    monkeypatch.setattr(dense, "find_spec", lambda name: None)
    outcome = compare("--injectors ok --retrievers dense")
    assert (outcome.status, "pip install '.[faiss-cpu]'" in outcome.err) == (2, True)
