"""Follows the operators that a model calls, through masks, writes in place and views."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Ints
from gatecrash.engine.trace.layout import Rows
from gatecrash.engine.trace.operation import Ledger, Operation, bare
from gatecrash.engine.trace.rearranging import passing
from gatecrash.engine.trace.rules import read
from gatecrash.engine.trace.values import Basis, unknown

aten = torch.ops.aten
UNWRITTEN = {"empty", "new_empty", "empty_like", "empty_strided"}
ABOUT_STORAGE = {"is_coalesced", "_nnz", "sparse_dim", "dense_dim", "is_same_size", "is_pinned"}

TAKES_NUMBERS = "it takes a number out of its tensors, on which its next steps may depend"


class Recorder(TorchDispatchMode):
    """`obstacles` say what the model did that no formula can stand for, whatever its output needs."""

    def __init__(self, ends: Ints, num_nodes: int) -> None:
        super().__init__()
        self.ledger = Ledger(ends, num_nodes, self._apply)
        self.obstacles: list[str] = []
        self._views: dict[int, tuple[Operation, int]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = self._unmasked(Operation(func, tuple(args), kwargs or {}))
        if op.name == "detach" and _is_in_autograd_function():
            # The function's own backward pass carries the gradient past it.
            op = replace(op, function=aten.alias.default)
        if op.function._schema.is_mutable:
            return self._write(op)
        op = self._record(op)
        if op.name in UNWRITTEN and op.output.layout == torch.strided:
            op.output.zero_()
        for number, output in enumerate(op.outputs):
            if func.is_view and output is not op.args[0]:
                self._views[id(output)] = op, number
            elif _stops_gradients(op) and isinstance(rows := self.ledger[output], Rows):
                self.ledger[output] = replace(rows, values=tuple(map(self.ledger.algebra.detach, rows.values)))
        return op.output

    def _apply(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        return self._record(Operation(function, args, kwargs)).output

    def _record(self, op: Operation) -> Operation:
        op = replace(op, output=op.call({}))
        if self._is_traced(op):
            self._note(op.with_leaves({slot: bare(tensor) for slot, tensor in op.tensors.items()}))
        return op

    def _is_traced(self, op: Operation) -> bool:
        return any(self.ledger[tensor] is not None for tensor in op.tensors.values())

    def _note(self, op: Operation) -> None:
        if any(isinstance(output, Tensor) for output in op.outputs):
            for output, traced in zip(op.outputs, read(self.ledger, op), strict=True):
                if isinstance(output, Tensor):
                    self.ledger[output] = traced
        elif op.output is not None and op.name not in ABOUT_STORAGE:
            values = (value for tensor in op.tensors.values() for value in self.ledger.values_in(tensor))
            if any(value.basis > Basis.EDGE_VALUES for value in values):
                self.obstacles.append(TAKES_NUMBERS)

    def _unmasked(self, op: Operation) -> Operation:
        """A mask that selects rows becomes the positions that it keeps."""
        if op.name in ("nonzero", "masked_select") and self._masks_rows(mask := op.args[-1]):
            if op.name == "nonzero":
                return Operation(aten.unsqueeze.default, (passing(self.ledger, mask), 1), {})
            if op.args[0].dim() == 1:
                return Operation(aten.index_select.default, (op.args[0], 0, passing(self.ledger, mask)), {})
        is_put = op.name.startswith("index_put") and op.args[2].numel() > 1
        if op.name == "index" or (
            is_put and (self.ledger[op.args[2]] is not None or op.args[2].dim() == op.args[0].dim())
        ):
            masks = {slot: mask for slot, mask in op.tensors.items() if slot[0] == 1 and self._masks_rows(mask)}
            return op.with_leaves({slot: passing(self.ledger, mask) for slot, mask in masks.items()})
        return op

    def _masks_rows(self, mask: Tensor) -> bool:
        rows = self.ledger[mask]
        return mask.dtype == torch.bool and mask.dim() == 1 and isinstance(rows, Rows) and rows.fold == 1

    def _write(self, op: Operation) -> Any:
        """What the written tensor and its bases will hold is recorded as if each were made anew."""
        if not self._is_traced(op):
            return op.call({})
        if "out" in op.kwargs or not op.name.endswith("_") or not isinstance(op.args[0], Tensor):
            raise UnsupportedError(f"`{op.name}` writes into a tensor that it is given")
        target = op.args[0]
        fresh = self._record(replace(op, function=_out_of_place(op.function))).output
        if fresh.dtype != target.dtype:
            fresh = self._apply(aten._to_copy.default, fresh, dtype=target.dtype)
        if _stops_gradients(op) and target.requires_grad and fresh.shape == target.shape:
            fresh = self._apply(_straight_through, target, fresh)
        written = {id(target): (target, self.ledger[fresh])}
        changes_values = torch.Tag.inplace_view not in op.function.tags
        while changes_values and id(target) in self._views:
            view, number = self._views[id(target)]
            target, fresh = view.args[0], self._with_view_written(view, number, fresh)
            written[id(target)] = target, self.ledger[fresh]

        output = op.call({})
        for tensor, traced in written.values():
            self.ledger[tensor] = traced
        changed = set(written) if changes_values else set()
        for key, (view, number) in self._views.items():
            if id(view.args[0]) in changed and key not in changed:
                changed.add(key)
                self.ledger[view.outputs[number]] = read(self.ledger, view)[number] if self._is_traced(view) else None
        return output

    def _with_view_written(self, view: Operation, number: int, values: Tensor) -> Tensor:
        """A copy of the view's base, in which the view holds these values."""
        base, rows, part = view.args[0], self.ledger[values], view.outputs[number]
        if base.layout != torch.strided:
            raise UnsupportedError("it writes into a sparse tensor")
        if view.name == "detach" and base.requires_grad:
            return self._apply(_straight_through, base, values)
        if base.numel() == part.numel() and base.is_contiguous() and part.is_contiguous():
            return self._apply(
                aten.view.default,
                self._apply(aten.clone.default, values, memory_format=torch.contiguous_format),
                base.shape,
            )
        if (
            view.name == "slice"
            and isinstance(rows, Rows)
            and rows.lie_along(view["dim"] % base.dim())
            and view["step"] == 1
        ):
            start, stop, _ = slice(view["start"], view["end"]).indices(base.shape[rows.axis])
            before, after = (
                self._apply(aten.slice.Tensor, base, rows.axis, *ends) for ends in ((0, start), (stop, None))
            )
            return self._apply(aten.cat.default, [before, values, after], rows.axis)
        template = view.template()

        def write_into_view(base: Tensor, values: Tensor) -> Tensor:
            copy = base.clone()
            template.call({(0, None): copy}).copy_(values)
            return copy

        if len(view.outputs) > 1:
            copy = base.clone()
            self.ledger[copy] = unknown(
                f"it writes into a part of a `{view.name}`",
                [*self.ledger.values_in(base), *self.ledger.values_in(values)],
            )
            return copy
        return self._apply(write_into_view, base, values)


def _straight_through(before: Tensor, after: Tensor) -> Tensor:
    """A write that autograd does not see."""
    return after.detach() + (before - before.detach())


def _is_in_autograd_function() -> bool:
    """Its forward pass has gradients off, as under `no_grad`, but the forward-mode ones too."""
    return not torch._C._is_fwd_grad_enabled()


def _stops_gradients(op: Operation) -> bool:
    is_off = not (torch.is_grad_enabled() or _is_in_autograd_function())
    return is_off and any(tensor.requires_grad for tensor in op.tensors.values())


def _out_of_place(function: Any) -> Any:
    """The operator that returns what this one writes."""
    name, _, overload = function.__name__.partition(".")
    twins = getattr(aten, name.removesuffix("_"), None)
    kinds = [str(argument.type) for argument in function._schema.arguments]
    for twin in (
        getattr(twins, each)
        for each in ([] if twins is None else [overload, *twins.overloads()])
        if hasattr(twins, each)
    ):
        if [str(argument.type) for argument in twin._schema.arguments] == kinds:
            return twin

    def on_a_copy(target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return function(target.clone(), *args, **kwargs)

    return on_a_copy
