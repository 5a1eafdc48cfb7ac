"""Gives the title and the text of a document. Markdown and Word files go by way of HTML."""

import logging
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness import HarnessError, read_text

_MOST_UNPACKED = 500 << 20
_FRONT_MATTER = re.compile(r"\A---\n(\w[\w -]*:.*?\n)---\n", re.DOTALL)
_HEADING = re.compile(r"h[1-6]")
_HIDDEN = {"title", "script", "style", "nav", "noscript", "template", "svg"}
_BLOCKS = {"p", "div", "li", "dt", "dd", "pre", "blockquote", "section", "article", "table", "br"}
_BLOCKS |= {
    "header",
    "footer",
    "main",
    "aside",
    "figcaption",
    "caption",
    "summary",
    "tr",
    "td",
    "th",
}
_USUAL_TAGS = (*_BLOCKS, "a|b|i|em|strong|code|span|sub|sup|img|details|ul|ol|thead|tbody|h[1-6]")
_OTHER_TAG = re.compile(rf"<(?!!--|/?({'|'.join(_USUAL_TAGS)})[\s/>])")
"""In Markdown, <your-token> is text, and an unclosed <script> would hide all that follows."""
_LONGEST_TITLE = 80


class Part(NamedTuple):
    """A section, or a page. Blank lines stand between its paragraphs."""

    text: str
    heading: str = ""
    place: str = ""


class Document(NamedTuple):
    title: str
    parts: Sequence[Part]


def _plain_text(path: Path) -> Document:
    first, *rest = paragraphs = _paragraphs(read_text(path)) or [""]
    # A short paragraph that is no sentence, above others, is a title.
    if rest and len(first) <= _LONGEST_TITLE and first[-1].isalnum():
        return Document(first, [Part("\n\n".join(rest))])
    return Document(_title_of(path), [Part("\n\n".join(paragraphs))])


def _paragraphs(text: str) -> list[str]:
    """Without the line breaks of wrapped text, which would pass for the ends of sentences."""
    return [" ".join(part.split()) for part in re.split(r"\n\s*\n", text) if part.strip()]


def _pdf(path: Path) -> Document:
    """A PDF's own title is too often the name of a program or a template."""
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    pages = (_without_ligatures(page.extract_text()) for page in PdfReader(path).pages)
    parts = [
        Part("\n\n".join(_paragraphs(text)), place=f"page {number}")
        for number, text in enumerate(pages, start=1)
    ]
    return Document(_title_of(path), parts)


def _without_ligatures(text: str) -> str:
    return re.sub("[\ufb00-\ufb06]", lambda found: unicodedata.normalize("NFKC", found[0]), text)


def _word(path: Path) -> Document:
    import mammoth

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
            raise ValueError(path)
    with path.open("rb") as file:
        styles = "p[style-name='Title'] => h1:fresh"
        html = mammoth.convert_to_html(file, style_map=styles, convert_image=lambda image: [])
    return _from_html(html.value, path)


def _markdown(path: Path) -> Document:
    from markdown_it import MarkdownIt

    text, title = read_text(path).replace("\xa0", " "), None
    if matter := _FRONT_MATTER.match(text):
        text, title = (
            text[matter.end() :],
            re.search(r"(?m)^title:\s*['\"]?(.*?)['\"]?$", matter[1]),
        )
    parser = MarkdownIt().enable("table")
    for kind in ("html_inline", "html_block"):
        parser.add_render_rule(
            kind, lambda _, tokens, at, *__: _OTHER_TAG.sub("&lt;", tokens[at].content)
        )
    return _from_html(parser.render(text), path, title[1] if title else "")


def _html(path: Path) -> Document:
    import webencodings
    from bs4.dammit import EncodingDetector

    try:
        return _from_html(read_text(path), path)
    except HarnessError:
        stated = EncodingDetector.find_declared_encoding(path.read_bytes(), is_html=True)
        if not (encoding := webencodings.lookup(stated or "")):
            raise
    return _from_html(read_text(path, encoding=encoding.codec_info.name), path)


def _from_html(html: str, path: Path, title: str = "") -> Document:
    from bs4 import BeautifulSoup

    with warnings.catch_warnings(action="ignore"):  # It warns of text that looks like a file name.
        page = BeautifulSoup(html, "html5lib")
    for raised in page.find_all("sup"):
        raised.insert(0, "^")
    sections: list[tuple[dict[int, str], list[str]]] = [({}, [])]
    for level, text in _walk(page):
        if level:
            above = {n: heading for n, heading in sections[-1][0].items() if n < level}
            sections.append((above | {level: text}, []))
        else:
            sections[-1][1].append(text)
    first = next((headings[1] for headings, _ in sections if 1 in headings), "")
    title = title or first or (page.title and page.title.get_text().strip()) or _title_of(path)
    parts = []
    for number, (headings, texts) in enumerate(sections, start=1):
        own, text = (
            [h for h in headings.values() if h != title],
            "\n\n".join(_paragraphs("".join(texts))),
        )
        is_leaf = number == len(sections) or max(sections[number][0]) <= max(headings, default=0)
        # A heading with nothing under it may be all that there is to say.
        parts.append(Part(text, ", ".join(own)) if text or not is_leaf else Part(", ".join(own)))
    return Document(title, parts)


def _walk(page: Any) -> Iterator[tuple[int, str]]:
    """Its visible text in order: each heading with its level, and the rest with 0."""
    from bs4.element import NavigableString, Tag

    waiting: list[Any] = [page]
    while waiting:
        if type(node := waiting.pop()) is str:
            yield 0, node
        elif type(node) is NavigableString:
            yield 0, re.sub(r"\s+", " ", node)
        elif not isinstance(node, Tag) or node.name in _HIDDEN:
            continue
        elif _HEADING.fullmatch(node.name) and (text := " ".join(node.get_text().split())):
            yield int(node.name[1]), text
        elif node.name == "table" and not node.find(["table", _HEADING]):
            yield 0, "".join(f"\n\n{row}\n\n" for row in _rows(node))
        else:
            edge = ["\n\n"] if node.name in _BLOCKS else []
            waiting += [*edge, *reversed(node.contents), *edge]


def _rows(table: Any) -> Iterator[str]:
    """A row may be far from its header, in another passage, so each cell names its column."""
    rows = [row.find_all(["th", "td"]) for row in table.find_all("tr")]
    texts = [
        [" ".join("".join(text for _, text in _walk(cell)).split()) for cell in row] for row in rows
    ]
    has_header = len(rows) > 1 and all(cell.name == "th" for cell in rows[0])
    header = texts.pop(0) if has_header else []
    yield from (caption.get_text() for caption in table.find_all("caption"))
    for cells in texts:
        names = header if len(header) == len(cells) else [""] * len(cells)
        pairs = zip(names, cells, strict=True)
        yield "; ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell) + "."


def _title_of(path: Path) -> str:
    return re.sub("[_-]+", " ", path.stem)


READERS: dict[str, Callable[[Path], Document]] = {
    **dict.fromkeys((".md", ".markdown"), _markdown),
    **dict.fromkeys((".txt", ".rst"), _plain_text),
    **dict.fromkeys((".html", ".htm"), _html),
    ".pdf": _pdf,
    ".docx": _word,
}
