"""Knowledge files as they are downloaded, and the TOML file that describes one."""

import json
import tomllib
import unicodedata
from pathlib import Path

import pytest

from datafiles import delimited, folder, inputs
from harness import Entry, HarnessError

OTTER = Entry("Otters float on rivers.", "otter")


def read(content, file="facts.txt", toml=None):
    Path(file).write_bytes(content if isinstance(content, bytes) else content.encode())
    if toml is None:
        return inputs().knowledge(file).items
    Path("facts.toml").write_text(toml)
    return inputs().knowledge("facts.toml").items


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("a.jsonl", '{"id": "0", "contents": "Otters float."}', [Entry("Otters float.")]),
        ("a.tsv", "id\ttext\ttitle\n7\tOtters float.\tOtter", [Entry("Otters float.")]),
        ("a.tsv", "0\tOtters float.\n1\tOwls hunt.", [Entry("Otters float."), Entry("Owls hunt.")]),
        ("a.tsv", "Paris\tpopulation\t2100000", [Entry("Paris population 2100000.", "Paris")]),
        ("a.tsv", "owl\teats\tmice\t\n", [Entry("owl eats mice.", "owl")]),
        ("a.tsv", "Facts\nid\ttext\n7\tOwls hunt.", [Entry("Owls hunt.")]),
        (
            "a.tsv",
            "1990\tIt fell.\n1991\tIt rose.",
            [Entry("It fell.", "1990"), Entry("It rose.", "1991")],
        ),
        ("a.txt", '{"text": "Owls hunt."}', [Entry("Owls hunt.")]),
        ("a.json", '{"7": {"text": "Owls hunt."}}', [Entry("Owls hunt.")]),
        ("a.txt", "A cafe\u0301\xa0sells tea.", [Entry("A café sells tea.")]),
        ("a.txt", "Title\nObject\nOwls, too.", [*map(Entry, ["Title", "Object", "Owls, too."])]),
        ("a.json", '["Owls hunt."]', [Entry("Owls hunt.")]),
        ("a.json", '{"otter": "Otters float on rivers."}', [OTTER]),
        ("a.txt", "Read the book, text, and notes.", [Entry("Read the book, text, and notes.")]),
        (
            "a.csv",
            'event,oReact,xWant,prefix\nPersonX naps,"[""none""]","[""to rise"", ""tea""]",[]',
            [
                Entry(f"PersonX naps. As a result, PersonX wants {tail}.", "PersonX naps", True)
                for tail in ("to rise", "tea")
            ],
        ),
    ],
)
def test_a_standard_form_needs_no_description(file, content, expected):
    assert read(content, file) == expected


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        ("otter\tOtters float on rivers.\t0.73", "key text -", OTTER),
        ("otter\tfloats on rivers\t0.73", "key text -", Entry("floats on rivers", "otter")),
        ("Otters float on rivers.\totter", "text key", OTTER),
        ("Otters float on rivers.\t0.73", "text -", Entry(OTTER.text)),
        ("q7\tOtters float on rivers.\totter", "- text key", OTTER),
        ("MED-10\tOtters float on rivers.", "- text", Entry(OTTER.text)),
        ("นากลอยอยู่ในแม่น้ำ\tนาก", "text key", Entry("นากลอยอยู่ในแม่น้ำ", "นาก")),
        (
            "".join(f"{('eats', 'sees')[n % 2]}\towl {n % 5}\tvole {n}\n" for n in range(20)),
            "relation head tail",
            Entry("owl 0 eats vole 0.", "owl 0"),
        ),
        (
            "".join(f"owl {n}\t{'xy'[n % 2]}\teats\n" for n in range(4)),
            "head tail relation",
            Entry("owl 0 eats x.", "owl 0"),
        ),
        ("IsA\totter\tmammal", "relation head tail", Entry("otter is a mammal.", "otter")),
        ("otter\triver\tlives_in", "head tail relation", Entry("otter lives in river.", "otter")),
        (
            "".join(f"otter\tfish {n}\teats\n" for n in range(8)),
            "head tail relation",
            Entry("otter eats fish 0.", "otter"),
        ),
        ("otter\teats\tfish\t0.9", "head relation tail -", Entry("otter eats fish.", "otter")),
    ],
)
def test_columns_in_doubt_are_asked_for_and_the_right_order_is_offered(content, columns, expected):
    with pytest.raises(HarnessError, match=r"Save this as facts\.toml") as refusal:
        read(content)
    pasted = str(refusal.value).partition("\n\n")[2]
    assert tomllib.loads(pasted) == {"file": "facts.txt"}
    line = f"columns = {json.dumps([name.strip('-') for name in columns.split()])}"
    assert read(content, toml=pasted.replace(f"# {line}", line))[0] == expected


