from harness import Injector


class Baseline(Injector):
    """Plain fine-tuning, with no knowledge."""

    results_version = "none/1"
    reads_task_name = False
