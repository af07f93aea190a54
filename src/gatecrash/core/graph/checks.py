"""Checks on a graph's values, which make no copy of them."""

import math

from torch import Tensor

from gatecrash.core.arrays import row_blocks
from gatecrash.core.errors import InputError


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


def is_finite(values: Tensor) -> bool:
    return not values.numel() or all(bound.isfinite() for bound in values.aminmax())


def check_edge_count(name: str, values: Tensor, count: int) -> None:
    if values.shape[:1] != (count,):
        raise InputError(f"{name} must have one entry for each of {count:,} edges, not shape {tuple(values.shape)}.")
