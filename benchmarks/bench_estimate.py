"""`--estimate`, against the comparison that follows it."""

import pytest

from commands import run

LINES = {
    "small": "--injectors ok,expbert,continue:max_texts=20000 --preset quick",
    "selecting": "--injectors ok --preset quick --limit 640 --select dev",
    "base": "--injectors ok --preset standard --limit 192 --batch-size 16",
}


@pytest.mark.parametrize("size", LINES)
def bench_estimate(benchmark, show, model, device, size):
    benchmark.group = "estimate"
    line = f"{LINES[size]} --task rte --seeds 1 --epochs 1 --device {device.kind}"
    chosen = ["--model", model] if size == "base" else []
    estimates, _ = run(benchmark, line, *chosen, "--estimate")
    cells = {cell["method"]: cell for cell in run(None, line, *chosen)[0]["cells"]}
    for one in estimates:
        cell = cells[one["row"]]
        if one["what"] == "pretraining":
            seconds, memory = (cell["stages"][0][key] for key in ("seconds", "peak_memory_bytes"))
        else:
            [seconds], [memory] = cell["cost"]["train_seconds"], cell["cost"]["peak_memory_bytes"]
        row = {
            "Training": f"{size}: {one['row']}, {one['what']}",
            "Seconds": f"{seconds:.1f}",
            "Time error": f"{one['seconds'] / seconds - 1:+.0%}",
            "GB": f"{memory / 1e9:.2f}",
            "Memory error": f"{one['peak_memory_bytes'] / memory - 1:+.0%}",
        }
        show("Estimates", row)
