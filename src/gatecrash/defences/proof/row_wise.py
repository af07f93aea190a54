"""Rules for operators that read only a row's own entries, given the axis along which the rows lie."""

from math import prod

import torch
from torch import Tensor

from gatecrash.defences.proof.labels import LINK, LOOP, NUMBERING, Labels, Rows, UnprovenError, are_senders
from gatecrash.engine.trace.operation import Operation, listed

MIXES = "pools over all nodes or edges, fake ones too"
MISMATCH = "pairs rows that stand for different nodes or edges"
BY_PLACE = "picks or joins rows by their place"
PRODUCTS = {"mm": "ik kj ij", "mv": "ik k i", "bmm": "bik bkj bij"}
PRODUCTS |= {"addmm": PRODUCTS["mm"], "addmv": PRODUCTS["mv"], "baddbmm": PRODUCTS["bmm"]}
"""The axes of the two factors and of their product."""


def rows_of(labels: Labels, tensor: Tensor) -> Rows | None:
    label = labels[tensor]
    assert label is None or isinstance(label, Rows)
    return label


def values_of(labels: Labels, tensor: Tensor) -> Rows | None:
    """Fake nodes can shift the numbers of real ones, and an index that is computed may name any row."""
    if (rows := rows_of(labels, tensor)) is not None and rows.has_numbers:
        raise UnprovenError(NUMBERING)
    return rows


def require_aligned(labels: Labels, tensor: Tensor, like: Rows, dims: int) -> None:
    """Once it is broadcast to that many axes, the tensor has the same rows, or is the same for all of them."""
    rows, axis = rows_of(labels, tensor), like.axis - (dims - tensor.dim())
    if rows.layout != like.at(axis).layout if rows is not None else axis >= 0 and tensor.shape[axis] != 1:
        raise UnprovenError(MISMATCH)


def common_rows(labels: Labels, tensors: list[Tensor]) -> Rows:
    dims = max(tensor.dim() for tensor in tensors)
    like = next(rows.at(rows.axis + dims - each.dim()) for each in tensors if (rows := rows_of(labels, each)))
    for tensor in tensors:
        require_aligned(labels, tensor, like, dims)
    return like


def moved(labels: Labels, op: Operation, results: list[Rows]) -> list[Rows]:
    """The operator only moves entries, so it moves their roles in the same way."""
    given = {slot: getattr(labels[tensor], "roles", None) for slot, tensor in op.tensors.items()}
    if all(roles is None for roles in given.values()):
        return results
    roles = {
        slot: torch.zeros(op.tensors[slot].shape, dtype=torch.long) if each is None else each.contiguous()
        for slot, each in given.items()
    }
    return [rows.at(rows.axis, each) for rows, each in zip(results, listed(op.call(roles)), strict=True)]


def pointwise(labels: Labels, op: Operation) -> list[Rows]:
    tensors = list(op.tensors.values())
    for tensor in tensors:
        values_of(labels, tensor)
    return [common_rows(labels, tensors)] * len(op.outputs)


def compared(labels: Labels, op: Operation) -> list[Rows]:
    """Whether an edge's two ends are the same node does not depend on how the nodes are numbered."""
    roles = [getattr(labels[tensor], "roles", None) for tensor in op.tensors.values()]
    if len(roles) < 2 or roles[0] is None or roles[1] is None:
        return pointwise(labels, op)
    if labels.numbered(roles[0]) is None or labels.numbered(roles[0]) is not labels.numbered(roles[1]):
        return pointwise(labels, op)
    like = common_rows(labels, list(op.tensors.values()))
    are_ends = are_senders(roles[0]) != are_senders(roles[1])
    return [like.at(like.axis, are_ends * (LOOP if op.name == "eq" else LINK))]


def negated(labels: Labels, op: Operation) -> list[Rows]:
    (like,), roles = pointwise(labels, op), getattr(labels[op.args[0]], "roles", None)
    return [like if roles is None else like.at(like.axis, (roles == LINK) * LOOP + (roles == LOOP) * LINK)]


