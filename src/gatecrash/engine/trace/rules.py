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
    rearranging.reshaped: "view _unsafe_view squeeze unsqueeze",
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

_MIXING = """
    sum mean amax amin max min std var std_mean var_mean logsumexp linalg_vector_norm median cumsum
    _softmax _log_softmax native_batch_norm _native_batch_norm_legit native_layer_norm native_group_norm
    _scaled_dot_product_flash_attention_for_cpu
"""
MIXING = set(_MIXING.split())
"""Where one of these does not work row by row, each node sways the others."""


def read(ledger: Ledger, op: Operation) -> list[Traced | None]:
    rule = RULES.get(op.name, row_wise.row_wise)
    tensors = [each for each in (*op.tensors.values(), *op.outputs) if isinstance(each, Tensor)]
    if rule not in (_plain, sparse.densified) and any(tensor.layout != torch.strided for tensor in tensors):
        rule = sparse.on_sparse
    values = [value for tensor in op.tensors.values() for value in ledger.values_in(tensor)]
    try:
        if rule is not _plain and any(isinstance(value, Whole) for value in values):
            raise UnsupportedError("needs all nodes")
        return rule(ledger, op)
    except UnsupportedError as error:
        mixes = _mixes_nodes(ledger, op)
        if (wholes := _over_all_nodes(ledger, op, mixes)) is not None:
            return wholes
        pools = mixes and any(value.basis == Basis.FEATURES for value in values)
        return [unknown(pooling(op.name) if pools else f"`{op.name}` {error}", values, pools)] * len(op.outputs)


def _mixes_nodes(ledger: Ledger, op: Operation) -> bool:
    """A scatter does if it sends every node to one row, as a pooling does. So does a convolution along sorted nodes."""
    given = [ledger[tensor] for tensor in op.tensors.values() if ledger[tensor] is not None]
    if op.name == "convolution" and isinstance(given[0], Whole):
        return True
    if not all(isinstance(rows, Rows) and any(space.kind == "nodes" for space in rows.spaces) for rows in given):
        return False
    if RULES.get(op.name) is indexing.scattered:
        return op["index"] is not None and ledger[op["index"]] is None and not op["index"].any()
    return op.name in MIXING and op["attn_mask"] is None


def _over_all_nodes(ledger: Ledger, op: Operation, mixes: bool) -> list[Traced | None] | None:
    """The operation on every node at once, if it reads no edge."""
    inputs: dict[Slot, tuple[Value, int, int]] = {}
    for slot, tensor in op.tensors.items():
        traced, count = ledger[tensor], ledger.num_nodes
        if tensor.layout != torch.strided:
            return None
        if traced is None and count in tensor.shape:
            traced = ledger.rows_along(tensor, tensor.shape.index(count))
        if isinstance(traced, Whole):
            inputs[slot] = traced, 0, 1
        elif isinstance(traced, Rows) and traced.are_the_nodes and not isinstance(traced.values[0], Unknown):
            inputs[slot] = traced.values[0], traced.axis, traced.fold
        elif traced is not None or (not tensor.is_floating_point() and tensor.numel() > 1):
            # A plain index may be the edges, back from outside PyTorch.
            return None
    if not all(isinstance(output, Tensor) and output.layout == torch.strided for output in op.outputs):
        return None
    template, values = op.template(), tuple(value for value, _, _ in inputs.values())
    weights = {slot: tensor.detach().clone() for slot, tensor in op.tensors.items() if slot not in inputs}
    counts = ((slot, leaf) for slot, leaf in op.leaves.items() if type(leaf) is int and 0 < leaf < 2**31)
    sizes = {slot: leaf // ledger.num_nodes for slot, leaf in counts if leaf % ledger.num_nodes == 0}

    def picking(number: int) -> Callable[..., Tensor]:
        def run(count: int, *tensors: Tensor) -> Tensor:
            changes: dict[Slot, Any] = {slot: times * count for slot, times in sizes.items()} | dict(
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
