"""The built-in ways to write a leaderboard, to draw a chart and to gate on a leaderboard."""

import pkgutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Chart, Format, Leaderboard, hookimpl

from .escaping import printable


def _render(name: str, board: Leaderboard, **options: bool) -> str:
    """Imported on first use, since every command loads this module."""
    return str(pkgutil.resolve_name(f"{__name__}.{name}")(printable(board), **options))


def _document(title: str, name: str) -> Format:
    render = partial(_render, name)
    return Format(title=title, render=render, with_appendix=partial(render, with_appendix=True))


@hookimpl
def harness_formats() -> dict[str, Format]:
    as_json = Leaderboard.to_json
    return {
        "terminal": Format(
            title="The answer and the scores, on one screen",
            render=partial(_render, "screen:screen"),
            with_appendix=partial(_render, "text:full", with_appendix=True),
        ),
        "full": _document("Every table and note, as plain text", "text:full"),
        "markdown": _document("Markdown tables", "text:markdown"),
        "latex": _document("booktabs tables for a paper", "latex:latex"),
        "html": _document("One page, with plots and examples", "page:html"),
        "csv": Format(title="A line per score", render=partial(_render, "spreadsheet:spreadsheet")),
        "predictions": Format(
            title="A line per prediction", render=partial(_render, "spreadsheet:predictions")
        ),
        "json": Format(title="Every score and prediction", render=as_json, with_appendix=as_json),
    }


@hookimpl
def harness_commands(formats: Callable[[str], Format]) -> dict[str, Callable[..., None]]:
    from .commands import gate, make_report

    return {"report": make_report(formats), "gate": gate}


@hookimpl(trylast=True)
def harness_draw(chart: Chart, path: Path) -> Path:
    from .plots import draw

    return draw(printable(chart), path.with_name(f"{path.name}.png"))
