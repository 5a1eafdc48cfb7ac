"""The checks of `harness plugins check`, for a plugin's own tests."""

from ._checks.suite import Check, checks

__all__ = ["Check", "checks"]