@pytest.mark.parametrize(
    ("file", "content", "toml"),
    [
        ("a.csv", "Term,Gloss\notter,Otters float on rivers.", 'key = "Term"\ntext = "Gloss"'),
        ("a.csv", "otter;x;Otters float on rivers.", 'columns = ["key", "note", "text"]'),
        ("a.json", '[["otter", "Otters float on rivers."]]', 'columns = ["key", "text"]'),
        ("a.dat", "otter|Otters float on rivers.", 'columns = ["key", "text"]\nseparator = "|"'),
        (
            "a.jsonl",
            '{"key": "otter", "doc": {"body": "Otters float on rivers."}}',
            'text = "doc.body"',
        ),
        ("a.tsv", "otter\tOtters float on rivers.".encode("utf-16-be"), 'encoding = "utf-16-be"'),
    ],
)
def test_a_description_says_how_to_read_any_file(file, content, toml):
    assert read(content, file, f'file = "{file}"\n{toml}') == [OTTER]


@pytest.mark.parametrize("header", ["TERM\tGENERIC SENTENCE", "word\tgloss"])
def test_a_header_of_other_names_is_not_taken_for_a_fact(header):
    content = "\n".join([header, *[f"{OTTER.key}\t{OTTER.text}"] * 3])
    with pytest.raises(HarnessError) as refusal:
        read(content)
    pasted = str(refusal.value).partition("\n\n")[2]
    for role, name in zip(("key", "text"), header.split("\t"), strict=True):
        pasted = pasted.replace(f'# {role} = "{name}"', f'{role} = "{name}"')
    assert read(content, toml=pasted) == [OTTER]


def chosen(content, file, *starts):
    """The refusal's TOML, with the # removed from the lines that start so."""
    with pytest.raises(HarnessError, match="Save this as") as refusal:
        read(content, file)
    pasted = str(refusal.value).partition("\n\n")[2]
    for start in starts:
        assert f"# {start}" in pasted
        pasted = pasted.replace(f"# {start}", start)
    return pasted


@pytest.mark.parametrize(
    ("file", "content", "settings"),
    [
        ("a.txt", f"otter|{OTTER.text}\n" * 2, ['separator = "|"']),
        ("a.tsv", f"otter;{OTTER.text}\n" * 2, ['separator = ";"']),
        ("a.csv", f"term,text\notter,{OTTER.text}", ['key = "term"']),
        ("a.csv", f"key,text,more\notter,{OTTER.text},x", ["ignore"]),
        ("a.tsv", f"otter\t{OTTER.text}\xa0".encode("cp1252"), ['encoding = "cp1252"']),
        ("a.tsv", "Wort\tSatz\n" + f"otter\t{OTTER.text}\n" * 3, ['key = "Wort"', 'text = "Satz"']),
    ],
)
def test_what_is_ambiguous_gets_advice_that_works(file, content, settings):
    assert read(content, file, chosen(content, file, *settings)) == [OTTER]


GRAPH = r"""# Animals
<http://a.org/sea_otter> <http://a.org/terms#livesIn> <http://a.org/Q4022> .
<http://a.org/Q4022> <http://www.w3.org/2000/01/rdf-schema#label> "Fluss"@de .
<http://a.org/Q4022> <http://www.w3.org/2000/01/rdf-schema#label> "river"@en .
<http://a.org/caf%C3%A9> <http://a.org/sells> "\"hot\" th\u00E9" .
_:b1 <http://a.org/livesIn> <http://a.org/marsh> .
"""


def test_n_triples_are_read_by_the_names_of_their_nodes(capsys):
    assert read(GRAPH, "graph.nt") == [
        Entry("sea otter lives in river.", "sea otter"),
        Entry('café sells "hot" thé.', "café"),
    ]
    assert "left out 1 triples with a blank node" in capsys.readouterr().err
    with pytest.raises(HarnessError, match="line 7: this is not a triple"):
        read(GRAPH + "<http://a.org/owl> eats mice .", "graph.nt")


