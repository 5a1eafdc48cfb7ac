"""Which hardware runs the model, and at what precision."""

import ctypes
import platform
from dataclasses import dataclass
from importlib.metadata import version

import torch

from .._errors import HarnessError, unknown

_KINDS, _PRECISIONS = ("auto", "cpu", "cuda"), ("auto", "fp32", "bf16")

# Kept for the backward pass, per token, layer and hidden unit, in fp32.
_ACTIVATION_BYTES = 80
_CPU_ACTIVATIONS = 4 << 30
_GPU_ACTIVATION_SHARE = 0.35


@dataclass(frozen=True)
class Device:
    kind: str
    precision: str

    @property
    def name(self) -> str:
        if self.kind == "cuda":
            return torch.cuda.get_device_name()
        return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.kind, torch.bfloat16, enabled=self.precision == "bf16")

    def token_budget(self, layers: int, hidden_size: int) -> int:
        """How many tokens one forward and backward pass may hold."""
        memory: float = _CPU_ACTIVATIONS
        if self.kind == "cuda":
            memory = _GPU_ACTIVATION_SHARE * torch.cuda.get_device_properties().total_memory
        return int(memory / (_ACTIVATION_BYTES * layers * hidden_size))

    def prepare(self) -> None:
        """Change the process-wide settings that suit batches of ever-changing shapes."""
        if self.kind == "cuda":
            # cuDNN's attention builds a new plan for every shape.
            torch.backends.cuda.enable_cudnn_sdp(False)
        elif platform.libc_ver()[0] == "glibc":
            # glibc would hand large blocks back, and fault them in again on every step.
            trim_threshold, mmap_max = -1, -4
            ctypes.CDLL(None).mallopt(trim_threshold, (1 << 31) - 1)
            ctypes.CDLL(None).mallopt(mmap_max, 0)

    def environment(self) -> dict[str, object]:
        return {
            "device": self.name,
            "threads": torch.get_num_threads(),
            "system": f"{platform.system()} {platform.machine()}",
            "python": platform.python_version(),
            **{name: version(name) for name in ("knowledge-harness", "torch", "transformers")},
        }


def choose_device(kind: str, precision: str) -> Device:
    for flag, value, allowed in (
        ("--device", kind, _KINDS),
        ("--precision", precision, _PRECISIONS),
    ):
        if value not in allowed:
            raise unknown(flag, value, allowed)
    if kind == "auto":
        kind = "cuda" if torch.cuda.is_available() else "cpu"
    if kind == "cuda" and not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise HarnessError(
            f"--device cuda needs a GPU, and torch {torch.__version__} {cause}. "
            "Use --device cpu, or a CUDA build of torch on a machine with a GPU."
        )
    if precision == "auto":
        precision = "bf16" if _has_bf16(kind) else "fp32"
    return Device(kind, precision)


def _has_bf16(kind: str) -> bool:
    """In hardware: emulated bf16 is slower than fp32."""
    if kind == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
