"""Small operations on index arrays."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gatecrash.core.errors import InputError

type Ints = NDArray[np.int64]
type Floats = NDArray[np.floating]
type Bools = NDArray[np.bool_]
type Nodes = Sequence[int] | np.ndarray | Tensor
"""Node numbers, or a boolean mask over all nodes."""

VALUES_PER_BLOCK = 2**20
FEW_VALUES = 2**10
# Marking beats sorting until the marks are about this many times more than the values.
MARKS_PER_VALUE = 4


def row_blocks(rows: int, width: int = 1) -> list[slice]:
    """Slices that cover the rows in pieces whose temporaries are small. No rows give one empty slice."""
    size = max(VALUES_PER_BLOCK // max(width, 1), 1)
    return [slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size)]


def spans(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every position in each range [start, stop), as (which range, position)."""
    lengths = stops - starts
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts + lengths - np.cumsum(lengths))[owner]


def distinct(values: Ints) -> Ints:
    """What `np.unique` gives, but faster on large integer arrays."""
    if (
        values.size >= FEW_VALUES
        and values.min() >= 0
        and (size := int(values.max()) + 1) <= MARKS_PER_VALUE * values.size
    ):
        marked = np.zeros(size, dtype=bool)
        marked[values] = True
        return np.flatnonzero(marked).astype(values.dtype, copy=False)
    values = np.sort(values, axis=None)
    return values[np.concatenate([[True], values[1:] != values[:-1]])] if len(values) else values


def stable_order(values: Ints) -> Ints:
    """A stable argsort. With each value's place in its low bits, a plain sort does that several times faster."""
    bits = len(values).bit_length()
    if len(values) < FEW_VALUES or values.min() < 0 or int(values.max()).bit_length() + bits > 63:
        return np.argsort(values, kind="stable")
    keys = np.left_shift(values, bits, dtype=np.int64)
    keys |= np.arange(len(values))
    keys.sort()
    return np.bitwise_and(keys, (1 << bits) - 1, out=keys)


def group_pointers(groups: Ints, count: int) -> Ints:
    """Where each group starts and ends, once items are sorted by group."""
    return np.concatenate([[0], np.cumsum(np.bincount(groups, minlength=count))])


def rank_in_group(groups: Ints) -> Ints:
    """For each item, how many earlier items share its group."""
    order = stable_order(groups)
    ordered = groups[order]
    ranks = np.empty(len(groups), dtype=np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return ranks


def node_numbers(nodes: Nodes, num_nodes: int, what: str) -> Ints:
    """Sorted, distinct node numbers from a list or a mask."""
    values = nodes.cpu().numpy() if isinstance(nodes, Tensor) else nodes
    if not isinstance(values, np.ndarray) or values.dtype == object:
        values = np.asarray(list(values))
    if values.ndim != 1:
        raise InputError(f"{what} must be one list or one mask, not of shape {tuple(values.shape)}.")
    if values.dtype == np.bool_:
        if len(values) != num_nodes:
            raise InputError(f"{what} is a mask of {len(values):,}, but the graph has {num_nodes:,} nodes.")
        return np.flatnonzero(values)
    if len(values) and values.dtype.kind not in "iu":
        raise InputError(f"{what} must hold node numbers or be a boolean mask, not {values.dtype} values.")
    if len(values) == num_nodes > 2 and np.isin(values, (0, 1)).all():
        raise InputError(f"{what} holds a 0 or 1 for every node. If it is a mask, make it boolean.")
    outside = values[(values < 0) | (values >= num_nodes)]
    if len(outside):
        raise InputError(f"{what} names node {outside[0]}, but the graph's nodes are 0 to {num_nodes - 1}.")
    values = values.astype(np.int64)
    return values if (values[1:] > values[:-1]).all() else distinct(values)


def fingerprint(tensors: Iterable[Tensor]) -> str:
    """A SHA-256 digest of the tensors' types, shapes and values."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
