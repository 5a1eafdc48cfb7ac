"""`harness report` and `harness gate`."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from harness import Cell, Format, HarnessError, Leaderboard, replacing

from .escaping import printable
from .notes import HIDDEN


def make_report(formats: Callable[[str], Format]) -> Callable[..., None]:
    def report(
        paths: Annotated[
            list[Path],
            Argument(metavar="DIR_OR_JSON...", help="Several are merged into one table."),
        ],
        name: Annotated[
            str,
            Option(
                "--format",
                metavar="NAME",
                help="terminal, markdown, latex, html, csv, predictions or json.",
            ),
        ] = "terminal",
        full: Annotated[
            bool, Option("--full", help="In the terminal, show every test, note and cost.")
        ] = False,
        appendix: Annotated[
            bool, Option("--appendix", help="Add settings, search bounds, versions and digests.")
        ] = False,
        output: Annotated[
            Path | None, Option("--output", "-o", metavar="FILE", help="Write here, and not print.")
        ] = None,
        everything: Annotated[
            bool, Option("--all", help="Show every command's results in a folder, not the last's.")
        ] = False,
        data_dir: Annotated[
            Path | None, Option(metavar="DIR", help="For --all on old runs without labels.")
        ] = None,
        against: Annotated[
            str | None, Option(metavar="ROW", help="Also test every row against this one.")
        ] = None,
        rows: Annotated[
            list[str] | None, Option(metavar="ROW,...", help="Show these rows, in this order.")
        ] = None,
        rename: Annotated[
            list[str] | None,
            Option(metavar="OLD=NEW", help="Of a row, a model or a task. May be repeated."),
        ] = None,
        scores_only: Annotated[
            bool, Option("--scores-only", help="In LaTeX, write the table of scores alone.")
        ] = False,
        label: Annotated[
            str | None, Option(metavar="TEXT", help="In LaTeX.  [default: tab:leaderboard]")
        ] = None,
        caption: Annotated[
            str | None, Option(metavar="LATEX", help="In LaTeX, what the caption starts with.")
        ] = None,
    ) -> None:
        """Show stored results in any format."""
        from .latex import latex

        name = "full" if full and name == "terminal" else name
        render = formats(name).with_appendix if appendix else formats(name).render
        if render is None:
            raise HarnessError(f"The {name} format has no appendix. Use another, such as markdown.")
        if scores_only or label or caption:
            if name != "latex":
                raise HarnessError("--scores-only, --label and --caption need --format latex.")
            render = partial(
                latex, with_appendix=appendix, scores_only=scores_only, label=label, caption=caption
            )
        if name == "json" and (rows or rename):
            raise HarnessError("JSON keeps every row under its own name. Drop --rows and --rename.")
        read = partial(Leaderboard.read_all, data_dir=data_dir) if everything else _read_valid
        first, *others = map(read, paths)
        shown = board = first.merge(*others)
        if against:
            shown = board.against(against)
        if rows:
            names = [row.strip() for listed in rows for row in _rows(listed, board)]
            shown = with_rows(shown, names)
        shown = renamed(shown, rename) if rename else shown
        # Here too, for a plugin's format. JSON has escapes of its own.
        text = render(shown if name == "json" else printable(shown))
        for line in board.left_out():
            print(line, file=sys.stderr)
        if output:
            _write(output, text)
        else:
            print(text, end="")

    return report


def gate(
    baseline: Annotated[Path, Argument(metavar="BASELINE.json")],
    candidate: Annotated[Path, Argument(metavar="CANDIDATE.json")],
    margin: Annotated[
        float, Option(metavar="X", help="The drop that does not matter: 0.02 is two points.")
    ] = 0.02,
    strict: Annotated[bool, Option("--strict", help="Fail on an inconclusive cell too.")] = False,
    max_time_growth: Annotated[
        float | None, Option(metavar="X", help="0.5 fails a cell that trains over 50% longer.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    summary: Annotated[Path | None, Option(metavar="FILE", help="Write Markdown.")] = None,
) -> None:
    """Fail if a leaderboard has regressed from a baseline one."""
    from .gate import as_junit, as_markdown, as_text, run_gate

    if not 0 <= margin < 1:
        raise HarnessError(f"--margin is a fraction, such as 0.02 for two points, not {margin:g}.")
    if max_time_growth is not None and not 0 <= max_time_growth < math.inf:
        raise HarnessError("--max-time-growth is a fraction of 0 or more, such as 0.5 for 50%.")
    boards = Leaderboard.read(baseline), Leaderboard.read(candidate)
    result = run_gate(*boards, margin=margin, strict=strict, max_time_growth=max_time_growth)
    result = printable(result)
    print(as_text(result), end="")
    for path, render in ((junit, as_junit), (summary, as_markdown)):
        if path:
            _write(path, render(result))
    raise Exit(0 if result.passed else 1)


def _rows(listed: str, board: Leaderboard) -> list[str]:
    """A name may have a comma of its own."""
    return [listed] if any(listed in (c.method, c.row) for c in board.cells) else listed.split(",")


def _read_valid(path: Path) -> Leaderboard:
    board = Leaderboard.read(path)
    for cell in board.cells:
        if fault := board.fault(cell):
            raise HarnessError(
                f"In {path}, {cell.row} on {cell.task} is not valid: {fault}. "
                "`harness compare` writes the file again."
            )
    return board


def _write(path: Path, text: str) -> None:
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
            path.write_text(text, encoding="utf-8")
        else:
            with replacing(path.resolve()) as draft:
                draft.write_text(text, encoding="utf-8")
    except OSError as error:
        raise HarnessError(f"Cannot write {path}: {error.strerror}. Choose another.") from error


def with_rows(board: Leaderboard, names: Sequence[str]) -> Leaderboard:
    """These rows alone, in this order."""
    cells = list({id(cell): cell for name in names for cell in board.row(name)}.values())
    if hidden := len({cell.row for cell in board.cells}) - len({cell.row for cell in cells}):
        note = (
            f"{HIDDEN} {hidden} more row{'s' * (hidden > 1)} than this table shows. They "
            "count in the correction for multiple tests, and in which scores are the best."
        )
        cells = [replace(cell, notes=[*cell.notes, note]) for cell in cells]
    tasks = {name: task for name, task in board.tasks.items() if any(c.task == name for c in cells)}
    return replace(board, cells=cells, tasks=tasks)


def renamed(board: Leaderboard, renames: Sequence[str]) -> Leaderboard:
    """Each is `OLD=NEW`, for a method, a model or a task."""
    methods, models, tasks = dict[str, str](), dict[str, str](), dict(board.tasks)
    titles = {title: name for name, task in tasks.items() for title in (name, task.title)}
    for rename in renames:
        old, new = _split(rename, board)
        if old in titles:
            tasks[titles[old]] = replace(tasks[titles[old]], title=new)
        elif any(cell.model == old for cell in board.cells):
            models[old] = new
        else:
            methods[board.row(old)[0].method] = new

    def named(cell: Cell) -> Cell:
        method, model = methods.get(cell.method, cell.method), models.get(cell.model, cell.model)
        return replace(cell, method=method, model=model, row=f"{method} @ {model}")

    cells = list(map(named, board.cells))
    if len({(cell.row, cell.task) for cell in cells}) < len(cells):
        raise HarnessError("--rename gives two rows the same name. Choose another for one.")
    names = methods | {old.row: new.row for old, new in zip(board.cells, cells, strict=True)}
    rival = board.rival and names.get(board.rival, board.rival)
    return replace(board, cells=cells, tasks=tasks, rival=rival)


def _split(rename: str, board: Leaderboard) -> tuple[str, str]:
    """Either name may have an equals sign too, as `lora:rank=4` does."""
    known = {"".join(cell.method.split()) for cell in board.cells}
    cuts = [
        (rename[:place].strip(), rename[place + 1 :].strip())
        for place, character in enumerate(rename)
        if character == "=" and rename[place + 1 :].strip()
    ]
    if not cuts:
        raise HarnessError(f"--rename {rename} should read OLD=NEW, as in none=Baseline.")
    return next((cut for cut in reversed(cuts) if "".join(cut[0].split()) in known), cuts[0])