def copied(labels: Labels, op: Operation) -> list[Rows]:
    rows, before, after = rows_of(labels, op.args[0]), op.args[0].dtype, op.output.dtype
    keeps_values = before == after or {before, after} == {torch.int32, torch.int64}
    return [rows] if rows is not None and keeps_values else pointwise(labels, op)


def filled_like(labels: Labels, op: Operation) -> list[Rows]:
    return [common_rows(labels, [op.args[0]])]


def _across(labels: Labels, op: Operation, otherwise: str) -> list[Rows]:
    like, first = common_rows(labels, list(op.tensors.values())), next(iter(op.tensors.values()))
    given = op["dims"] if op["dim"] is None else op["dim"]
    dims = {dim % first.dim() for dim in ([] if given is None else listed(given))}
    if not dims or like.axis in dims:
        raise UnprovenError(otherwise)
    dropped = sum(dim < like.axis for dim in dims)
    return [like.at(like.axis - dropped * (output.dim() < first.dim())) for output in op.outputs]


def reduced(labels: Labels, op: Operation) -> list[Rows]:
    """An operator that works along the axes which it is told, such as a sum or a sort."""
    pointwise(labels, op)
    return _across(labels, op, MIXES)


def cut(labels: Labels, op: Operation) -> list[Rows]:
    # Python's own slices have been checked, so this end stands for none.
    is_whole = op.name == "slice" and not op["start"] and op["step"] == 1 and (op["end"] is None or op["end"] >= 2**62)
    return moved(labels, op, [common_rows(labels, [op.args[0]])] if is_whole else _across(labels, op, BY_PLACE))


def stacked(labels: Labels, op: Operation) -> list[Rows]:
    like = common_rows(labels, list(op.tensors.values()))
    return moved(labels, op, [like.at(like.axis + (op["dim"] % op.output.dim() <= like.axis))])


def joined(labels: Labels, op: Operation) -> list[Rows]:
    tensors = [tensor for tensor in op.tensors.values() if tensor.numel() or labels[tensor] is not None]
    axis, parts = op["dim"] % op.output.dim(), [rows_of(labels, tensor) for tensor in tensors]
    if not any(rows is not None and rows.axis == axis for rows in parts):
        return moved(labels, op, [common_rows(labels, tensors)])
    spaces = [space_along(rows, tensor, axis).space for rows, tensor in zip(parts, tensors, strict=True)]
    return moved(labels, op, [Rows(labels.joined(spaces), axis)])


def space_along(rows: Rows | None, tensor: Tensor, axis: int) -> Rows:
    """The rows, if there is just one at each place of the axis."""
    if rows is None or rows.axis != axis or tensor.shape[axis] != rows.space.size:
        raise UnprovenError(BY_PLACE)
    return rows


def permuted(labels: Labels, op: Operation) -> list[Rows]:
    like, order = common_rows(labels, [op.args[0]]), list(range(op.output.dim()))
    if op.name == "permute":
        order = [dim % len(order) for dim in op["dims"]]
    else:
        first, second = (0, -1) if op.name == "t" else (op["dim0"], op["dim1"])
        order[first], order[second] = order[second], order[first]
    return moved(labels, op, [like.at(order.index(like.axis))])


def reshaped(labels: Labels, op: Operation) -> list[Rows]:
    """Entries keep their order, so the step from one row to the next says where the rows lie afterwards."""
    tensor, shape = op.args[0], op.output.shape
    like = common_rows(labels, [tensor])
    if op.name == "squeeze" and like.space.least < 2:
        dims = range(tensor.dim()) if op["dim"] is None else listed(op["dim"])
        if like.axis in (dim % tensor.dim() for dim in dims):
            raise UnprovenError("drops the rows' axis where there is one row, so name the axis that it is to drop")
    step = like.inner * prod(tensor.shape[like.axis + 1 :])
    for axis, size in enumerate(shape if tensor.numel() else ()):
        inner, rest = divmod(step, prod(shape[axis + 1 :]))
        if not rest and size % (inner * like.space.size) == 0:
            return moved(labels, op, [Rows(like.space, axis, inner)])
    raise UnprovenError("breaks up the rows")


