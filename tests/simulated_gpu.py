"""A second device whose tensors keep CUDA's rules about the host, and whose arithmetic is the CPU's.

Registering it changes PyTorch for good, so only a process of its own may import this.
"""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("simulated")
DEVICE = torch.device("simulated", 0)
CPU = torch.device("cpu")

aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# The host needs their answer, or the size of it.
WAITING = {aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten.bincount, aten._unique2}

traffic = Counter()
"""Copies `to device`, and copies and waits `to host`."""


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


class Simulation(TorchDispatchMode):
    """Catches the calls that make a tensor on the device from none that is there."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        return (
            _run(func, args, kwargs) if OnDevice in types or _is_device(kwargs.get("device")) else func(*args, **kwargs)
        )


def _is_device(device):
    return device is not None and device.type == DEVICE.type


def _run(func, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_host = [tensor for tensor in tensors if not isinstance(tensor, OnDevice)]
    kind, stays = func.overloadpacket, kwargs.get("device") is None or _is_device(kwargs["device"])
    if kind is aten.copy_:
        stays = isinstance(args[0], OnDevice)
    if kind in (aten._to_copy, aten.copy_):
        traffic["to device" if stays else "to host"] += bool(on_host) or not stays
    elif kind in INDEXING and isinstance(args[0], OnDevice):
        indices = [index for index in args[1] if index is not None]
        traffic["to device"] += sum(not isinstance(index, OnDevice) for index in indices)
        traffic["to host"] += sum(index.dtype == torch.bool for index in indices)
        _refuse(func, [value for value in args[2:3] if isinstance(value, torch.Tensor) and value.is_cpu])
    else:
        _refuse(func, on_host)
        traffic["to host"] += kind in WAITING

    held_args, held_kwargs = tree_map(lambda leaf: leaf.held if isinstance(leaf, OnDevice) else leaf, (args, kwargs))
    output = func(*held_args, **held_kwargs | ({"device": CPU} if "device" in kwargs else {}))
    if not stays or output is None:
        return output
    output = tree_map(lambda leaf: OnDevice(leaf) if isinstance(leaf, torch.Tensor) else leaf, output)
    return return_and_correct_aliasing(func, args, kwargs, output)


def _refuse(func, on_host):
    if any(tensor.dim() for tensor in on_host):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {func}")
