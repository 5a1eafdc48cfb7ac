"""The `bm25` retriever against bm25s itself, and the measures of retrieval quality."""

# ruff: noqa: RUF001

import json
from dataclasses import replace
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
from harness_retrievers.terms import Terms


def assert_as_bm25s(texts, queries, folder, k=10, **options):
    def tokenize(texts):
        return list(map(Terms("english"), texts))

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


def test_plain_english_gets_the_stems_that_bm25s_gives():
    texts = ["The owl's chicks aren't hunting; they sleep (mostly) in well-hidden nests.", "It is"]
    theirs = bm25s.tokenize(
        texts, stopwords="en", stemmer=Stemmer("english"), return_ids=False, show_progress=False
    )
    assert list(map(Terms("english"), texts)) == theirs


def ranked(texts, query, folder, **options):
    [hits] = BM25(**options).index(list(map(Entry, texts)), folder)([query])
    return hits


# The query, the entry that it should find, and others that come earlier in the source.
FIRST = {
    "letter": ("What does hepatitis C harm?", "Hepatitis C harms.", "Hepatitis B harms."),
    "the letter a": ("what is plan a for", "Plan A is for rain.", "Plan B is for rain."),
    "digit": ("Who flew Apollo 8?", "Borman flew Apollo 8.", "Schirra flew Apollo 7."),
    "decimal": ("Python 3.11", "Python 3.11 is faster.", "Python 11.3 is faster."),
    "underscores": ("Where is Oak Lane?", "Oak_Lane is in Ely.", "Ash_Lane is in Ely."),
    "underscores in the query": ("<Oak_Lane>", "Oak Lane is in Ely.", "Ash Lane is in Ely."),
    "Chinese": ("长江有多长？", "长江全长六千多公里。", "黄河流入渤海。", "长城在北方。"),
    "Chinese order": ("蜂蜜", "我买蜂蜜", "我买蜜蜂"),
    "one Chinese character": ("猫", "我家的猫很胖。", "我家的狗很胖。"),
    "Chinese with spaces": ("长江 多 长", "长江全长六千公里", "黄河流入渤海"),
    "Chinese and Latin": ("维生素A在哪里", "胡萝卜含维生素A。", "沙丁鱼含维生素D。"),
    "Japanese": ("富士山はどこですか", "富士山は静岡県にあります。", "琵琶湖は滋賀県にあります。"),
    "katakana": ("コーヒーの産地", "ブラジルはコーヒーで有名", "インドはカレーで有名"),
    "half-width katakana": ("ﾊﾟﾝﾀﾞ", "パンダは白い", "ハンタは白い"),
    "Thai": ("ช้างกินอะไร", "ช้างกินกล้วย", "แมวกินปลา", "นกบินได้"),
    "short Thai word": ("งู", "ฉันกลัวงูมาก", "ฉันกลัวผีมาก"),
    "Khmer": ("ដំរី", "ដំរីស៊ីចេក", "ឆ្មាស៊ីត្រី"),
    "Korean particles": (
        "고양이가 무엇을 먹나요?",
        "고양이는 생선을 먹는다.",
        "토끼는 풀을 먹는다.",
    ),
    "one Korean syllable": ("물이", "물은 차갑다", "동물은 차갑다"),
    "Hindi": ("गाय क्या खाती है?", "गाय घास खाती है।", "बकरी पत्ते खाती है।"),
    "Hindi vowel signs": ("दिल", "यह दिल है", "यह दाल है"),
    "Tamil": ("யானை என்ன சாப்பிடும்?", "யானை கரும்பு சாப்பிடும்.", "பூனை மீன் சாப்பிடும்."),
    "Arabic vowel marks": ("أين يعيش الجمل؟", "يَعِيشُ الْجَمَلُ هنا", "يعيش السمك هنا"),
    "Arabic tatweel": ("الجمل", "يعيش الجـــمل", "يعيش السمك"),
    "Arabic digits": ("1969", "عام ١٩٦٩", "عام ١٩٧٠"),
    "Hebrew points": ("שלום", "שָׁלוֹם רב", "בוקר טוב"),
    "full width": ("ＤＮＡ２", "dna2 is a gene", "dna3 is a gene"),
    "sharp s": ("STRASSE", "die Straße", "der Weg"),
    "final sigma": ("ΟΔΟΣ", "μια οδος", "μια πολη"),
    "dotted capital": ("istanbul", "İstanbul'da", "Ankara'da"),
    "ligature and soft hyphen": ("fishing", "ﬁsh\u00ading boats", "rowing boats"),
    "elision": ("eau", "l’eau bout", "l’huile bout"),
}


