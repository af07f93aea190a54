"""Where repeated steps run. Graphs, wirings, caches and results are always on the CPU."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.memory import explaining_memory, is_out_of_memory
from gatecrash.core.runtime.progress import announce

CPU = torch.device("cpu")

_current: ContextVar[torch.device] = ContextVar("device", default=CPU)


def current_device() -> torch.device:
    """The CPU, unless a caller is `using_device`."""
    return _current.get()


@contextmanager
def using_device(name: str | torch.device) -> Iterator[None]:
    """`name` is `auto`, `cpu`, `cuda` or `cuda:N`."""
    with explaining_memory():
        token = _current.set(_current.get() if name == _current.get() else _chosen(str(name)))
        try:
            yield
        finally:
            _current.reset(token)


def mirrored(*tensors: Tensor) -> Callable[[torch.device], list[Tensor]]:
    """From a device to these constants, which are copied there the first time."""
    return cache(lambda device: [tensor.to(device) for tensor in tensors])


def _chosen(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    if not (match := re.fullmatch(r"auto|cuda(?::([0-9]{1,9}))?", name)):
        raise InputError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N.")
    if not torch.cuda.is_available():
        why = "finds no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise InputError(f"The device {name} cannot be used: this PyTorch {why}. Use cpu or auto.")
    number, count = int(match[1]) if match[1] else None, torch.cuda.device_count()
    if number is not None and number >= count:
        raise InputError(f"There is no device {name}: the last GPU is cuda:{count - 1}.")
    try:
        device = _started_gpu(number)
    except RuntimeError as error:
        if name == "auto":
            announce(f"The GPU cannot be used ({first_line(error)}), so everything runs on the CPU")
            return CPU
        if is_out_of_memory(error):
            raise
        raise InputError(f"The device {name} cannot be used: {first_line(error)}.") from error
    announce(f"Steps run on {device}")
    return device


def _started_gpu(number: int | None) -> torch.device:
    """PyTorch also lists a GPU that is full, or for which it has no kernels."""
    return torch.ones(1, device="cuda" if number is None else f"cuda:{number}").add_(1).device
