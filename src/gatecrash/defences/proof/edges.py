"""Rules for gathers, scatters and sparse products: the only steps in which one row may read another."""

import torch
from torch import Tensor

from gatecrash.defences.proof.labels import NUMBERING, Labels, Matrix, Rows, UnprovenError, are_senders, positions_in
from gatecrash.defences.proof.row_wise import (
    BY_PLACE,
    MISMATCH,
    MIXES,
    common_rows,
    pointwise,
    require_aligned,
    rows_of,
    space_along,
    values_of,
)
from gatecrash.engine.trace.operation import Operation

BACKWARDS = (
    "passes values against an edge's direction, as a count of a sender's out-degree does, so a fake node is heard by "
    "its senders"
)
DATA_SHAPE = "gives an output whose shape depends on the data"
ENTRY_BY_ENTRY = ("gather", "scatter", "scatter_add", "scatter_reduce")
"""Their index has an entry for each value that they move."""


def masks_rows(labels: Labels, mask: Tensor) -> bool:
    rows = labels[mask]
    return mask.dtype == torch.bool and isinstance(rows, Rows) and mask.shape == (rows.space.size,)


def kept_by(labels: Labels, mask: Tensor) -> Tensor:
    """The positions of the rows that pass. Whether one does depends on that row alone."""
    rows = labels[mask]
    assert isinstance(rows, Rows)
    positions = torch.arange(len(mask))
    label = Rows(labels.filtered(mask, rows), 0, roles=positions_in(rows.space))
    labels.mark(positions, label, ("kept", labels.formula(mask)))
    return positions


def gathered(labels: Labels, op: Operation) -> list[Rows]:
    if op.name == "index" and len(op["indices"]) == 2 and all(each is not None for each in op["indices"]):
        return _one_entry_each(labels, op.args[0], *op["indices"])
    table, (dim, index) = op.args[0], _index_of(labels, op)
    source, picking = rows_of(labels, table), rows_of(labels, index)
    if picking is None:
        assert source is not None
        if source.axis == dim or op.name == "gather":
            raise UnprovenError(BY_PLACE)
        axis = source.axis + (op.output.dim() - table.dim()) * (dim < source.axis)
        return [source.at(axis, None if source.roles is None else op.call({(0, None): source.roles}))]
    if op.name == "gather" and picking.axis != dim:
        return _within_rows(labels, op, table)
    result = picking.at(picking.axis + dim * (op.name != "gather"))
    if not picking.has_numbers:
        if source is not None:
            raise UnprovenError("looks rows up by an index that is not an edge's end")
        return [result]
    if source is None:
        raise UnprovenError(NUMBERING)
    _require_numbers_of(labels, picking.roles, table, dim)
    if source.roles is None:
        return [result]
    if picking.roles is None or are_senders(picking.roles).any():
        raise UnprovenError(NUMBERING)
    roles = op.call({(0, None): source.roles})
    # A self-loop's sender is its receiver.
    return [result.at(result.axis, roles if picking.space.has_sender.any() else roles - are_senders(roles).long())]


def scattered(labels: Labels, op: Operation) -> list[Rows]:
    base = op.args[0]
    sent = [tensor for slot, tensor in op.tensors.items() if slot[0] == (2 if op.name == "index_put" else 3)]
    if op.name == "index_put" and _fills_a_mask(labels, op):
        return pointwise(labels, op)
    dim, index = _index_of(labels, op)
    target, picking = values_of(labels, base), rows_of(labels, index)
    if target is None or index.dim() != (base.dim() if op.name in ENTRY_BY_ENTRY else 1):
        raise UnprovenError(MIXES)
    if picking is None:
        if target.axis == dim or op.name in ENTRY_BY_ENTRY:
            raise UnprovenError(BY_PLACE)
        like = target
    elif op.name in ENTRY_BY_ENTRY and picking.axis != dim:
        return _within_rows(labels, op, base)
    else:
        _require_receivers(labels, picking.roles, base, dim)
        like = picking.at(dim)
    for tensor in sent:
        values_of(labels, tensor)
        require_aligned(labels, tensor, like, base.dim())
    return [target.at(target.axis)]


def counted(labels: Labels, op: Operation) -> list[Rows]:
    """`bincount` is a scatter, if it is told the number of rows."""
    picking = rows_of(labels, op.args[0])
    space = None if picking is None else labels.numbered(picking.roles)
    if picking is None or space is None or op["minlength"] != space.size:
        raise UnprovenError(DATA_SHAPE)
    _require_direction(labels, picking.roles)
    if op["weights"] is not None:
        values_of(labels, op["weights"])
        require_aligned(labels, op["weights"], picking, 1)
    return [Rows(space, 0)]


