"""The device of this machine. Finding it takes torch, whose import is most of a rerun's time."""

import os
import platform
from importlib.metadata import version

import psutil

from .._store.memos import remember, remembered
from .._training.device import Device, choose_device
from .request import Request


def recall_device(request: Request) -> Device:
    """What `find_device` last found here. That is good enough to look for stored runs."""
    return Device(*remembered(*_key(request), lambda: _probe(request)))


def find_device(request: Request) -> Device:
    remember(*_key(request), found := _probe(request))
    return Device(*found)


def _probe(request: Request) -> list[str]:
    device = choose_device(request.device, request.precision)
    return [device.kind, device.precision, device.name]


def _key(request: Request) -> tuple[object, object]:
    name = ["device", platform.node(), request.device, request.precision]
    return name, [psutil.boot_time(), version("torch"), os.environ.get("CUDA_VISIBLE_DEVICES")]
