"""One training on several devices of a machine, with a process for each.

The run's own process leads. It hands the model and the data to followers, which run the same loop
on the same batches and then end. Each pass through the model is divided among them by its rows, so
all make the same calls in the same order, whatever an injector does. Layers that train whole are
sharded by FSDP2, and the other gradients are averaged.
"""

import copy
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch import Tensor, distributed
from torch.distributed._composable_state import _module_state_mapping
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.nn.backbone import Backbone
from .._model.batching import dividing_passes
from .._model.stock import StockBackbone
from .._plan.device import Device
from .._plugins.registry import Registry
from .._storage import cache_dir
from .memory import prepare_process
from .team import Team

_PATIENCE = timedelta(days=1)
"""Followers wait while the leader validates, or writes a checkpoint."""


class Processes(Team):
    def __init__(self, device: Device, rank: int, folder: Path) -> None:
        self.size, self.rank, self._kind = device.count, rank, device.kind
        self._sharded: list[Any] = []
        for library in ("GLOO", "NCCL") if sys.platform == "linux" else ():
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo")
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if device.kind == "cuda" else "gloo",
            (folder / "meeting").as_uri(),
            _PATIENCE,
            self.size,
            rank,
        )

    def agree(self, *flags: bool) -> list[bool]:
        distributed.all_reduce(votes := torch.tensor(flags, dtype=torch.int32))
        return votes.bool().tolist()

    def begin_step(self, seed: int, step: int) -> None:
        # So a checkpoint needs no follower's random state.
        torch.manual_seed(derive_seed(seed, "dropout", step, self.rank))

    def average(self, weights: Sequence[Tensor]) -> None:
        whole = [weight for weight in weights if not isinstance(weight, DTensor)]
        for weight, is_used in zip(
            whole, self.agree(*(w.grad is not None for w in whole)), strict=True
        ):
            if is_used:
                weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
                distributed.all_reduce(weight.grad.div_(self.size))

    def gathered(self, tensor: Tensor) -> Tensor:
        return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor

    def like(self, tensor: Tensor, weight: Tensor) -> Tensor:
        if not (isinstance(weight, DTensor) and tensor.shape == weight.shape):
            return tensor
        return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)

    @contextmanager
    def training(self, backbone: Backbone) -> Iterator[None]:
        # BERT's path reads a layer's weights without calling it, and FSDP2 gathers them at a call.
        layers = backbone.layer_modules() if isinstance(backbone, StockBackbone) else []
        self._sharded = [each for each in layers if all(p.requires_grad for p in each.parameters())]
        _ = backbone._pads  # Its trial passes, which turn hooks off, need whole layers.
        mesh = init_device_mesh(self._kind, (self.size,))
        with ExitStack() as stack:
            for layer in self._sharded:
                stack.enter_context(_sharded(layer, mesh))
            stack.enter_context(dividing_passes(True))
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        for layer in self._sharded:
            layer.set_reshard_after_forward(False)
            layer.unshard()
        with dividing_passes(False):
            yield
        for layer in self._sharded:
            layer.reshard()
            layer.set_reshard_after_forward(True)


@contextmanager
def _sharded(layer: Any, mesh: Any) -> Iterator[None]:
    """FSDP2 cannot be undone, so the layer gets its own parameters, hooks and class back."""
    kind, members = (
        type(layer),
        {k: copy.copy(v) if isinstance(v, dict) else v for k, v in vars(layer).items()},
    )
    weights = [(m, *named) for m in layer.modules() for named in m.named_parameters(recurse=False)]
    fully_shard(layer, mesh=mesh, reshard_after_forward=True)
    layer.set_force_sum_reduction_for_comms(True)  # A CPU's collectives cannot average.
    for _, _, weight in weights:
        weight.data = weight.new_empty(0)
    yield
    layer.reshard()
    for module, name, weight in weights:
        weight.data = module.get_parameter(name).full_tensor().detach()
    layer.__class__, layer.__dict__ = kind, members
    for module, name, weight in weights:
        module._parameters[name] = weight
    del _module_state_mapping[layer]


@contextmanager
def leading(
    device: Device, plugins: Sequence[str], work: Callable[[Team], object]
) -> Iterator[Team]:
    """Start the followers, each of which does `work` with a copy of all that it refers to."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".team-", dir=cache_dir()) as name,
        ExitStack() as stack,
    ):
        folder, followers = Path(name).resolve(), []
        torch.save(work, folder / "work", pickle_module=cloudpickle)
        setting = cloudpickle.dumps((sys.path, plugins, device, folder, torch.get_num_threads()))
        for rank in range(1, device.count):
            command = [sys.executable, "-P", "-c", f"from {__name__} import follow; follow({rank})"]
            follower = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(follower)
            stack.callback(follower.kill)
            followers.append(follower)
            os.write(follower.stdin.fileno(), setting)  # type: ignore[union-attr]
        if not all(follower.stdout and follower.stdout.read(1) for follower in followers):
            raise HarnessError("A process for another device failed to start. Its error is above.")
        (folder / "work").unlink()
        team = Processes(device, 0, folder)
        stack.callback(distributed.destroy_process_group)
        yield team
        team.agree(True)  # Until then, a follower may still need this process.


def follow(rank: int) -> None:
    ready = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # A plugin may print.
    for name in {"SIGINT", "SIGTERM", "SIGUSR2"} & vars(signal).keys():  # The leader decides.
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    sys.path[:], plugins, device, folder, threads = cloudpickle.load(sys.stdin.buffer)

    def end_with_the_leader() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=end_with_the_leader, daemon=True).start()
    prepare_process(device)
    torch.set_num_threads(threads)
    if device.kind == "cuda":
        torch.cuda.set_device(rank)
    Registry.discover(files=plugins)
    # The leader wrote this file a moment ago, in a folder that only its user can open.
    work = torch.load(folder / "work", {"cuda:0": f"cuda:{rank}"}, weights_only=False)
    ready.write(b"\n")
    work(team := Processes(device, rank, folder))
    team.agree(True)
    os._exit(0)
