"""Sparse matrices whose product with a dense one is fast forwards and backwards."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gatecrash.core.arrays import Ints, group_pointers, stable_order

SPARSE_BELOW = 0.1


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where a matrix's entries are, in any order. Repeated entries add up."""

    rows: Ints
    columns: Ints
    shape: tuple[int, int]

    @cached_property
    def transposed(self) -> "Pattern":
        return Pattern(self.columns, self.rows, (self.shape[1], self.shape[0]))

    @cached_property
    def csr(self) -> tuple[Tensor, Tensor, Tensor]:
        """Row pointers, columns, and the order that sorts the entries by row."""
        order = stable_order(self.rows)
        pointers = torch.from_numpy(group_pointers(self.rows, self.shape[0]))
        return pointers, torch.from_numpy(self.columns[order]), torch.from_numpy(order)

    def repeated(self, copies: int) -> "Pattern":
        """Interleaved copies: entry (i, j) becomes (i·copies + c, j·copies + c), one per attention head."""
        rows, columns = ((ends[:, None] * copies + np.arange(copies)).ravel() for ends in (self.rows, self.columns))
        return Pattern(rows, columns, (self.shape[0] * copies, self.shape[1] * copies))


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """`matrix @ dense` is differentiable in `dense` and in the matrix's values."""

    pattern: Pattern
    values: Tensor

    @classmethod
    def from_dense(cls, dense: Tensor) -> "SparseMatrix":
        rows, columns = dense.nonzero(as_tuple=True)
        return cls(Pattern(rows.numpy(), columns.numpy(), (len(dense), dense.shape[1])), dense[rows, columns])

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self.values, dense, self)

    @cached_property
    def transposed(self) -> "SparseMatrix":
        return SparseMatrix(self.pattern.transposed, self.values.detach())

    @cached_property
    def _values_by_row(self) -> Tensor:
        return self.values.detach().index_select(0, self.pattern.csr[2])


def sparse_if_mostly_zeros(x: Tensor) -> Tensor | SparseMatrix:
    return SparseMatrix.from_dense(x) if x.count_nonzero() < SPARSE_BELOW * x.numel() else x


def _multiply(pattern: Pattern, values_by_row: Tensor, dense: Tensor) -> Tensor:
    if not len(values_by_row):
        return dense.new_zeros(pattern.shape[0], dense.shape[1])
    pointers, columns, _ = pattern.csr
    # The same product as a CSR tensor gives, and faster on a CPU.
    return embedding_bag(
        columns,
        dense.detach().contiguous(),
        pointers,
        mode="sum",
        per_sample_weights=values_by_row,
        include_last_offset=True,
    )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        context.matrix = matrix
        if context.needs_input_grad[0]:
            context.save_for_backward(dense)
        return _multiply(matrix.pattern, matrix._values_by_row, dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        matrix = context.matrix
        for_values = for_dense = None
        if context.needs_input_grad[0]:
            for_values = torch.zeros_like(matrix.values)
            if len(for_values):
                with torch.enable_grad():
                    values = matrix._values_by_row.detach().requires_grad_()
                    product = _multiply(matrix.pattern, values, context.saved_tensors[0])
                for_values.index_copy_(0, matrix.pattern.csr[2], *torch.autograd.grad(product, values, gradient))
        if context.needs_input_grad[1]:
            for_dense = matrix.transposed @ gradient
        return for_values, for_dense, None
