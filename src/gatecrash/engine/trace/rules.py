"""Which rule reads each operator, and what stands for an operation that no rule can read."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError
from gatecrash.engine.trace import indexing, rearranging, row_wise, sparse
from gatecrash.engine.trace.layout import Rows, as_given
from gatecrash.engine.trace.operation import Ledger, Operation, Slot, Traced, listed
from gatecrash.engine.trace.values import Basis, Unknown, Value, Whole, pooling, unknown

Rule = Callable[[Ledger, Operation], list[Traced | None]]
"""What stands for each of the operation's outputs. None is a plain tensor."""


def _plain(ledger: Ledger, op: Operation) -> list[Traced | None]:
    return [None]


_NAMES: dict[Rule, str] = {
    _plain: "new_zeros new_ones new_full new_empty zeros_like ones_like full_like empty_like zero",
    row_wise.arithmetic: "add sub mul div exp",
    row_wise.linear: "mm addmm",
    row_wise.summed: "sum",
    row_wise.detached: "detach",
    row_wise.compared: "eq ne",
    row_wise.copied: "copy",
    rearranging.reshaped: "view _unsafe_view",
    rearranging.joined: "cat",
    rearranging.repeated: "repeat",
    rearranging.cut: "slice split split_with_sizes",
    rearranging.in_sorted_order: "sort",
    indexing.gathered: "index_select index gather take embedding",
    indexing.scattered: "scatter scatter_add scatter_reduce index_add index_reduce index_copy index_put",
    indexing.counted: "bincount",
    sparse.densified: "_to_dense",
    sparse.paired_dots: "_embedding_bag_per_sample_weights_backward",
}
RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}
"""Any other operator is tried as one that works row by row."""

ONLY_MOVE = (rearranging.reshaped, rearranging.joined, rearranging.repeated, rearranging.cut, indexing.gathered)


def read(ledger: Ledger, op: Operation) -> list[Traced | None]:
    rule = RULES.get(op.name, row_wise.row_wise)
    tensors = [each for each in (*op.tensors.values(), *op.outputs) if isinstance(each, Tensor)]
    if rule not in (_plain, sparse.densified) and any(tensor.layout != torch.strided for tensor in tensors):
        rule = sparse.on_sparse
    values = [value for tensor in op.tensors.values() for value in ledger.values_in(tensor)]
    is_late = any(isinstance(value, Whole) for value in values)
    try:
        if rule is not _plain and is_late:
            raise UnsupportedError("needs all nodes")
        return rule(ledger, op)
    except UnsupportedError as error:
        mixes = rule not in ONLY_MOVE and not is_late
        if (wholes := _over_all_nodes(ledger, op, mixes)) is not None:
            return wholes
        pools = mixes and _pools(ledger, op)
        return [unknown(pooling(op.name) if pools else f"`{op.name}` {error}", values, pools)] * len(op.outputs)


def _pools(ledger: Ledger, op: Operation) -> bool:
    """Whether it makes a few numbers of many rows' features."""
    given = [rows for tensor in op.tensors.values() if isinstance(rows := ledger[tensor], Rows)]
    if len(given) < len(op.tensors):
        return False
    counts = [len(rows) for rows in given if any(value.basis == Basis.FEATURES for value in rows.values)]
    output = op.outputs[0]
    return (
        bool(counts)
        and isinstance(output, Tensor)
        and all(size % ledger.num_nodes and size % counts[0] for size in output.shape)
    )


def _over_all_nodes(ledger: Ledger, op: Operation, mixes: bool) -> list[Traced | None] | None:
    """The operation on every node at once, if it reads no edge."""
    inputs: dict[Slot, tuple[Value, int, int]] = {}
    for slot, tensor in op.tensors.items():
        traced, count = ledger[tensor], ledger.num_nodes
        if traced is None and count in tensor.shape and tensor.layout == torch.strided:
            traced = ledger.rows_along(tensor, tensor.shape.index(count))
        if isinstance(traced, Whole):
            inputs[slot] = traced, 0, 1
        elif isinstance(traced, Rows) and traced.are_the_nodes and not isinstance(traced.values[0], Unknown):
            inputs[slot] = traced.values[0], traced.axis, traced.fold
        elif (
            traced is not None
            or tensor.layout != torch.strided
            or (not tensor.is_floating_point() and tensor.numel() > 1)
        ):
            # A plain index or sparse matrix may be the edges, back from outside PyTorch.
            return None
    if not all(isinstance(output, Tensor) and output.layout == torch.strided for output in op.outputs):
        return None
    template, values = op.template(), tuple(value for value, _, _ in inputs.values())
    weights = {slot: tensor.detach().clone() for slot, tensor in op.tensors.items() if slot not in inputs}
    sizes = [slot for slot, leaf in op.leaves.items() if type(leaf) is int and leaf == ledger.num_nodes]

    def picking(number: int) -> Callable[..., Tensor]:
        def run(count: int, *tensors: Tensor) -> Tensor:
            changes: dict[Slot, Any] = dict.fromkeys(sizes, count) | dict(
                zip([*inputs, *weights], tensors, strict=True)
            )
            changes |= {slot: as_given(changes[slot], axis, fold) for slot, (_, axis, fold) in inputs.items()}
            if "view" in template.name:
                changes[0, None] = changes[0, None].contiguous()
            return listed(template.call(changes))[number]

        return run

    return [
        Whole((), output.dtype, values, name=op.name, run=picking(number), weights=tuple(weights.values()), mixes=mixes)
        for number, output in enumerate(op.outputs)
    ]
