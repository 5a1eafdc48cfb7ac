"""The built-in ways to write a leaderboard."""

from harness import Format, Leaderboard, hookimpl

from .text import markdown, terminal


@hookimpl
def harness_formats() -> dict[str, Format]:
    return {
        "terminal": Format(title="A plain-text table", render=terminal),
        "markdown": Format(title="A Markdown table", render=markdown),
        "json": Format(title="Every score and prediction", render=Leaderboard.to_json),
    }
