"""The built-in ways to write a leaderboard and to draw a chart."""

from pathlib import Path

from harness import Chart, Format, Leaderboard, hookimpl

from .text import markdown, terminal


@hookimpl
def harness_formats() -> dict[str, Format]:
    return {
        "terminal": Format(title="A plain-text table", render=terminal),
        "markdown": Format(title="A Markdown table", render=markdown),
        "json": Format(title="Every score and prediction", render=Leaderboard.to_json),
    }


@hookimpl(trylast=True)
def harness_draw(chart: Chart, path: Path) -> Path:
    from .figures import draw

    return draw(chart, path.with_name(f"{path.name}.png"))
