"""Checks and times the whole CUDA path with no network, and writes the manual's tables.

With --toy it does the same on a CPU with tiny models, and leaves the manual alone.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from tabulate import tabulate

from harness import HarnessError
from harness._plan.device import Device, choose_device
from harness._run.worker import import_libraries

ROOT = Path(__file__).resolve().parent.parent
MANUAL = ROOT / "docs" / "performance.md"
_TABLES = re.compile(r"(?<=<!-- check_gpu.py -->\n).*?(?=<!-- end -->)", re.DOTALL)


class Check:
    """Each part returns a paragraph, and adds what went wrong to `failures`.

    The parts import what they need late, since `main` first sets the import path and goes offline.
    """

    def __init__(self, device: Device, folder: Path, *, toy: bool) -> None:
        from random_inputs import REAL, TOY, save_models

        self.device, self.folder, self.sizes = device, folder, TOY if toy else REAL
        self.models = save_models(self.sizes, folder)
        self.failures: list[str] = []

    def tests(self) -> str:
        files = [path for path in ROOT.glob("tests/*/test_*.py") if "mark.cuda" in path.read_text()]
        command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", *files]
        outcome = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        if outcome.returncode:
            self.failures.append(f"The CUDA tests:\n{outcome.stdout}")
        return f"The CUDA tests: {outcome.stdout.splitlines()[-1]}."

    def injectors(self) -> str:
        from agreement import check_injectors

        # A CPU emulates bf16 well enough to take the same path as a GPU.
        device = Device("cpu", "bf16") if self.device.kind == "cpu" else self.device
        rows = []
        for kind, model in self.models.items():
            out = self.folder / f"runs-{kind}"
            found, cells = check_injectors(model, self.models["encoder"], device, out)
            self.failures += [f"The {kind}, {one}" for one in found if not one.holds]
            self.failures += [
                f"The {kind}, {cell.method}: {cell.reason}"
                for cell in cells
                if cell.status not in ("complete", "unsupported")
            ]
            errors = {
                f"Largest error in {precision}": f"{max(o.errors[precision] for o in found):.1e}"
                for precision in (found[0].errors if found else ())
            }
            methods = {cell.method for cell in cells if cell.status == "complete"}
            rows.append({"Model": kind, "Methods": len(methods), "Gradients": len(found)} | errors)
        return _table(rows)

    def steps(self) -> str:
        from peers import grouped_batches
        from random_inputs import texts
        from side_by_side import beside_trainer
        from workload import Case, Workload

        model, cases = self.models["encoder"], list(map(Case, texts(self.sizes.examples, 0)))
        batches, rows = grouped_batches(cases, model, 16, self.sizes.steps), []
        for method in self.sizes.timed_methods:
            work = Workload(method=method, model=model, device=self.device.kind, batches=batches)
            peer, ours = beside_trainer(work, self.device.precision)
            rows.append(
                {
                    "A step of 16 examples": f"`{method}`",
                    "`Trainer`, ms": f"{1000 * peer.seconds:.1f}",
                    "Harness, ms": f"{1000 * ours.seconds:.1f}",
                    "Speed-up": f"{peer.seconds / ours.seconds:.2f}×",
                    "`Trainer`, GB": f"{peer.peak_memory / 1e9:.2f}",
                    "Harness, GB": f"{ours.peak_memory / 1e9:.2f}",
                }
            )
        return _table(rows)

    def large_model(self) -> str:
        from large_model import try_lora

        row, holds = try_lora(self.sizes.large, self.device, self.folder / "large")
        self.failures += [] if holds else [f"LoRA on the large model: {row}"]
        return _table([row])

    def generation(self) -> str:
        from agreement import check_generation

        same, total = check_generation(self.models["decoder"], self.device)
        self.failures += [] if same == total else [f"Only {same} of {total} answers are the same."]
        return f"In fp32, {same} of {total} generated answers equal those of `generate`."

    def comparisons(self) -> str:
        from whole_comparison import time_comparisons

        model, folder = self.models["encoder"], self.folder / "task"
        timed = time_comparisons(model, self.device, self.sizes, folder)
        per_run = [one.seconds / one.runs for one in timed]
        return _table(
            [
                {
                    "A comparison": one.who,
                    "Runs": one.runs,
                    "Seconds": f"{one.seconds:.1f}",
                    "Speed-up per run": f"{per_run[0] / seconds:.2f}×",
                }
                for one, seconds in zip(timed, per_run, strict=True)
            ]
        )


def _table(rows: list[dict[str, object]]) -> str:
    return tabulate(rows, "keys", "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toy", action="store_true", help="tiny models, on the CPU")
    toy, started = parser.parse_args().toy, time.monotonic()
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.path.append(str(ROOT / "tests"))
    try:
        device = choose_device("cpu", "fp32") if toy else choose_device("cuda", "auto")
    except HarnessError as error:
        sys.exit(f"{error} To try this check without a GPU, pass --toy.")
    import_libraries()
    paragraphs = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HARNESS_CACHE"] = str(Path(folder, "cache"))
        check = Check(device, Path(folder), toy=toy)
        # What is timed comes first, while this process holds none of the GPU's memory.
        timed = (check.steps, check.comparisons, check.large_model)
        for part in (*timed, check.generation, check.injectors, check.tests):
            paragraphs.append(part())
            print(paragraphs[-1], end="\n\n", flush=True)
    if check.failures:
        sys.exit("\n".join(["These failed, so the manual is unchanged:", *check.failures]))
    heading = (
        f"Measured on {device.name} with {os.cpu_count()} cores, in {device.precision}, with torch "
        f"{version('torch')} and transformers {version('transformers')}. The check took "
        f"{time.monotonic() - started:.0f} seconds."
    )
    print(heading)
    tables = "\n\n".join([heading, *paragraphs]) + "\n"
    manual, places = _TABLES.subn(lambda _: tables, MANUAL.read_text(encoding="utf-8"))
    if places != 1:
        sys.exit(f"{MANUAL} has lost the two comments that mark where the tables go.")
    if not toy:
        MANUAL.write_text(manual, encoding="utf-8")


if __name__ == "__main__":
    main()
