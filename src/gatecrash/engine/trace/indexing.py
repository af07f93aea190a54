"""Gathers and scatters. The example's indices show which end of its edge each row reads or is sent to."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Ints
from gatecrash.engine.trace.algebra import Algebra
from gatecrash.engine.trace.formulas import is_all
from gatecrash.engine.trace.layout import Rows, Space, rows_first
from gatecrash.engine.trace.operation import Ledger, Operation, Traced
from gatecrash.engine.trace.row_wise import row_wise
from gatecrash.engine.trace.values import RECEIVER, SENDER, Basis, Value, lowest

aten = torch.ops.aten
REDUCTIONS = {"add": "sum", "max": "amax", "min": "amin"}


class Sent(NamedTuple):
    """One part of a scatter's source. Without an `end`, each row goes to the row of the same node or edge."""

    value: Value
    space: Space
    end: int | None


def gathered(ledger: Ledger, op: Operation) -> list[Traced | None]:
    ends = op.args[1][0] if op.name == "index" and len(op.args[1]) == 1 else None
    if ends is not None and ends.dim() == len(ends) == 2 and isinstance(ledger[ends], Rows):
        # `x[edge_index]` reads both ends at once.
        each = (
            ledger.apply(aten.index.Tensor, op.args[0], [ledger.apply(aten.select.int, ends, 0, end)]) for end in (0, 1)
        )
        return [ledger[ledger.apply(aten.stack.default, list(each))]]
    if (found := _index_along_rows(ledger, op)) is None:
        return row_wise(ledger, op)
    axis, index, positions = found
    source, picking = ledger[op.args[0]], ledger[index]
    if not isinstance(picking, Rows):
        return [ledger.rows_along(op.args[0], axis).taken(positions)]
    is_aligned = source is None and op.args[0].shape[axis] != ledger.num_nodes
    source = ledger.rows_along(op.args[0], axis, picking if is_aligned else None)
    values = []
    for number in range(len(picking.spaces)):
        part, end = _route(ledger, picking, number, source, positions)
        values.append(source.values[part] if end is None else ledger.algebra.gather(source.values[part], end))
    return [picking.holding(values, axis)]


def scattered(ledger: Ledger, op: Operation) -> list[Traced | None]:
    if (found := _index_along_rows(ledger, op)) is None:
        return row_wise(ledger, op)
    (axis, index, positions), base = found, op.args[0]
    if not len(positions):
        return [ledger[base]]
    source = next(op[name] for name in ("src", "source", "values", "value") if op[name] is not None)
    picking = ledger[index] or ledger[source]
    if not isinstance(picking, Rows) or op["alpha"] not in (None, 1):
        raise UnsupportedError("sends rows by their place")
    shape = [len(positions) if each == axis else size for each, size in enumerate(base.shape)]
    if ledger[source] is None:
        source = torch.as_tensor(source, dtype=base.dtype)
        if all(size in (1, wanted) for size, wanted in zip(source.shape[::-1], shape[::-1], strict=False)):
            source = source.broadcast_to(shape) if source.dim() <= len(shape) else source
    if list(source.shape) != shape or (index.dim() > 1 and index.shape != source.shape):
        raise UnsupportedError("sends only some columns")
    messages = ledger.rows_along(source, axis, picking)
    target = ledger.rows_along(
        base, axis, picking if ledger[base] is None and base.shape[axis] % ledger.num_nodes else None
    )

    arriving: list[list[Sent]] = [[] for _ in target.spaces]
    for number, (value, space) in enumerate(zip(messages.values, messages.spaces, strict=True)):
        part, end = _route(ledger, picking, number, target, positions)
        arriving[part].append(Sent(value, space, end))
    adds = op.name.endswith("_add") or op["accumulate"]
    how, counts_base = REDUCTIONS.get(op["reduce"], op["reduce"]) or ("sum" if adds else "put"), op["include_self"]
    values = (
        _reduced(ledger.algebra, how, value, sent, counts_base is not False and how != "put") if sent else value
        for value, sent in zip(target.values, arriving, strict=True)
    )
    return [target.holding(values)]


def counted(ledger: Ledger, op: Operation) -> list[Traced | None]:
    """`bincount` is a scatter."""
    index, output = op.args[0], op.output
    weights = torch.ones(len(index), dtype=output.dtype) if op["weights"] is None else op["weights"]
    return [ledger[ledger.apply(aten.index_add.default, weights.new_zeros(len(output)), 0, index, weights)]]


