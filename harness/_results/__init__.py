"""Step 4: from stored results to a `Leaderboard`: model selection, metrics, tests and notes.

`collect.py` is the entry point. Nothing here trains, and nothing imports torch.
"""
