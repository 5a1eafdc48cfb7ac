"""The first release, installed from git so that today's code can be timed beside it.

Nothing here imports the harness, so that a new process can choose which one it gets.
"""

import importlib
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

from isolation import Tick

COMMIT = "4f483d4"


def install(folder: Path) -> list[str]:
    """The import path of the release and of its own benchmarks."""
    archive, source, package = folder / "release.tar", folder / "source", folder / "package"
    root = Path(__file__).parent.parent
    subprocess.run(["git", "archive", "-o", archive, COMMIT], cwd=root, check=True)
    shutil.unpack_archive(archive, source)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target"]
    subprocess.run([*pip, package, source], check=True)
    return [str(package), str(source / "benchmarks"), str(source / "tests")]


def released(tick: Tick, path: list[str], pickled_work: bytes, precision: str) -> None:
    """The release's own `contenders.product`. Unpickling imports the harness, so it comes last."""
    sys.path[:0] = path
    contenders = importlib.import_module("contenders")
    assert sys.modules["harness"].__file__.startswith(path[0])
    contenders.product(tick, pickle.loads(pickled_work), precision)
