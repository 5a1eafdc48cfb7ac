"""Unpacks a gzipped file for a reader that must seek in it."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._contracts.errors import unreadable
from . import limits


@contextmanager
def unzipped(path: Path) -> Iterator[Path]:
    """Yield a plain copy, or the file itself if it is plain."""
    if path.suffix.lower() != ".gz":
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, path.stem)
        try:
            with gzip.open(path) as packed, plain.open("wb") as file:
                while block := packed.read(1 << 20):
                    file.write(block)
                    if file.tell() > limits.most_unpacked(path):
                        raise limits.too_large(path)
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(path, error) from error
        yield plain
