"""Step 2: doing the runs, each of which is stages, retrieval, fine-tuning and scoring.

`execute.py` decides in which process a job is done, and `runner.py` does it.
"""
