"""Sparse matrices whose product with a dense one is fast forwards and backwards."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, group_pointers, spans, stable_order
from gatecrash.core.runtime.devices import mirrored

SPARSE_BELOW = 0.1


class Csr(NamedTuple):
    """Entries sorted by row. `order` is what sorted them, if they were not already."""

    pointers: Tensor
    rows: Tensor
    columns: Tensor
    order: Tensor | None


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where a matrix's entries are, in any order. Repeated entries add up."""

    rows: Ints
    columns: Ints
    shape: tuple[int, int]
    _copies: dict[torch.device, Csr] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def ends_on(self) -> Callable[[torch.device], list[Tensor]]:
        """From a device to the entries' rows and columns, in their given order."""
        return mirrored(torch.from_numpy(self.rows), torch.from_numpy(self.columns))

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """The entries of `left @ right.T` at these places, differentiable in both."""
        return _Dots.apply(left, right, self)

    def dots_with(self, right: Tensor) -> Callable[[Tensor], Tensor]:
        """`dots` with constant rows on the right. Where those are mostly zeros, only their other entries are read."""
        width, is_filled = right.shape[1], right.detach().numpy() != 0
        if np.count_nonzero(is_filled) >= SPARSE_BELOW * is_filled.size:
            dense = mirrored(right)
            return lambda left: self.dots(left, dense(left.device)[0].to(left.dtype))
        owners, columns = np.divmod(np.flatnonzero(is_filled), width)
        pair, entries = spans(*np.searchsorted(owners, [self.columns, self.columns + 1]))
        owners, columns = owners[entries], columns[entries]
        places = torch.from_numpy(self.rows[pair] * width + columns)
        constants = mirrored(torch.from_numpy(pair), places, right[owners, columns])

        def dots(left: Tensor) -> Tensor:
            pair, places, values = constants(left.device)
            products = left.flatten().index_select(0, places) * values.to(left.dtype)
            return left.new_zeros(len(self.rows)).index_add(0, pair, products)

        return dots

    @cached_property
    def transposed(self) -> Pattern:
        return Pattern(self.columns, self.rows, (self.shape[1], self.shape[0]))

    @cached_property
    def csr(self) -> Csr:
        pointers = torch.from_numpy(group_pointers(self.rows, self.shape[0]))
        if (self.rows[1:] >= self.rows[:-1]).all():
            return Csr(pointers, torch.from_numpy(self.rows), torch.from_numpy(self.columns), None)
        order = stable_order(self.rows)
        return Csr(pointers, *map(torch.from_numpy, (self.rows[order], self.columns[order], order)))

    def csr_on(self, device: torch.device) -> Csr:
        """It is copied to a device the first time."""
        if device not in self._copies:
            *parts, order = self.csr
            pointers, rows, columns = (part.to(device) for part in parts)
            self._copies[device] = Csr(pointers, rows, columns, None if order is None else order.to(device))
        return self._copies[device]

    def repeated(self, copies: int) -> Pattern:
        """Interleaved copies: entry (i, j) becomes (i·copies + c, j·copies + c), one per attention head."""
        rows, columns = ((ends[:, None] * copies + np.arange(copies)).ravel() for ends in (self.rows, self.columns))
        return _Repeated(rows, columns, (self.shape[0] * copies, self.shape[1] * copies), self, copies)


