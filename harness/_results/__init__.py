"""From stored runs to a `Leaderboard`. Nothing here reads a data set, trains, or imports torch.

A run is a `Result` (result.py), kept by store.py. cells.py joins the runs of one row on one task,
tables.py puts cells in a table, and verdicts.py tests them. folder.py chooses among all the runs
that a folder holds.
"""
