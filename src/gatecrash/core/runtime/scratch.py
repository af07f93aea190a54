"""Large tensors in temporary files, so that they count as file cache and not as the process's own memory."""

import math
import mmap
import os
import tempfile
from collections.abc import Callable, Sequence
from weakref import WeakSet

import torch
from torch import Tensor

from gatecrash.core.errors import InputError

LEAST_MAPPED_BYTES = 2**25

_mappings: WeakSet[mmap.mmap] = WeakSet()


def scratch(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """An uninitialised tensor. A large one's file has no name, and goes with the tensor."""
    size = math.prod(shape) * dtype.itemsize
    if size < LEAST_MAPPED_BYTES:
        return torch.empty(*shape, dtype=dtype)
    try:
        with tempfile.TemporaryFile() as file:
            file.truncate(size)
            # A full disk is an error here, but would kill the process at a later write.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            mapping = mmap.mmap(file.fileno(), size)
    except OSError as error:
        raise InputError(
            f"Cannot keep {size / 2**20:,.0f} MB of working data in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from error
    _mappings.add(mapping)
    return torch.frombuffer(mapping, dtype=dtype).view(*shape)


def filled(blocks: Sequence[slice], compute: Callable[[slice], Tensor]) -> Tensor:
    """The rows that `compute` gives for each of the blocks, which follow each other from row 0."""
    first = compute(blocks[0])
    if len(blocks) == 1:
        return first
    values = scratch((blocks[-1].stop, *first.shape[1:]), first.dtype)
    values[blocks[0]] = first
    for block in blocks[1:]:
        values[block] = compute(block)
    return values


def joined(*parts: Tensor, dim: int = 0) -> Tensor:
    """`torch.cat`: always a copy, which may be written to."""
    if any(part.requires_grad for part in parts):
        return torch.cat(parts, dim)
    shape = list(parts[0].shape)
    shape[dim] = sum(part.shape[dim] for part in parts)
    return torch.cat(parts, dim, out=scratch(shape, torch.promote_types(parts[0].dtype, parts[-1].dtype)))


def release_pages() -> None:
    """Take the files' pages out of resident memory. Their contents stay, and come back when they are next read."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapping in list(_mappings):
            mapping.madvise(mmap.MADV_DONTNEED)
