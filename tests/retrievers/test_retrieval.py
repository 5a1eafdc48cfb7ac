# ruff: noqa: RUF001

import re
import shutil
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest

import tiny
from harness import ArraySearch, Dropped, Entry, HarnessError, Hit
from harness._run.retrieval import HitArrays, Hits
from harness_knowledge.atomic import TEMPLATES, read_atomic
from harness_retrievers.window import Window
from launching import predictions

HEADS = [
    "PersonX promises PersonY",
    "PersonX takes PersonY's ___ away",
    "PersonX goes to the store",
    "PersonX sees the big old red barn",
    "PersonX ___ PersonY",
    "store",
]
ENTRIES = [Entry(f"About {head}", head, "PersonX" in head) for head in HEADS]


def matches(query, entries=ENTRIES, **options):
    [hits] = Window(**options).index(entries, Path(mkdtemp(dir=".")))([query])
    return {(entries[hit.entry].key, hit.score, query[slice(*hit.span)]) for hit in hits}


def test_heads_match_by_lemma_without_their_placeholders():
    assert matches("John PROMISED Bill, and Went to the stores; she took away a key.") == {
        ("PersonX promises PersonY", 1, "PROMISED"),
        ("PersonX goes to the store", 4, "Went to the stores"),
        ("PersonX takes PersonY's ___ away", 2, "took away"),
    }


@pytest.mark.parametrize(
    "query",
    ["", "a compromise", "go to the big store", "go to\nthe store", "I see the big old red barn"],
)
def test_what_does_not_match(query):
    assert matches(query) == set()


def test_the_options_widen_and_narrow_the_match():
    assert len(matches("I see the big old red barn", size=6)) == 1
    assert matches("I promise", min_words=2) == set()
    assert matches("a store", keys="all") == {("store", 1, "store")}
    assert matches("a store", entries=ENTRIES[-1:]) == {("store", 1, "store")}


def test_a_bare_sentence_is_keyed_by_its_content_words():
    entries = [
        Entry("The kettles are boiling water."),
        Entry("It is what it is."),
        Entry("Cold water"),
    ]
    query = "It is the water that I boiled in a kettle"
    [hits] = Window().index(entries, Path(mkdtemp(dir=".")))([query])
    assert [(hit.entry, hit.score, query[slice(*hit.span)]) for hit in hits] == [
        (0, 3, "water"),
        (2, 1, "water"),
    ]
    [hits] = Window(min_words=2).index(entries, Path(mkdtemp(dir=".")))([query])
    assert [hit.entry for hit in hits] == [0]


@pytest.mark.parametrize(
    ("key", "query", "matched"),
    [
        ("长江", "请问长江有多长？", "长江"),
        ("长江", "请问 长 江 有多长", "长 江"),
        ("中华人民共和国", "中华人民共和国的首都", "中华人民共和国"),
        ("维生素D", "哪里有维生素Ｄ？", "维生素Ｄ"),
        ("你好，世界", "他说你好, 世界", "你好, 世界"),
        ("PersonX喝水", "他在喝水", "喝水"),
        ("iPhone", "新しいiPhoneを買う", "iPhone"),
        ("パンダ", "あのﾊﾟﾝﾀﾞは白い", "ﾊﾟﾝﾀﾞ"),
        ("กรุงเทพมหานคร", "ฉันอยู่ที่กรุงเทพมหานครมานาน", "กรุงเทพมหานคร"),
        ("서울", "나는 서울에서 산다", "서울"),
        ("नई दिल्ली की बड़ी गली", "यह नई दिल्ली की बड़ी गली है।", "नई दिल्ली की बड़ी गली"),
        ("யானை", "அந்த யானை பெரியது", "யானை"),
        ("الجمل", "يعيش الْجَمَلُ هنا", "الْجَمَلُ"),
        ("Straße", "die STRASSE", "STRASSE"),
        ("Oak_Lane", "“Oak Lane”", "Oak Lane"),
    ],
)
def test_keys_match_in_any_script(key, query, matched):
    entries = [Entry("A fact", key)]
    assert [found for _, _, found in matches(query, entries)] == [matched]
    assert Window().unreachable(entries) == {}


