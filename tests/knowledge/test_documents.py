"""A folder of documents as knowledge."""

import zipfile
from pathlib import Path

import pytest

from harness import HarnessError
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress
from harness_knowledge import documents

PASSAGE = "Otters: Food. They eat fish at the caf\xe9."
HTML = "<title>x</title><nav>Home</nav><h1>Otters</h1><h2>Food</h2>"
HTML += "<p>They eat <b>fi</b>sh\nat the caf\xe9.<script>1</script>"
MARKDOWN = "# Otters\n\n## Food\n\nThey eat **fish**\nat the [caf\xe9](x.md).\n"


def load(files, name="docs"):
    for file, content in files.items():
        (path := Path("docs", file)).parent.mkdir(parents=True, exist_ok=True)
        content(path) if callable(content) else path.write_bytes(content)
    return Inputs(Registry.discover(), None, Progress(), download=False).knowledge(name)


def word(path):
    def paragraph(text, style="Normal"):
        return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'

    body = (
        paragraph("Otters", "Heading1")
        + paragraph("Food", "Heading2")
        + paragraph("They eat fish at the caf\xe9.")
    )
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "word/document.xml",
            f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>',
        )


def pdf(*pages):
    def save(path):
        from matplotlib import rc_context
        from matplotlib.backends.backend_pdf import PdfPages
        from matplotlib.figure import Figure

        with rc_context({"pdf.use14corefonts": True}), PdfPages(path) as file:
            for text in pages:
                (figure := Figure()).text(0.1, 0.5, text)
                file.savefig(figure)

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", MARKDOWN.encode()),
        ("a.MD", MARKDOWN.replace("\n", "\r\n").encode("utf-16")),
        (
            "a.md",
            MARKDOWN.replace("\xe9", "e\u0301").replace(" ", "\xa0").encode("utf-8-sig"),
        ),
        ("a.md", MARKDOWN.replace("# Otters", "---\ntitle: 'Otters'\ntags: x\n---", 1).encode()),
        ("a.html", HTML.encode()),
        ("a.htm", f'<meta charset="iso-8859-1">{HTML}'.encode("cp1252")),
        ("a.txt", "Otters\n\nFood.\n\nThey eat fish\nat the caf\xe9.".encode()),
        ("a.docx", word),
    ],
)
def test_every_format_gives_the_same_passage(name, content):
    loaded = load({f"in/{name}": content})
    assert [(p.text, p.key, p.source) for p in loaded.items] == [(PASSAGE, "Otters", f"in/{name}")]
    assert not loaded.caveats


def test_a_pdf_keeps_its_pages_and_names_those_without_text():
    loaded = load(
        {"river_otters.pdf": pdf("They eat fish.", "", "They swim.")}, "docs/river_otters.pdf"
    )
    assert [(p.text, p.source) for p in loaded.items] == [
        ("river otters: They eat fish.", "river_otters.pdf, page 1"),
        ("river otters: They swim.", "river_otters.pdf, page 3"),
    ]
    assert "river_otters.pdf (page 2)" in loaded.caveats[0].text


def test_angle_brackets_in_markdown_are_text_unless_they_are_usual_html():
    [passage] = load(
        {"a.md": b"Run <script> on <b>List<String></b>.\n\n<key>\n\nIt is 10<sup>3</sup>."}
    ).items
    assert passage.text == "a: Run <script> on List<String>. <key> It is 10^3."


def test_html_may_leave_out_end_tags():
    [passage] = load({"a.html": b"<table><tr><th>Item<th>Price<tr><td>tea<td>3</table>"}).items
    assert passage.text == "a: Item: tea; Price: 3."


def test_wrapped_prose_is_not_read_as_a_text_per_line():
    with pytest.raises(HarnessError, match="put it in a folder"):
        load(
            {"a.txt": b"Owls hunt. They\nfly at night. Otters\nswim all day. They\neat fish."},
            "docs/a.txt",
        )


def test_a_tables_cells_name_their_columns():
    [passage] = load({"a.md": b"| Name | Legs |\n|---|---|\n| owl | 2 |\n| cat | 4 |"}).items
    assert passage.text == "a: Name: owl; Legs: 2. Name: cat; Legs: 4."


@pytest.mark.parametrize(
    "sentence", ["The otter number {} lives by the river. ", "第{}只熊猫住在山里吃吃竹子。"]
)
def test_passages_are_whole_sentences_and_lose_nothing(sentence):
    text = "".join(map(sentence.format, range(300)))
    bodies = [p.text.removeprefix("a: ") for p in load({"a.txt": text.encode()}).items]
    assert "".join(bodies).replace(" ", "") == text.replace(" ", "")
    assert all(body.endswith(sentence.strip()[-1]) for body in bodies)
    assert (
        0.8 * documents.PASSAGE
        < max(len(body.encode()) for body in bodies)
        < 1.1 * documents.PASSAGE
    )


def test_files_that_are_left_out_are_named_with_the_cause():
    files = {
        "a.md": b"Fine.",
        "scan.pdf": pdf(""),
        "empty.txt": b"",
        "broken.docx": b"x",
        "old.doc": b"x",
    }
    loaded = load(files | {"latin.txt": b"caf\xe9 au lait", ".DS_Store": b"x", "~$a.docx": b"x"})
    [caveat] = loaded.caveats
    for part in (
        "scan: empty.txt, scan.pdf",
        "password: broken.docx",
        ".docx: old.doc",
        "as that: latin.txt",
    ):
        assert part in caveat.text
    assert "DS_Store" not in caveat.text


def test_a_folder_without_text_is_refused():
    with pytest.raises(HarnessError, match=r"no document with text.*scan\.pdf"):
        load({"scan.pdf": pdf("")})


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MOST_FILES", "more than 1 files"),
        ("MOST_OF_A_FILE", "limit for a document"),
        ("MOST_IN_ALL", "Give a part"),
    ],
)
def test_limits_are_checked_before_any_file_is_read(monkeypatch, limit, message):
    monkeypatch.setattr(documents, limit, 1)
    monkeypatch.setattr(documents, "_open", None)
    with pytest.raises(HarnessError, match=message):
        load({"a.md": b"One.", "b.md": b"Two."})


def test_wikitext_loses_the_spaces_around_its_punctuation(real_data):
    source = Inputs(Registry.discover(), real_data, Progress(), download=False).knowledge(
        "wikitext-2"
    )
    assert len({entry.key for entry in source.items}) >= 55
    assert not any(mark in entry.text for entry in source.items for mark in ("@-@", " , ", "= ="))
