"""`harness cache`."""

import json
import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Typer

from .._contracts.errors import HarnessError, summarise, unknown
from .._storage import cache_dir, has_checksums
from .arguments import AsJson, numbers_table

app = Typer(help="Show what the cache holds, or clear it.")

_KINDS = {
    "data": "downloaded data sets",
    "prepared": "parsed knowledge, and checks that need not be repeated",
    "retrieval": "indexes and hits",
    "stages": "weights after stages, their checkpoints, written texts and covariances",
    "vectors": "frozen sentence vectors",
}


@app.callback(invoke_without_command=True)
def _show_by_default(context: Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        show(as_json)


@app.command()
def show(as_json: AsJson = False) -> None:
    """The size of each kind of thing in the cache."""
    sizes = {kind: _size(cache_dir() / kind) for kind in _KINDS}
    if as_json:
        print(json.dumps({"folder": str(cache_dir()), "bytes": sizes}, indent=1))
        return
    rows = [[f"{kind}: {_KINDS[kind]}", f"{size / 1e6:,.1f} MB"] for kind, size in sizes.items()]
    print(f"{numbers_table([str(cache_dir()), 'Size'], rows)}\n")
    print("`harness cache clear [KIND]` frees it. Models are in Hugging Face's own cache.")


@app.command()
def clear(
    kinds: Annotated[
        list[str] | None,
        Argument(metavar="[KIND]...", help="One that `show` lists. By default, all."),
    ] = None,
) -> None:
    """Delete what the cache holds. Results stay. Do not run it beside a comparison."""
    for kind in kinds or ():
        if kind not in _KINDS:
            raise unknown("kind", kind, _KINDS)
    # Never the folder itself, since HARNESS_CACHE may name one that holds other things.
    for folder in (cache_dir() / kind for kind in dict.fromkeys(kinds or _KINDS)):
        if not folder.exists():
            continue
        if not _is_ours(folder):
            raise HarnessError(
                f"{folder} was not made by the harness, and is left. Check HARNESS_CACHE."
            )
        size = _size(folder)
        try:
            shutil.rmtree(folder)
        except OSError as error:
            raise HarnessError(f"Cannot delete {folder}. {summarise(error)}") from error
        print(f"Freed {size / 1e6:,.1f} MB in {folder}")


def _is_ours(folder: Path) -> bool:
    if folder.name == "data":  # Any attempt at a download leaves a lock among the user's data.
        others = (path for path in folder.glob("[!.]*") if not has_checksums(path))
        if any(path.is_file() or any(path.glob("[!.]*")) for path in others):
            return False
    return any(folder.glob(".locks")) or any(folder.glob("*/.locks")) or not any(folder.iterdir())


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
