"""Step 2: doing one `Run`, which is pretraining stages, retrieval, fine-tuning and prediction.

`execute.py` is the entry point. The executors decide in which process it is called.
"""
