"""`harness compare` in a process of its own, with hazards.py as a plugin."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import tiny

HAZARDS = Path(__file__).with_name("hazards.py")


def launch(models, line, out="results", device="cpu"):
    fixed = f"--task toy-score --device {device} --precision fp32 --out {out} --plugin"
    arguments = ["compare", *line.split(), *fixed.split(), HAZARDS, "--model", models["bert"]]
    return subprocess.Popen(
        [sys.executable, "-m", "harness", *arguments],
        env=os.environ | {"HARNESS_CACHE": f"cache-{out}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores SIGINT, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    _, err = process.communicate(timeout=600)
    return process.returncode, err


def started():
    """Each start of a run: its fingerprint, seed, process, threads and node."""
    log = Path("started.log")
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def predictions(out="results"):
    return {row: cell["predictions"] for row, cell in tiny.cells(out).items()}
