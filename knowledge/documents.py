"""A folder of documents, or a single one, divided into passages."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from harness import Caveat, Data, Entry, Generated, HarnessError, KnowledgeSource, Passage

from .document_formats import READERS, Document

MOST_FILES, MOST_OF_A_FILE, MOST_IN_ALL = 50_000, 100 << 20, 1 << 30
"""Sizes are in bytes."""
PASSAGE = 700
"""In bytes of UTF-8, which is about 115 English words, and as many tokens in other scripts."""
_NAMED = 100


def source_for(path: Path) -> KnowledgeSource:
    data: Data[Entry] = Data(origins=(Generated(partial(_read, path)),))
    return KnowledgeSource(title=path.resolve().name, data=data, documents=True)


def _read(path: Path) -> Iterator[Passage | Caveat]:
    root, files = (path, _list_files(path)) if path.is_dir() else (path.parent, [path])
    _check_sizes(path, [file for file in files if _is_document(file)])
    skipped, has_text = dict[str, list[str]](), False
    for file in files:
        name = file.relative_to(root).as_posix()
        document, cause = _open(file)
        passages = list(_passages(document, name)) if document else []
        has_text |= bool(passages)
        yield from passages
        if not passages:
            skipped.setdefault(cause or "no text, as in a scan", []).append(name)
        elif document and (
            blank := [part.place for part in document.parts if part.place and not part.text.strip()]
        ):
            skipped.setdefault("no text, as in a scan", []).append(f"{name} ({', '.join(blank)})")
    causes = "; ".join(f"{cause}: {_listed(names)}" for cause, names in skipped.items())
    if not has_text:
        raise HarnessError(
            f"{path} has no document with text{causes and f' ({causes})'}. Give it files of these "
            f"kinds: {', '.join(READERS)}. A scan needs OCR first."
        )
    if skipped:
        yield Caveat(f"Some of {path.resolve().name} is left out ({causes}).", "data")


def _list_files(folder: Path) -> list[Path]:
    """Without those that editors and operating systems leave. No link to a folder is followed."""

    def refuse(error: OSError) -> None:
        raise HarnessError(
            f"Cannot read {error.filename}: {error.strerror}. Correct its permissions."
        )

    files = list[Path]()
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        files += [Path(parent, n) for n in (*names, *links) if not n.startswith((".", "~$"))]
        if len(files) > MOST_FILES:
            raise HarnessError(
                f"{folder} has more than {MOST_FILES:,} files, which is the limit. Give a folder "
                "with fewer."
            )
    return sorted(files)


def _is_document(file: Path) -> bool:
    return file.suffix.lower() in READERS and file.is_file()


def _check_sizes(path: Path, files: Sequence[Path]) -> None:
    sizes = {file: file.stat().st_size for file in files}
    for file, size in sizes.items():
        if size > MOST_OF_A_FILE:
            raise HarnessError(
                f"{file} has {size >> 20:,} MiB, and the limit for a document is "
                f"{MOST_OF_A_FILE >> 20} MiB. Divide it, or take it out."
            )
    if (total := sum(sizes.values())) > MOST_IN_ALL:
        raise HarnessError(
            f"The documents in {path} have {total >> 20:,} MiB, and the limit is "
            f"{MOST_IN_ALL >> 20:,} MiB. Give a part of them."
        )


def _open(file: Path) -> tuple[Document | None, str]:
    """The document, or else why it cannot be read."""
    if not _is_document(file):
        return (
            None,
            "a link that is not followed"
            if file.is_symlink() and not file.is_file()
            else "not Markdown, text, HTML, PDF or .docx",
        )
    try:
        return READERS[file.suffix.lower()](file), ""
    except HarnessError as error:
        if isinstance(error.__cause__, OSError):
            return None, f"cannot be read ({error.__cause__.strerror})"
        return None, "not in the encoding UTF-8, so save it as that"
    except Exception:  # Each library raises its own types for a file that it cannot read.
        return None, "damaged, too large when unpacked, or locked by a password"


def _passages(document: Document, name: str) -> Iterator[Passage]:
    """They end at the ends of paragraphs or sentences, and never span two parts."""
    from semantic_text_splitter import TextSplitter

    for part in document.parts:
        # The splitter counts characters, and is far slower if it must ask Python for each size.
        characters = PASSAGE * len(part.text) // max(1, len(part.text.encode(errors="replace")))
        text = part.text.encode(errors="replace").decode()
        source = ", ".join(filter(None, [name, part.place]))
        for chunk in TextSplitter(max(1, characters)).chunks(text):
            body = f"{part.heading}. {chunk}" if part.heading else chunk
            yield Passage.of(_clean(document.title), _clean(body), source)


def _clean(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more:,} more" if more > 0 else "")
