"""Every injector takes the CUDA path on pretend_gpu.py, in a process of its own."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from harness._plugins.registry import Registry


@pytest.mark.skipif(
    not (
        version("torch").startswith("2.13.")
        and "+cpu" in version("torch")
        and sys.platform == "linux"
    ),
    reason="the pretend GPU needs the CPU build of torch 2.13, on Linux",
)
@pytest.mark.parametrize(("precision", "waits"), [("bf16", 0), ("fp16", 2)])
def test_no_devices_are_mixed_and_a_step_waits_only_for_the_loss_scale(tmp_path, precision, waits):
    script = Path(__file__).parents[1] / "on_pretend_gpu.py"
    done = subprocess.run(
        [sys.executable, script, precision, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["device"] == "cuda"
    assert [cell for cell in found["cells"] if cell[2] == "failed"] == []
    complete = {injector for _, injector, status, _ in found["cells"] if status == "complete"}
    assert complete == {*Registry.discover().injectors, "lora+concat"}
    assert min(len(found["steps"]), len(found["tokens"])) > 20
    assert not any(found["tokens"])
    # A batch that overflows is repeated, and waits again.
    assert min(sum(step.values()) for step in found["steps"]) == waits
    files = {line.partition(":")[0] for step in found["steps"] for line in step}
    assert files <= ({"optimizer.py", "trainer.py"} if waits else set())