def _index_along_rows(ledger: Ledger, op: Operation) -> tuple[int, Tensor, Ints] | None:
    """The axis, the index and its positions, unless the index is data, or picks within each row."""
    tensor = op.args[0]
    if op["indices"] is not None and op.name != "embedding":
        given = [(axis, index) for axis, index in enumerate(op["indices"]) if index is not None]
        axis, index = given[0]
        if len(given) > 1 or index.dim() != 1:
            return None
    elif op.name in ("embedding", "take"):
        axis, index = 0, op.args[1]
        if index.dim() != 1 or tensor.dim() != 1 + (op.name == "embedding"):
            return None
    else:
        axis, index = op["dim"] % max(tensor.dim(), 1), op["index"]
    rows, picking = ledger[tensor], ledger[index]
    is_data = any(value.basis > Basis.NUMBERING for value in ledger.values_in(index))
    is_within = isinstance(rows, Rows) and not rows.lie_along(axis)
    if is_data or is_within or not index.dim() or (index.dtype == torch.bool and picking is not None):
        return None
    if rows is None and picking is None and tensor.shape[axis] != ledger.num_nodes:
        return None
    if index.dtype == torch.bool:
        return axis, index, np.flatnonzero(index.numpy())
    if not index.numel():
        return axis, index, np.empty(0, dtype=np.int64)
    lines = rows_first(index, axis if index.dim() > 1 else 0)
    lines = lines.reshape(len(lines), -1)
    if (lines != lines[:, :1]).any() or (op.name == "gather" and index.shape[1:] != tensor.shape[1:]):
        return None
    return axis, index, lines[:, 0].long().numpy() % tensor.shape[axis]


def _route(ledger: Ledger, picking: Rows, number: int, picked: Rows, positions: Ints) -> tuple[int, int | None]:
    """The part that one part of an index points into, and the end of each edge that it points to."""
    chosen = picking.part == number
    items, space, parts = picking.item[chosen], picking.spaces[number], picked.part[positions[chosen]]
    found, other = picked.item[positions[chosen]], picked.spaces[parts[0]]
    if (parts == parts[0]).all() and space.kind != "other":
        if other.kind == space.kind and other.masks <= space.masks and np.array_equal(found, items):
            return int(parts[0]), None
        for end in (RECEIVER, SENDER) if other == Space("nodes") and space.kind != "nodes" else ():
            if np.array_equal(found, ledger.ends[end, items]):
                return int(parts[0]), end
    raise UnsupportedError("follows something other than the graph's edges")


def _reduced(algebra: Algebra, how: str, base: Value, arriving: list[Sent], counts_base: bool) -> Value:
    def each(over_edges: Any, nothing: float, values: list[Value]) -> list[Value]:
        return [
            algebra.where(sent.space.ordered_masks, value, algebra.full(nothing, value))
            if sent.end is None
            else over_edges(value, sent.space.kind, sent.space.ordered_masks, sent.end)
            for value, sent in zip(values, arriving, strict=True)
        ]

    values = [sent.value for sent in arriving]
    if how in ("amax", "amin") and base.dtype.is_floating_point:

        def signed(value: Value) -> Value:
            return value if how == "amax" else algebra.call(torch.neg, value)

        parts = each(algebra.largest, lowest(base.dtype), list(map(signed, values))) + [signed(base)] * counts_base
        largest = reduce(lambda first, second: algebra.call(torch.maximum, first, second), parts)
        return signed(largest if counts_base else algebra.or_else(largest, _narrowed(algebra, signed(base))))
    if how == "put" and len(arriving) == 1 and arriving[0].end is None:
        return algebra.where(arriving[0].space.ordered_masks, values[0], base)
    if how == "put" and [sent.space for sent in arriving] == [Space("loops")]:
        arriving, how = [arriving[0]._replace(space=Space("last loops"))], "sum"
    if how not in ("sum", "mean"):
        raise UnsupportedError("keeps a product, or whichever row comes last")
    total = reduce(algebra.add, each(algebra.total, 0, values) + [base] * counts_base)
    if how == "sum" and counts_base:
        return total
    one = algebra.full(1, base)
    count = reduce(algebra.add, each(algebra.total, 0, [one] * len(values)) + [one] * counts_base)
    total = total if how == "sum" else algebra.call(torch.div, total, algebra.call(_at_least_one, count))
    return algebra.call(_where_any, count, total, base)


def _narrowed(algebra: Algebra, base: Value) -> Value:
    """Zeros of any shape are the same zeros, so that a softmax's shift is recognised as its peak."""
    return algebra.full(0, base) if is_all(base, 0) else base


def _at_least_one(count: Tensor) -> Tensor:
    return count.clamp(min=1)


def _where_any(count: Tensor, total: Tensor, base: Tensor) -> Tensor:
    return torch.where(count > 0, total, base)
