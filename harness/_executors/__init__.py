"""Where a comparison's runs are done: in this process, in workers beside it, or on Slurm."""

import shutil
import signal
from importlib.util import find_spec

from .._disk import require_writable
from .._errors import HarnessError
from .._runs.comparison import Comparison
from .._training.signals import handling, terminate
from .local import run_locally


def execute(comparison: Comparison) -> None:
    """A run that fails is recorded, and the others go on."""
    request = comparison.plan.request
    require_writable(request.out, "Choose another --out.")
    if not comparison.trainings:
        return
    if request.executor == "slurm":
        _require_slurm()
    comparison.start()
    with handling([signal.SIGTERM], terminate):
        if request.executor == "slurm":
            from .slurm import run_on_slurm

            run_on_slurm(comparison)
        else:
            run_locally(comparison)


def _require_slurm() -> None:
    for program in ("sbatch", "squeue"):
        if not shutil.which(program):
            raise HarnessError(f"--executor slurm finds no {program}. Run it on the cluster.")
    if not find_spec("submitit"):
        raise HarnessError(
            "--executor slurm needs submitit. Run `pip install '.[slurm]'` in the project."
        )
