"""The GPU check at toy size, so that it is known to work when there is a GPU to run it on."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_part_runs_on_a_cpu_and_the_manual_is_left_alone():
    manual = ROOT / "docs/performance.md"
    before = manual.read_bytes()
    command = [sys.executable, ROOT / "benchmarks/check_gpu.py", "--toy"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    timed = ("A step of 16 examples", "A comparison", "LoRA of rank 32")
    for part in (*timed, "generated answers", "Largest error", "The CUDA tests"):
        assert part in done.stdout
    assert manual.read_bytes() == before