TRIPLES = [[f"Mill {n}", "makes", f"ware {n % 5}é"] for n in range(20)]
WORDINGS = [["makes", text] for text in ("[X] makes [Y].", "[X] sells [Y].", "[Y] is from [X].")]


def questions(triples, wordings, name="triples.csv"):
    Path(name).write_text(triples, "utf-8")
    Path("wordings.csv").write_text(wordings, "utf-8")
    return inputs().split(f"facts:triples={name}:wordings=wordings.csv", "dev").items


def test_the_files_of_facts_are_read_as_people_save_them():
    triples = delimited([["subject", "relation", "object"], *TRIPLES])
    wordings = delimited([["relation", "wording"], *WORDINGS])
    clean = questions(triples, wordings)
    assert "Mill" in clean[0].text
    assert questions(triples, wordings.replace("makes,", "MAKES,", 1)) == clean
    assert questions(triples.replace("makes", "Makes", 1), wordings) == clean
    assert questions(delimited(TRIPLES), delimited(WORDINGS)) == clean
    assert questions("Mills\t\t\n" + delimited(TRIPLES, delimiter="\t"), wordings, "a.tsv") == clean
    graph = "".join(f'<http://a/{s[:4]}_{s[5:]}> <http://a/{p}> "{o}" .\n' for s, p, o in TRIPLES)
    assert questions(graph, wordings, "a.nt") == clean

    Path("old.csv").write_bytes(delimited([p, s, o] for s, p, o in TRIPLES).encode("cp1252"))
    toml = 'file = "old.csv"\nencoding = "cp1252"\n'
    with pytest.raises(HarnessError, match=r"Add this at the top of old\.toml") as refusal:
        questions(toml, wordings, "old.toml")
    likeliest = str(refusal.value).partition("\n\n# ")[2].splitlines()[0]
    assert questions(toml + likeliest, wordings, "old.toml") == clean


def test_a_description_finds_its_files_beside_it_and_names_the_columns_of_a_triple(harness):
    rows = {f"{n}.jsonl": json.dumps({"s": "owl", "p": "eats", "o": str(n)}) for n in (1, 2)}
    folder(rows | {"kb.toml": 'file = "*.jsonl"\nhead = "s"\nrelation = "p"\ntail = "o"'})
    shown = " ".join(harness("data show own/kb.toml").out.split())
    assert "2 entries. key: owl text: owl eats 1. key: owl text: owl eats 2." in shown


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('file = "facts.txt"\ncolums = []', "Did you mean 'columns'"),
        ('file = "other.txt"', "there is no file other.txt"),
        ('text = "a"', "file is not valid"),
        ('file = "facts.txt"\nencoding = "x"', "no encoding called"),
        ('file = "facts.txt"\ntext = "gloss"', "there is no column 'gloss'"),
    ],
)
def test_a_wrong_description_is_refused(toml, message):
    with pytest.raises(HarnessError, match=message):
        read("key\ttext\notter\tIt floats.", toml=toml)


@pytest.mark.parametrize("retriever", ["window", "bm25"])
@pytest.mark.parametrize(("of_key", "of_text"), [("NFD", "NFC"), ("NFC", "NFD"), ("NFD", "NFD")])
def test_keys_and_texts_match_in_any_normal_form(harness, retriever, of_key, of_text):
    read(unicodedata.normalize(of_key, "key,text\ncafé,A café sells tea."), "facts.csv")
    text = unicodedata.normalize(of_text, "Él is at the café.")
    line = f"retrieve --knowledge facts.csv --retriever {retriever} --json --text"
    [hit] = harness(line, text).json["hits"]
    assert hit["matched"] == ("café" if retriever == "window" else None)


def test_keys_that_can_never_match_are_counted(compare, harness):
    rows = [["key", "text"], ["cat", "x"], ["the big old grey fat cat", "y"], ["!", "z"]]
    read(delimited(rows), "facts.csv")
    sentence = "window can never match 1 of the 3 entries of facts.csv, since their keys are longer"
    assert sentence in harness("retrieve --knowledge facts.csv --text cat").out
    assert sentence in " ".join(compare("--injectors ok --knowledge facts.csv").out.split())
    unreachable = harness("retrieve --knowledge facts.csv --text cat --json").json["unreachable"]
    assert list(unreachable.values()) == [1, 1]
