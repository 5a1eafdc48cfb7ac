"""A way to write a leaderboard."""

from collections.abc import Callable
from dataclasses import dataclass

from .._leaderboard.board import Leaderboard


@dataclass(frozen=True, kw_only=True)
class Format:
    title: str
    render: Callable[[Leaderboard], str]
