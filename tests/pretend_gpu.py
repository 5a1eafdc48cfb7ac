"""Makes a CPU build of torch behave as if it had a GPU. Call `install` in a process of its own.

A tensor on the pretend GPU wraps a CPU tensor, so the numbers are real. Python sees the device
`cuda`, and CUDA's autocast rules apply. An operation on mixed devices fails, and each one that
would make the host wait is counted. Fused kernels, cuDNN, memory and CUDA's random numbers are not
modelled. It rests on the private API of torch 2.13.
"""

import ctypes
import sys
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _foreach_utils
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

waits = Counter()
"""By the line that caused them."""

# C++ would look for CUDA's runtime, so below Python the device is XLA, which has no code either.
_INSIDE, _OUTSIDE = torch.device("xla", 0), torch.device("cuda", 0)
_READ_BY_THE_HOST = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "bincount"}
_READ_BY_THE_HOST |= {"_unique2", "unique_consecutive"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


def _wait():
    frames = (frame for frame, _ in traceback.walk_stack(None))
    caller = next(
        f for f in frames if "/torch/" not in f.f_code.co_filename and f.f_globals is not globals()
    )
    waits[f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"] += 1


class OnGpu(torch.Tensor):
    device, is_cuda, is_xla = _OUTSIDE, True, False
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        autocast = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCUDA)
        layout = (host.shape, host.stride(), host.storage_offset())
        self = cls._make_wrapper_subclass(
            cls, *layout, dtype=host.dtype, device=_INSIDE, _extra_dispatch_keys=autocast
        )
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return _dispatch(operation, arguments, options or {})

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.host = other.host

    def __deepcopy__(self, known):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        vars(copy).update({name: v for name, v in vars(self).items() if name != "host"})
        return known.setdefault(id(self), copy)

    def tolist(self):
        _wait()
        return self.host.tolist()

    def untyped_storage(self):
        return self.host.untyped_storage()

    def data_ptr(self):
        return self.host.data_ptr()

    def __repr__(self):
        return f"OnGpu({self.host})"


def _check(name, arguments, options, tensors, ends_on_gpu):
    starts_on_gpu = any(isinstance(tensor, OnGpu) for tensor in tensors)
    if name == "_to_copy":
        is_waiting = starts_on_gpu != ends_on_gpu and not options.get("non_blocking")
    elif name == "copy_":
        is_waiting = len({isinstance(t, OnGpu) for t in tensors}) > 1 and True not in arguments[2:]
    elif starts_on_gpu and any(t.ndim and not isinstance(t, OnGpu) for t in tensors):
        if not (is_waiting := name in _INDEXING and isinstance(arguments[0], OnGpu)):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
    else:
        by_mask = name in _INDEXING and any(
            t.dtype == torch.bool for t in tree_leaves(arguments[1]) if t is not None
        )
        is_waiting = by_mask or name in _READ_BY_THE_HOST
    if is_waiting and all(tensor.numel() for tensor in tensors):
        _wait()


def _dispatch(operation, arguments, options):
    tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
    ends_on_gpu = starts_on_gpu = any(isinstance(tensor, OnGpu) for tensor in tensors)
    if (asked := options.get("device")) is not None:
        ends_on_gpu = torch.device(asked).type == _INSIDE.type
    if not (starts_on_gpu or ends_on_gpu):
        return operation(*arguments, **options)
    _check(operation.overloadpacket.__name__, arguments, options, tensors, ends_on_gpu)

    def unwrapped(value):
        return value.host if isinstance(value, OnGpu) else value

    given, named = tree_map(unwrapped, (arguments, options | ({"device": "cpu"} if asked else {})))
    with torch._C._DisableAutocast():
        result = operation(*given, **named)
    changed = {id(unwrapped(t)): t for t in tensors} if operation._schema.is_mutable else {}

    def wrapped(value):
        if id(value) in changed:
            return changed[id(value)]
        return OnGpu(value) if ends_on_gpu and isinstance(value, torch.Tensor) else value

    result = tree_map(wrapped, result)
    if torch.Tag.inplace_view in operation.tags:
        return return_and_correct_aliasing(operation, arguments, options, result)
    return result


class _Factories(TorchDispatchMode):
    """For operations that make a tensor on the GPU out of none that is there."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return _dispatch(operation, arguments, options or {})


class _Renaming(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        def inside(value):
            is_gpu = isinstance(value, str | torch.device) and str(value).startswith("cuda")
            return _INSIDE if is_gpu and function is not torch.device else value

        return function(
            *map(inside, arguments), **{k: inside(v) for k, v in (options or {}).items()}
        )


class _Guard(torch._C._acc.DeviceGuard):
    def type_(self):
        return torch._C._autograd.DeviceType.XLA


_GUARD = _Guard()


def install(memory=80 << 30):
    with suppress(ImportError):
        import bitsandbytes  # noqa: F401  Later, it would look for CUDA's libraries.

    # Python may register a device guard only for PrivateUse1, so it is moved to XLA's slot.
    library = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libc10.so"))
    slots = (ctypes.c_void_p * 21).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    torch._C._acc.register_python_privateuseone_device_guard(_GUARD)
    xla, private = 9, 20
    slots[xla], slots[private] = slots[private], None
    sys.modules["torch.xla"] = torch.xla = SimpleNamespace(_lazy_init=lambda: None)

    answers = dict.fromkeys(["is_available", "is_initialized", "is_bf16_supported"], True)
    answers |= dict.fromkeys(["_lazy_init", "synchronize", "empty_cache", "manual_seed_all"])
    answers |= dict.fromkeys(["set_rng_state", "reset_peak_memory_stats"])
    answers |= {"device_count": 1, "current_device": 0, "is_current_stream_capturing": False}
    answers |= {"get_device_name": "pretend", "get_device_capability": (9, 0), "get_arch_list": []}
    answers |= {"max_memory_allocated": 1, "get_rng_state": torch.zeros(8, dtype=torch.uint8)}
    answers["get_device_properties"] = SimpleNamespace(total_memory=memory, major=9, minor=0)
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.Tensor.pin_memory = lambda tensor: tensor
    _foreach_utils._get_foreach_kernels_supported_devices = lambda: ["cuda", _INSIDE.type]
    _foreach_utils._foreach_supported_types.append(OnGpu)

    torch._C._set_only_lift_cpu_tensors(True)
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    run_backward = torch.autograd._engine_run_backward

    def renaming_backward(*arguments, **options):
        with _Renaming():  # A checkpointed pass runs again in there.
            return run_backward(*arguments, **options)

    torch.autograd._engine_run_backward = renaming_backward
    _Renaming().__enter__()
    _Factories().__enter__()
