"""Checks on a graph's values, which make no copy of them."""

import math

import torch
from torch import Tensor

from gatecrash.core.arrays import row_blocks
from gatecrash.core.errors import InputError

LARGEST_EXACT_FLOAT = 2**24


def checked_range(x: Tensor) -> tuple[float, float]:
    if x.dim() != 2 or not x.numel():
        raise InputError(f"x must have shape (nodes, features), with one or more of each, not {tuple(x.shape)}.")
    lowest, highest = map(float, x.detach().aminmax())
    if math.isfinite(lowest) and math.isfinite(highest):
        return lowest, highest
    rows = next(rows for rows in row_blocks(*x.shape) if not is_finite(x[rows]))
    row, column = (~x[rows].isfinite()).nonzero()[0].tolist()
    value = "NaN" if x[rows][row, column].isnan() else "an infinite value"
    raise InputError(f"The features hold {value} at node {rows.start + row}, column {column}.")


def exact_floats(x: Tensor, what: str) -> Tensor:
    """Integers as float32. They may be codes, and a rounded code is another one."""
    floats = x.float()
    if x.element_size() >= floats.element_size() and len(changed := x[floats.to(x.dtype) != x]):
        raise InputError(
            f"{what} holds the integer {changed[0].item():,}, which float32 would round. Number codes from 0. "
            "If the values are quantities, convert them yourself, with x.double() or x.float()."
        )
    return floats


def needs_double(values: Tensor) -> bool:
    """Whether float32 would round a value that is too large to keep its units there, such as a Unix time."""
    if values.dtype not in (torch.float64, torch.int64, torch.int32):
        return False
    blocks = (values[rows].double() for rows in row_blocks(len(values), math.prod(values.shape[1:])))
    return any(((block.abs() > LARGEST_EXACT_FLOAT) & (block.float() != block)).any() for block in blocks)


def is_finite(values: Tensor) -> bool:
    return not values.numel() or all(bound.isfinite() for bound in values.aminmax())


def check_edge_count(name: str, values: Tensor, count: int) -> None:
    if values.shape[:1] != (count,):
        raise InputError(f"{name} must have one entry for each of {count:,} edges, not shape {tuple(values.shape)}.")
