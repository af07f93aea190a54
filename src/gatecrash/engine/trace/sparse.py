"""Sparse matrices are followed as lists of entries, and their products as gathers and scatters."""

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError
from gatecrash.engine.trace.layout import Rows
from gatecrash.engine.trace.operation import Entries, Ledger, Operation, Traced
from gatecrash.engine.trace.values import NODE_NUMBERS

aten = torch.ops.aten
SAME_MATRIX = {"_coalesce", "_coalesced", "_to_sparse", "_to_sparse_csr", "_to_sparse_csc", "clone", "alias"}
SAME_VALUES = {"_to_copy", "detach"}
REDUCTIONS = {"max": "amax", "min": "amin"}


def on_sparse(ledger: Ledger, op: Operation) -> list[Traced | None]:
    """Any operation that takes or gives a sparse tensor."""
    apply, name = ledger.apply, op.name
    if name == "_sparse_coo_tensor_with_dims_and_tensors" and op.output.dim() == op.output.sparse_dim() == 2:
        rows, columns = (apply(aten.select.int, op["indices"], 0, axis) for axis in (0, 1))
        return [Entries(rows, columns, op["values"])]
    if (
        name == "sparse_compressed_tensor"
        and op.output.layout in (torch.sparse_csr, torch.sparse_csc)
        and op.output.dim() == 2
    ):
        compressed = torch.repeat_interleave(op.args[0].diff())
        ledger[compressed] = _numbered_like(ledger, op.args[1])
        rows, columns = (compressed, op.args[1])[:: 1 if op.output.layout == torch.sparse_csr else -1]
        return [Entries(rows, columns, op.args[2])]
    if name in ("mm", "_sparse_addmm", "addmm", "_sparse_mm_reduce_impl"):
        return [ledger[_product(ledger, op)], *[NODE_NUMBERS] * (len(op.outputs) - 1)]

    if not isinstance(matrix := op.args[0], Tensor):
        raise UnsupportedError("is not followed on sparse tensors")
    entries = _entries(ledger, matrix)
    if name in SAME_MATRIX:
        return [entries]
    if name in SAME_VALUES:
        return [entries._replace(values=apply(op.function, entries.values, **_dtype_of(op)))]
    if name in ("mul", "div") and not (isinstance(op.args[1], Tensor) and op.args[1].dim()) and not op.kwargs:
        return [entries._replace(values=apply(op.function, entries.values, op.args[1]))]
    if name == "t" or (name == "transpose" and (op["dim0"] - op["dim1"]) % 2):
        return [Entries(entries.columns, entries.rows, entries.values)]
    if name == "add" and not op.kwargs:
        pairs = zip(entries, _entries(ledger, op.args[1]), strict=True)
        return [Entries(*(apply(aten.cat.default, list(pair)) for pair in pairs))]
    if name in ("_sparse_sum", "sum") and len(op["dim"] or ()) == 1 and not op["keepdim"]:
        index = entries.columns if op["dim"][0] % 2 == 0 else entries.rows
        return [
            ledger[apply(aten.index_add.default, entries.values.new_zeros(len(op.output)), 0, index, entries.values)]
        ]
    if name in ("values", "_values", "indices", "_indices", "col_indices"):
        rows, columns, values = _as_stored(ledger, matrix, entries)
        parts = {"values": values, "indices": apply(aten.stack.default, [rows, columns]), "col_indices": columns}
        return [ledger[parts[name.lstrip("_")]]]
    if name == "crow_indices":
        return [NODE_NUMBERS]
    raise UnsupportedError("is not followed on a sparse tensor")


def densified(ledger: Ledger, op: Operation) -> list[Traced | None]:
    """A sparse vector, such as a matrix's sums, is followed as a dense one from the start."""
    if not isinstance(rows := ledger[op.args[0]], Rows):
        raise UnsupportedError("makes a dense matrix of all pairs of nodes")
    return [rows]


def paired_dots(ledger: Ledger, op: Operation) -> list[Traced | None]:
    """The kernel behind `core.sparse.row_dots`."""
    left, right, right_rows, _, left_rows = op.args[:5]
    ends = (ledger.apply(aten.index_select.default, *end) for end in ((left, 0, left_rows), (right, 0, right_rows)))
    return [ledger[ledger.apply(aten.sum.dim_IntList, ledger.apply(aten.mul.Tensor, *ends), [1])]]


def _dtype_of(op: Operation) -> dict[str, torch.dtype]:
    return {"dtype": op.output.dtype} if op.name == "_to_copy" else {}


def _entries(ledger: Ledger, matrix: Tensor) -> Entries:
    if isinstance(entries := ledger[matrix], Entries):
        return entries
    if entries is not None or matrix.layout == torch.strided or matrix.dim() != 2:
        raise UnsupportedError("is given a matrix that was not made from the edges")
    matrix = matrix.to_sparse().coalesce()
    return Entries(matrix.indices()[0], matrix.indices()[1], matrix.values())


def _product(ledger: Ledger, op: Operation) -> Tensor:
    apply, is_added = ledger.apply, "addmm" in op.name
    matrix, dense = op.args[is_added : is_added + 2]
    entries, how = _entries(ledger, matrix), op["reduce"] or "sum"
    if dense.layout != torch.strided or op["alpha"] not in (None, 1) or op["beta"] not in (None, 0, 1):
        raise UnsupportedError("multiplies two sparse matrices, or scales the product")
    if how != "sum":
        entries = _as_stored(ledger, matrix, entries)
    sent = apply(aten.index_select.default, dense, 0, entries.columns)
    messages = apply(aten.mul.Tensor, apply(aten.unsqueeze.default, entries.values, 1), sent)
    base = op.args[0] if op["beta"] == 1 else torch.zeros_like(op.outputs[0])
    if how == "sum":
        return apply(aten.index_add.default, base, 0, entries.rows, messages)
    index = apply(aten.expand.default, apply(aten.unsqueeze.default, entries.rows.long(), 1), messages.shape)
    return apply(aten.scatter_reduce.two, base, 0, index, messages, REDUCTIONS.get(how, how), include_self=False)


def _as_stored(ledger: Ledger, matrix: Tensor, entries: Entries) -> Entries:
    """In the order in which the matrix holds them."""
    stored = (matrix if matrix.layout == torch.sparse_coo else matrix.to_sparse())._indices().numpy()
    if matrix.layout == torch.sparse_csc or stored.shape[1] != len(entries.values):
        raise UnsupportedError("reads entries that were merged")
    order = np.empty(len(entries.values), dtype=np.int64)
    order[np.lexsort(stored)] = np.lexsort([entries.rows.numpy(), entries.columns.numpy()])
    return Entries(*(ledger.apply(aten.index_select.default, part, 0, torch.from_numpy(order)) for part in entries))


def _numbered_like(ledger: Ledger, tensor: Tensor) -> Traced:
    rows = ledger[tensor]
    return rows.holding([NODE_NUMBERS] * len(rows.spaces)) if isinstance(rows, Rows) else NODE_NUMBERS
