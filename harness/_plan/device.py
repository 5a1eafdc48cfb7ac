"""Which hardware runs the model, and at what precision.

torch is imported only where it is used, so that a mistyped name is reported without waiting for it.
"""

import platform
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from .._contracts.errors import HarnessError, unknown

if TYPE_CHECKING:
    import torch

_KINDS, _PRECISIONS = ("auto", "cpu", "cuda"), ("auto", "fp32", "bf16", "fp16")
_FIRST_WITH_TENSOR_CORES = (7, 0)

# Kept for the backward pass, per token, layer and hidden unit, in fp32.
_ACTIVATION_BYTES = 80
LEAST_BUDGET = 256
"""In tokens. A micro-batch is not made smaller than this when memory runs out."""
_CPU_ACTIVATIONS = 4 << 30
_GPU_ACTIVATION_SHARE = 0.35
_CGROUP_LIMITS = [Path("/sys/fs/cgroup", n) for n in ("memory.max", "memory/memory.limit_in_bytes")]


@dataclass(frozen=True)
class Device:
    """`kind` is cpu or cuda, and `precision` is fp32, bf16 or fp16."""

    kind: str
    precision: str
    count: int = 1
    """How many of them one run trains on."""

    @property
    def name(self) -> str:
        import torch

        if self.kind == "cuda":
            return torch.cuda.get_device_name()
        return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())

    @property
    def memory(self) -> int:
        """In bytes: the smallest GPU's, or the host's."""
        import torch

        if self.kind == "cpu":
            return host_memory()
        # Not the free memory, since asking for that would give this process a context on each GPU.
        gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return min(int(gpu.total_memory) for gpu in gpus)

    def autocast(self) -> "torch.autocast":
        import torch

        half = torch.float16 if self.precision == "fp16" else torch.bfloat16
        return torch.autocast(self.kind, half, enabled=self.precision != "fp32")

    def random_state(self) -> "list[torch.Tensor]":
        import torch

        return [
            torch.get_rng_state(),
            *([torch.cuda.get_rng_state()] if self.kind == "cuda" else ()),
        ]

    def set_random_state(self, state: "list[torch.Tensor]") -> None:
        import torch

        for restore, part in zip(
            (torch.set_rng_state, torch.cuda.set_rng_state), state, strict=False
        ):
            restore(part)

    def token_budget(self, layers: int, hidden_size: int) -> int:
        """How many tokens one forward and backward pass may hold."""
        import torch

        per_token = activation_bytes(layers, hidden_size)
        if self.kind == "cuda":
            return gpu_token_budget(torch.cuda.get_device_properties().total_memory, per_token)
        return _CPU_ACTIVATIONS // per_token

    def environment(self) -> dict[str, object]:
        import torch

        return {
            "device": self.name,
            "threads": torch.get_num_threads(),
            "system": f"{platform.system()} {platform.machine()}",
            "python": platform.python_version(),
            **{name: version(name) for name in ("knowledge-harness", "torch", "transformers")},
        }


def host_memory() -> int:
    """psutil knows nothing of a container's limit."""
    import psutil

    limits = (path.read_text("ascii").strip() for path in _CGROUP_LIMITS if path.is_file())
    return min([int(psutil.virtual_memory().total), *map(int, filter(str.isdigit, limits))])


def activation_bytes(layers: int, hidden_size: int) -> int:
    """What one token keeps for the backward pass."""
    return _ACTIVATION_BYTES * layers * hidden_size


def gpu_token_budget(gpu_memory: int, per_token: int) -> int:
    """By the whole GPU even if runs share it, so that sharing changes no result."""
    return int(_GPU_ACTIVATION_SHARE * gpu_memory / per_token)


def choose_device(kind: str, precision: str, *, elsewhere: bool = False) -> Device:
    """Hardware `elsewhere` cannot be inspected: a GPU is taken to have bf16, and a CPU not."""
    for flag, value, allowed in (
        ("--device", kind, _KINDS),
        ("--precision", precision, _PRECISIONS),
    ):
        if value not in allowed:
            raise unknown(flag, value, allowed)
    if elsewhere:
        usual = "bf16" if kind == "cuda" else "fp32"
        return Device(kind, usual if precision == "auto" else precision)
    import torch

    if kind == "auto":
        kind = "cuda" if torch.cuda.is_available() else "cpu"
    if kind == "cuda" and not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise HarnessError(
            f"--device cuda needs a GPU, and torch {torch.__version__} {cause}. "
            "Use --device cpu, or a CUDA build of torch on a machine with a GPU."
        )
    if kind == "cuda":
        _require_kernels()
    return Device(kind, _fastest_precision(kind) if precision == "auto" else precision)


def _require_kernels() -> None:
    """Without this, the first operation would fail with "no kernel image is available"."""
    import torch

    architectures = torch.cuda.get_arch_list()
    major, minor = torch.cuda.get_device_capability()
    built = [m for name in architectures if (m := re.match(r"(sm|compute)_(\d+)(\d)", name))]
    # Machine code (sm) runs on later GPUs of its major version, and PTX (compute) on any later.
    if built and not any(
        (int(match[2]), int(match[3])) <= (major, minor)
        and (match[1] == "compute" or int(match[2]) == major)
        for match in built
    ):
        raise HarnessError(
            f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name()} "
            f"(sm_{major}{minor}), only for {', '.join(architectures)}. Install a build of torch "
            "that supports this GPU, or use --device cpu. A V100 needs a CUDA 12.6 build of torch "
            "2.11 to 2.14."
        )


def _fastest_precision(kind: str) -> str:
    """Half precision only in hardware: emulated, it is slower than fp32."""
    import torch

    if kind == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return "bf16" if any(map(capabilities.get, ("avx512_bf16", "amx_bf16"))) else "fp32"
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return "bf16"
    return "fp16" if torch.cuda.get_device_capability() >= _FIRST_WITH_TENSOR_CORES else "fp32"