@pytest.mark.parametrize("case", FIRST)
def test_the_right_entry_is_first_and_alone(tmp_path, case):
    query, right, *others = FIRST[case]
    first, *rest = ranked([*others, right], query, tmp_path)
    assert first.entry == len(others)
    assert all(hit.score < first.score for hit in rest)


@pytest.mark.parametrize(
    ("text", "query"),
    [("the owl's nest", "the cat's paw"), ("แมวกินปลา", "นก"), ("さくら", "くも"), ("दाल", "दिल")],
)
def test_a_shared_letter_is_no_match(tmp_path, text, query):
    assert ranked([text], query, tmp_path) == []


@pytest.mark.parametrize(
    ("language", "text", "query"),
    [
        ("german", "Häuser", "Haus"),
        ("french", "les chevaux", "cheval"),
        ("russian", "кошки", "кошка"),
        ("arabic", "الكتاب", "كتاب"),
        ("hindi", "लड़कों", "लड़का"),
        ("tamil", "யானைகள்", "யானை"),
        ("turkish", "IRMAKLAR", "ırmak"),
    ],
)
def test_a_language_brings_its_stemmer(language, text, query):
    assert set(Terms(language)(text)) == set(Terms(language)(query)) != set()
    assert set(Terms("english")(text)).isdisjoint(Terms("english")(query))


def test_a_language_brings_its_stop_words():
    assert Terms("german")("daß der Wald the") == ["wald", "the"]
    assert Terms("none")("The owls") == Terms("chinese")("The owls") == ["the", "owls"]


def test_the_language_is_an_option_and_a_wrong_one_is_refused(harness):
    Path("facts.txt").write_text("Die Häuser sind alt.\nDie Wege sind neu.\n", encoding="utf-8")
    line = "retrieve --knowledge facts.txt --text Haus --json --retriever bm25"
    assert harness(line).json["hits"] == []
    [hit] = harness(f"{line}:language=german").json["hits"]
    assert hit["text"] == "Die Häuser sind alt."
    refused = harness(f"{line}:language=de")
    assert refused.status == 2
    assert "bm25.language=none" in refused.err
    assert "german" in refused.err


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
    splits = [[replace(example, text=f"the {example.text}") for example in examples], examples]
    task = tiny.task(Shape.MULTIPLE_CHOICE, ("accuracy",), lambda _, n: splits[n], retriever="bm25")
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


def test_a_model_that_was_kept_in_format_2_retrieves_as_it_did(compare, harness):
    Path("facts.txt").write_text("vitamin c is in lemons\nvitamin d is in fish")
    compare("--injectors concat --retrievers bm25:k=1 --knowledge facts.txt --keep-models")
    [file] = Path("results/models").glob("*concat*/run.json")

    Path("new.csv").write_text("text,pair\nvitamin d,good")

    def given():
        return harness("predict", file.parent, "new.csv", "--json").json[0]["knowledge"]

    assert given() == ["vitamin d is in fish"]
    manifest = json.loads(file.read_text()) | {"format": 2}
    del manifest["retriever"]["options"]["language"]
    file.write_text(json.dumps(manifest))
    assert given() == ["vitamin c is in lemons"]