@dataclass(frozen=True, eq=False)
class _Repeated(Pattern):
    """Only the single pattern is ever sorted."""

    single: Pattern
    copies: int

    @cached_property
    def transposed(self) -> Pattern:
        return self.single.transposed.repeated(self.copies)

    @cached_property
    def csr(self) -> Csr:
        single, copies = self.single.csr, self.copies
        counts = single.pointers.diff().repeat_interleave(copies)
        pointers, rows = torch.cat([counts.new_zeros(1), counts.cumsum(0)]), torch.repeat_interleave(counts)
        entry = (single.pointers[:-1].repeat_interleave(copies) - pointers[:-1])[rows] + torch.arange(len(rows))
        copy = torch.arange(len(counts)).remainder_(copies)[rows]
        order = (entry if single.order is None else single.order[entry]) * copies + copy
        return Csr(pointers, rows, single.columns[entry].mul_(copies).add_(copy), order)


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """`matrix @ dense` is differentiable in `dense` and in the matrix's values, and runs where `dense` is."""

    pattern: Pattern
    values: Tensor
    _by_row: dict[torch.device, Tensor] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_dense(cls, dense: Tensor) -> SparseMatrix:
        rows, columns = dense.nonzero(as_tuple=True)
        pattern = Pattern(rows.cpu().numpy(), columns.cpu().numpy(), (len(dense), dense.shape[1]))
        return cls(pattern, dense[rows, columns])

    def __matmul__(self, dense: Tensor) -> Tensor:
        if torch.is_grad_enabled() and (dense.requires_grad or self.values.requires_grad):
            return _Product.apply(self.values, dense, self)
        return self._times(dense)

    def _times(self, dense: Tensor) -> Tensor:
        csr = self.pattern.csr_on(dense.device)
        return sum_rows(dense.detach().contiguous(), csr.columns, csr.pointers, self._values_by_row(dense.device))

    @cached_property
    def transposed(self) -> SparseMatrix:
        return SparseMatrix(self.pattern.transposed, self.values.detach())

    def _values_by_row(self, device: torch.device) -> Tensor:
        if device not in self._by_row:
            values, order = self.values.detach().to(device), self.pattern.csr_on(device).order
            self._by_row[device] = values if order is None else values.index_select(0, order)
        return self._by_row[device]


@dataclass(frozen=True, eq=False)
class Stacked:
    """Fake rows above real ones, which may be sparse and need no gradient."""

    fake: Tensor
    real: Tensor | SparseMatrix

    def __matmul__(self, weights: Tensor) -> Tensor:
        return torch.cat([self.fake @ weights, self.real @ weights])


Rows = Tensor | SparseMatrix | Stacked


def sparse_if_mostly_zeros(x: Tensor) -> Tensor | SparseMatrix:
    return SparseMatrix.from_dense(x) if x.count_nonzero() < SPARSE_BELOW * x.numel() else x


def sum_rows(dense: Tensor, rows: Tensor, pointers: Tensor, weights: Tensor | None = None) -> Tensor:
    """Row i is the weighted sum of `dense[rows[pointers[i]:pointers[i + 1]]]`."""
    if not len(rows):
        return dense.new_zeros(len(pointers) - 1, dense.shape[1])
    # The same product as a CSR tensor gives, and faster on a CPU.
    return torch.embedding_bag(dense, rows, pointers, per_sample_weights=weights, include_last_offset=True)[0]


def row_dots(left: Tensor, left_rows: Tensor, right: Tensor, right_rows: Tensor) -> Tensor:
    """`(left[left_rows] * right[right_rows]).sum(1)`, without the copies, a gradient or a check of the numbers."""
    if not len(left_rows):
        return left.new_zeros(0)
    left, rows, right, columns = (part.detach().contiguous() for part in (left, left_rows, right, right_rows))
    # Autograd reaches this kernel only by repeating a product. It reads no offsets when it is told each entry's row.
    return torch.ops.aten._embedding_bag_per_sample_weights_backward(left, right, columns, rows[:1], rows, 0)


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor, pattern: Pattern) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(left, right)
        rows, columns = pattern.ends_on(left.device)
        return row_dots(left, rows, right, columns)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (left, right), pattern, gradient = context.saved_tensors, context.pattern, gradient.contiguous()
        for_left = SparseMatrix(pattern, gradient) @ right if context.needs_input_grad[0] else None
        for_right = SparseMatrix(pattern.transposed, gradient) @ left if context.needs_input_grad[1] else None
        return for_left, for_right, None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        context.matrix = matrix
        if context.needs_input_grad[0]:
            context.save_for_backward(dense)
        return matrix._times(dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        matrix = context.matrix
        if not context.needs_input_grad[0]:
            return None, matrix.transposed @ gradient, None
        # These values keep their history, so that the product can be differentiated twice.
        transposed = SparseMatrix(matrix.pattern.transposed, matrix.values)
        for_dense = transposed @ gradient if context.needs_input_grad[1] else None
        return matrix.pattern.dots(gradient, *context.saved_tensors), for_dense, None