def expanded(labels: Labels, op: Operation) -> list[Rows]:
    """`repeat` along the rows lays their space end to end with itself."""
    tensor = op.args[0]
    like = common_rows(labels, [tensor])
    axis = like.axis + op.output.dim() - tensor.dim()
    if (times := op.output.shape[axis] // tensor.shape[like.axis]) == 1:
        return moved(labels, op, [like.at(axis)])
    return moved(labels, op, [Rows(labels.joined([space_along(like, tensor, like.axis).space] * times), axis)])


def multiplied(labels: Labels, op: Operation) -> list[Rows]:
    """Even a factor of zero would pass on a fake row's NaN, so no product may sum over rows."""
    *added, left, right = op.tensors.values()
    *factors, product = PRODUCTS[op.name].split()
    given = [(values_of(labels, tensor), axes) for tensor, axes in zip((left, right), factors, strict=True)]
    found = {(rows.space, axes[rows.axis], rows.inner) for rows, axes in given if rows is not None}
    if len(found) != 1 or (letter := next(iter(found))[1]) not in product:
        raise UnprovenError(MIXES if found else MISMATCH)
    if any(rows is None and letter in axes for rows, axes in given):
        raise UnprovenError(MISMATCH)
    like = next(rows for rows, _ in given if rows is not None).at(product.index(letter))
    for tensor in added:
        values_of(labels, tensor)
        require_aligned(labels, tensor, like, len(product))
    return [like]


def bilinear(labels: Labels, op: Operation) -> list[Rows]:
    """With these axes, it is the kernel of `nn.Bilinear`."""
    left, weight, right, *axes = op.args[:7]
    if axes != [[1, 3], [0], [1, 2], [2, 3]] or labels[weight] is not None:
        raise UnprovenError(MIXES)
    for tensor in (left, right):
        values_of(labels, tensor)
    if (like := common_rows(labels, [left, right])).axis:
        raise UnprovenError(MIXES)
    return [like]


def with_weights(labels: Labels, op: Operation) -> list[Rows]:
    """Only one argument has rows, and they lie along an axis that the operator does not read across."""
    tensor = op["self"] if op.name == "searchsorted" else op.args[0]
    others = [each for each in op.tensors.values() if labels[each] is not None]
    if len(others) != 1 or others[0] is not tensor or (like := values_of(labels, tensor)) is None:
        raise UnprovenError(MIXES)
    match op.name:
        case "isin" | "bucketize":
            is_local = True
        case "searchsorted":
            is_local = op.args[0].dim() == 1
        case "native_layer_norm":
            is_local = like.axis < tensor.dim() - len(op["normalized_shape"])
        case "constant_pad_nd":
            is_local = not any(op["pad"][2 * (tensor.dim() - 1 - like.axis) :][:2])
        case "native_batch_norm" | "_native_batch_norm_legit" | "_native_batch_norm_legit_no_training":
            is_local = like.axis != 1 and not op["training"]
        case "predict_proba" if op["estimator"] not in labels.estimators:
            raise UnprovenError("calls an estimator that is no part of the model")
        case _:
            is_local = like.axis == 0
    if not is_local:
        raise UnprovenError(MIXES)
    return [like.at(like.axis)]


def attended(labels: Labels, op: Operation) -> list[Rows]:
    """Attention among the parts of one row, such as a node's layers."""
    (like, *_), dims = pointwise(labels, op), op.output[0].dim()
    if like.axis >= dims - 2 or op["dropout_p"]:
        raise UnprovenError(MIXES)
    return [like]