@pytest.mark.parametrize(
    ("key", "query"),
    [
        ("蜂蜜", "蜜蜂"),
        ("北京", "向北。京都"),
        ("दिल", "दाल और दिल्ली"),
        ("ปู", "ปู่ของฉัน"),
        ("물", "동물"),
        ("나무", "나 무엇"),
    ],
)
def test_what_does_not_match_in_other_scripts(key, query):
    assert matches(query, [Entry("A fact", key)]) == set()


def test_a_longer_unspaced_key_scores_more():
    entries = [Entry("one", "猫"), Entry("two", "大熊猫")]
    assert matches("大熊猫吃竹子", entries) == {("猫", 1, "猫"), ("大熊猫", 3, "大熊猫")}
    assert matches("大熊猫吃竹子", entries, min_words=2) == {("大熊猫", 3, "大熊猫")}


@pytest.mark.parametrize(
    ("query", "right", "other", "matched"),
    [
        ("请问长江多深？", "长江很深。", "黄河很深。", "长江"),
        ("ช้างกินอะไร", "ช้างกินกล้วย", "แมวกินปลา", "ช้า"),
        ("토끼가 먹나요", "토끼는 먹는다", "사자는 먹는다", "토끼"),
        ("गाय क्या खाती है?", "गाय घास खाती है।", "बकरी पत्ते खाती है।", "गाय"),
    ],
)
def test_bare_sentences_match_in_any_script(query, right, other, matched):
    [hits] = Window().index([Entry(other), Entry(right)], Path())([query])
    worse, better = sorted(hits)
    assert better.score > worse.score
    assert query[slice(*better.span)] == matched


def test_english_is_divided_alike_beside_other_scripts():
    line = "John's PROMISED_to go 2 the store, o'clock 3.5 90's; she took away rock'n'roll"
    entries = [Entry("A fact", key) for key in ("promise to go", "3 5 90's", "o'clock", "roll")]
    assert len(matches(line, entries)) == 4
    assert matches(f"{line} 猫", entries) == matches(line, entries)


def test_a_cap_keeps_the_best_and_breaks_ties_by_seed_and_query_alone():
    own = [Hit(entry, 1.0) for entry in range(50)] + [Hit(7, 3.0, (1, 2)), Hit(60, 2.0)]
    alone, among_others = Hits.collect([own]), Hits.collect([[Hit(1, 9.0)], [], own[::-1]])
    kept = alone.best(0, "query", seed=0, cap=6)
    assert kept[:2] == [Hit(7, 3.0, (1, 2)), Hit(60, 2.0)]
    assert len({hit.entry for hit in kept}) == 6
    assert among_others.best(2, "query", seed=0, cap=6) == kept
    assert alone.best(0, "query", seed=1, cap=6) != kept
    assert len(alone.best(0, "query", seed=0, cap=None)) == 51
    assert among_others.best(1, "other", seed=0, cap=6) == []


@pytest.mark.parametrize("cap", [1, 3, 8])
def test_hits_that_were_narrowed_for_a_cap_give_the_same_best_ones(cap):
    random = np.random.default_rng(0)
    arrays = [
        (random.integers(40, size=n), random.integers(4, size=n), random.integers(9, size=(n, 2)))
        for n in (0, 2, 9, 60, 200)
    ]
    whole = Hits.collect(ArraySearch(arrays.__getitem__)(range(len(arrays))))
    narrowed = Hits.collect([*(HitArrays(*one) for one in arrays), [Hit(1, 2.0)]], cap)
    assert len(narrowed.entries) < len(whole.entries)
    for seed in range(20):
        for index in range(len(arrays)):
            assert narrowed.best(index, "q", seed, cap) == whole.best(index, "q", seed, cap)
    assert narrowed.best(len(arrays), "q", 0, cap) == [Hit(1, 2.0)]


@pytest.mark.parametrize(
    "arrays", [([1, 2], [1.0]), ([1.5], [1.0]), ([1], [1.0], [3, 4]), ([[1]], [[1.0]])]
)
def test_arrays_that_are_no_hits_are_refused(arrays):
    with pytest.raises(HarnessError, match="Give each hit a whole number"):
        Hits.collect([HitArrays(*map(np.array, arrays))])


