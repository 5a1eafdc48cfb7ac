"""Where the runs are done: in this process, in workers beside it, or on Slurm.

`jobs.py` divides what is pending into jobs, and `dispatch.py` hands those to an executor.
"""