def as_matrix(labels: Labels, op: Operation) -> list[Matrix]:
    ends, values = rows_of(labels, op["indices"]), op["values"]
    if ends is None or ends.roles is None or ends.axis != 1 or values.dim() != 1 or op.output.dim() != 2:
        raise UnprovenError("makes a sparse matrix that is not one of the edges")
    if op["is_coalesced"]:
        raise UnprovenError("takes the edges as sorted, which new ones are not")
    values_of(labels, values)
    require_aligned(labels, values, ends, 2)
    if [getattr(labels.numbered(roles), "size", None) for roles in ends.roles] != list(op.output.shape):
        raise UnprovenError(DATA_SHAPE)
    return [Matrix(ends.roles)]


def on_matrix(labels: Labels, op: Operation) -> list[Matrix] | list[Rows]:
    """Only the stored entries are multiplied, so a fake row's NaN goes no further than its edges."""
    *added, first = list(op.tensors.values())[: 1 + ("addmm" in op.name)]
    if not isinstance(matrix := labels[first], Matrix):
        raise UnprovenError(MIXES)
    if op.name in ("_coalesce", "detach", "clone", "_to_copy", "alias", "_to_sparse_csr"):
        return [matrix]
    if op.name == "t" or (op.name == "transpose" and (op["dim0"] - op["dim1"]) % 2):
        return [Matrix(matrix.ends.flip(0))]
    if op.name == "_sparse_sum" and len(op["dim"] or ()) == 1:
        receivers = matrix.ends[1 - op["dim"][0] % 2]
    elif op.name in ("mm", "addmm", "_sparse_addmm") and isinstance(labels[dense := op.args[len(added) + 1]], Rows):
        receivers = matrix.ends[0]
        values_of(labels, dense)
        _require_numbers_of(labels, matrix.ends[1], dense, 0)
    else:
        raise UnprovenError("is not known to be local on a sparse matrix")
    _require_direction(labels, receivers)
    space = labels.numbered(receivers)
    assert space is not None
    for tensor in added:
        values_of(labels, tensor)
        require_aligned(labels, tensor, Rows(space, 0), 2)
    return [Rows(space, 0)]


def _index_of(labels: Labels, op: Operation) -> tuple[int, Tensor]:
    if op.name == "embedding":
        return 0, op.args[1]
    if op.name not in ("index", "index_put"):
        return op["dim"] % max(op.args[0].dim(), 1), op["index"]
    (dim, index), *others = ((dim, index) for dim, index in enumerate(op["indices"]) if index is not None)
    if index.dtype in (torch.bool, torch.uint8) and (labels[index] is not None or index.dim() != 1):
        raise UnprovenError(DATA_SHAPE)
    if others:
        raise UnprovenError("takes several indices at once")
    return dim, index


def _fills_a_mask(labels: Labels, op: Operation) -> bool:
    (mask, *others), value = op["indices"], op["values"]
    return not others and mask.dtype == torch.bool and mask.shape == op.args[0].shape and not value.dim()


def _one_entry_each(labels: Labels, table: Tensor, index: Tensor, columns: Tensor) -> list[Rows]:
    """As in `scores[torch.arange(n), classes]`."""
    _require_numbers_of(labels, getattr(labels[index], "roles", None), table, 0)
    if columns.dtype in (torch.bool, torch.uint8):
        raise UnprovenError(DATA_SHAPE)
    for tensor in (table, columns):
        values_of(labels, tensor)
    return [common_rows(labels, [index, columns])]


def _within_rows(labels: Labels, op: Operation, table: Tensor) -> list[Rows]:
    """The index picks among a row's own entries."""
    if labels[table] is None:
        raise UnprovenError(BY_PLACE)
    pointwise(labels, op)
    return [common_rows(labels, [table])]


def _require_numbers_of(labels: Labels, roles: Tensor | None, table: Tensor, dim: int) -> None:
    if (space := labels.numbered(roles)) is None:
        raise UnprovenError("follows an index that is not an edge's end")
    if space_along(rows_of(labels, table), table, dim).space is not space:
        raise UnprovenError(MISMATCH)


def _require_receivers(labels: Labels, roles: Tensor | None, table: Tensor, dim: int) -> None:
    _require_numbers_of(labels, roles, table, dim)
    _require_direction(labels, roles)


def _require_direction(labels: Labels, roles: Tensor | None) -> None:
    if labels.one_way and roles is not None and are_senders(roles).any():
        raise UnprovenError(BACKWARDS)
