"""Rows that are a constant plus fixed multiples of live rows.

Placing rows, scaling them, adding them and summing them over edges all keep that form. So a whole normalised sum, with
its self-loops and its bias, costs a step one sparse product.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.sparse import Pattern, SparseMatrix


class Register(NamedTuple):
    """The result of an operation on the tape."""

    number: int


class Entries(NamedTuple):
    """Row `rows[i]` gets `weights[i]` times the row `columns[i]` of a register that has `size` rows."""

    size: int
    rows: Ints
    columns: Ints
    weights: Floats

    def joined(self, other: Entries) -> Entries:
        rows, columns = np.append(self.rows, other.rows), np.append(self.columns, other.columns)
        return Entries(self.size, rows, columns, np.append(self.weights, other.weights))

    @property
    def is_diagonal(self) -> bool:
        return len(self.rows) == self.size and bool(
            (self.rows == np.arange(self.size)).all() and (self.rows == self.columns).all()
        )


@dataclass(frozen=True, eq=False)
class Affine:
    count: int
    parts: dict[Register, Entries]
    constant: Tensor | None = None

    @classmethod
    def of(cls, rows: Affine | Register | Tensor, count: int) -> Affine:
        if isinstance(rows, Register):
            return cls(count, {rows: Entries(count, np.arange(count), np.arange(count), np.ones(count))})
        return rows if isinstance(rows, Affine) else cls(count, {}, rows)

    @property
    def is_sum(self) -> bool:
        """Whether a row has several entries of one register."""
        return any(np.bincount(part.rows).max(initial=0) > 1 for part in self.parts.values())

    def __add__(self, other: Affine) -> Affine:
        parts = self.parts | other.parts
        for register in self.parts.keys() & other.parts.keys():
            parts[register] = self.parts[register].joined(other.parts[register])
        constants = [each for each in (self.constant, other.constant) if each is not None]
        return Affine(self.count, parts, sum(constants[1:], constants[0]) if constants else None)

    def scaled(self, scale: Tensor) -> Affine:
        """By one number for each row."""
        factors = scale.flatten().double().numpy()
        parts = {key: part._replace(weights=part.weights * factors[part.rows]) for key, part in self.parts.items()}
        return Affine(self.count, parts, None if self.constant is None else self.constant * scale)

    def placed(self, positions: Ints, others: Tensor | None) -> Affine:
        """Row i of the result is row `positions[i]`, each at most once, or where that is -1 the row of `others`."""
        taken, new = np.flatnonzero(positions >= 0), np.full(self.count, -1)
        new[positions[taken]] = taken
        parts = {}
        for register, part in self.parts.items():
            kept = np.flatnonzero((rows := new[part.rows]) >= 0)
            parts[register] = Entries(part.size, rows[kept], part.columns[kept], part.weights[kept])
        own = None if self.constant is None else self.constant.index_select(0, torch.from_numpy(positions[taken]))
        if others is None:
            return Affine(len(positions), parts, own)
        places = torch.from_numpy(taken)
        return Affine(
            len(positions),
            parts,
            others.index_fill_(0, places, 0) if own is None else others.index_copy_(0, places, own),
        )

    def times(self, matrix: SparseMatrix) -> Affine | None:
        """`matrix @ self`, unless it is a sum already, whose entries that would multiply."""
        if self.is_sum:
            return None
        pattern, values, parts = matrix.pattern, matrix.values.double().numpy(), {}
        for register, part in self.parts.items():
            entry = np.full(self.count, -1)
            entry[part.rows] = np.arange(len(part.rows))
            read = np.flatnonzero((entry := entry[pattern.columns]) >= 0)
            parts[register] = Entries(
                part.size, pattern.rows[read], part.columns[entry[read]], values[read] * part.weights[entry[read]]
            )
        if self.constant is None:
            return Affine(pattern.shape[0], parts)
        return Affine(pattern.shape[0], parts, (matrix @ self.constant.flatten(1)).view(-1, *self.constant.shape[1:]))

    def function(self) -> tuple[Callable[..., Tensor], list[Register | Tensor]]:
        """What computes the rows, and its inputs."""
        products = [_product(part, self.count) for part in self.parts.values()]

        def run(*inputs: Tensor) -> Tensor:
            total = products[0](inputs[0])
            is_fresh = total is not inputs[0]
            for number, rows in enumerate(inputs[1:], 1):
                term = products[number](rows) if number < len(products) else rows
                total, is_fresh = total.add_(term) if is_fresh else total + term, True
            return total

        return run, [*self.parts, *([] if self.constant is None else [self.constant])]


def _product(part: Entries, count: int) -> Callable[[Tensor], Tensor]:
    if count == part.size and part.is_diagonal and (part.weights == 1).all():
        return lambda rows: rows
    pattern = Pattern(part.rows, part.columns, (count, part.size))
    matrices = cache(lambda dtype: SparseMatrix(pattern, torch.from_numpy(part.weights).to(dtype)))

    def product(rows: Tensor) -> Tensor:
        matrix = matrices(rows.dtype)
        return matrix @ rows if rows.dim() == 2 else (matrix @ rows.flatten(1)).view(count, *rows.shape[1:])

    return product
