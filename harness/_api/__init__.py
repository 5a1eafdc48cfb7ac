"""Runs a comparison from end to end: plan, execute, collect. The front ends call this."""