def test_a_small_cap_in_the_cache_does_not_narrow_a_larger_one(harness, compare):
    Path("facts.txt").write_text("\n".join(tiny.sentences(80)))
    line = "--knowledge facts.txt --task toy-score --epochs 0 --injectors concat:max_knowledge="
    assert compare(f"{line}1 --out first").status == 0
    assert list(Path("cache").rglob("*-best-1.safetensors"))
    assert compare(f"{line}30 --out second").status == 0
    shutil.rmtree("cache")
    assert compare(f"{line}30 --out fresh").status == 0
    assert predictions("second") == predictions("fresh")


@pytest.fixture
def atomic():
    rows = [
        ("PersonX promises PersonY", "xWant", "to keep his word"),
        ("PersonX promises PersonY", "xWant", "to keep his word."),
        ("PersonX promises PersonY", "xAttr", '"sincere'),
        ("PersonX promises PersonY", "oReact", "None."),
        ("PersonX promises PersonY", "oWant", "none"),
        ("PersonX promises PersonY", "oEffect", " "),
        ("kettle", "ObjectUse", "boil {water}"),
    ]
    path = Path("data/ATOMIC2020/mine.tsv")
    path.parent.mkdir(parents=True)
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
    return path


def test_atomic_rows_become_sentences(atomic):
    read = list(read_atomic(atomic))
    head = "PersonX promises PersonY"
    assert read[0] == Entry(f"{head}. As a result, PersonX wants to keep his word.", head, True)
    assert read[3] == Dropped("tail is none")
    assert read[-1] == Entry("kettle is used to boil {water}.", "kettle", False)
    assert len(TEMPLATES) == 23


def test_an_unknown_relation_is_an_error(atomic):
    atomic.write_text("xWant\tPersonX naps\tto rest\n")
    with pytest.raises(HarnessError, match="line 1: 'PersonX naps' is not one of ATOMIC2020's"):
        list(read_atomic(atomic))


def test_retrieve_shows_a_texts_hits_and_counts_what_was_dropped(harness, atomic):
    report = harness("retrieve --data-dir data --json --text", "She promised.").json
    assert report["dropped"] == {"tail is none": 2, "empty tail": 1, "duplicate": 1}
    assert [hit["matched"] for hit in report["hits"]] == ["promised"] * 2
    shown = harness("retrieve --data-dir data --top 1 --text promise").out
    assert "partial copy: 7 rows, where the official one has 1,331,113" in shown
    assert "1 more" in shown


def test_retrieve_gives_the_statistics_of_table_8(harness):
    verbs = [set(text.split()) & set(tiny.VERBS[:3]) for text in tiny.sentences(24)]
    counts = [16 * len(own) for own in verbs if own]
    assert 0 < len(counts) < 24
    assert harness("retrieve --task toy --json").json["splits"]["train"] == {
        "examples": 24,
        "matched_ratio": len(counts) / 24,
        "mean_retrieved": sum(counts) / len(counts),
        "mean_length": 4,
        "distinct_descriptions": 48,
    }
    assert re.search(rf"Matched ratio +{len(counts) / 24:.1%}", harness("retrieve --task toy").out)


@pytest.mark.slow
def test_window_is_near_the_papers_matched_ratios(harness, real_data):
    table_8 = {"mrpc": 59, "cola": 40, "rte": 72, "qnli": 52, "stsb": 56, "sst2": 25}
    gaps = []
    for task, paper in table_8.items():
        report = harness(f"retrieve --task {task} --json --data-dir", real_data).json
        gaps.append(abs(100 * report["splits"]["train"]["matched_ratio"] - paper))
    assert sum(gaps) / len(gaps) <= 6


def test_the_index_comes_from_the_cache_unless_that_is_damaged(monkeypatch, capsys):
    def search():
        return list(Window().index([*ENTRIES, Entry("An owl hunts.")], Path())(["owls promise"]))

    built, build = [], Window._build
    monkeypatch.setattr(Window, "_build", lambda *arguments: built.append(1) or build(*arguments))
    first = search()
    assert (len(first[0]), search(), built) == (2, first, [1])
    Path("lemmas.json").write_text(Path("lemmas.json").read_text()[:-5])
    assert (search(), built) == (first, [1, 1])
    assert "is damaged" in capsys.readouterr().err
