"""The list of PyTorch's operators that a proof may rest on, and the watch over every one that a model calls.

They are listed by name, so one that a version of PyTorch lacks is just never met.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from gatecrash.core.agreement import OperatorError
from gatecrash.defences.proof import edges, row_wise
from gatecrash.defences.proof.counts import READS_SIZE
from gatecrash.defences.proof.frames import is_in_try_block
from gatecrash.defences.proof.labels import (
    Label,
    Labels,
    Matrix,
    Rows,
    Space,
    UnprovenError,
    Unsafe,
    digest,
    positions_in,
)
from gatecrash.engine.trace.operation import Operation
from gatecrash.engine.trace.recorder import ABOUT_STORAGE

aten = torch.ops.aten
Rule = Callable[[Labels, Operation], Sequence[Label]]
"""The labels of an operation's first outputs, or an `UnprovenError`."""

_NAMES: dict[Rule, str] = {
    row_wise.pointwise: """
        add sub rsub mul div floor_divide remainder fmod pow neg abs sign sgn reciprocal sqrt rsqrt addcmul addcdiv lerp
        exp exp2 expm1 log log2 log10 log1p logaddexp xlogy logit erf erfc erfinv lgamma digamma hypot copysign
        sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh round floor ceil trunc frac
        maximum minimum fmax fmin clamp clamp_min clamp_max nan_to_num where masked_fill fill zero copy heaviside
        lt le gt ge isnan isinf isposinf isneginf signbit
        logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
        relu leaky_relu elu celu gelu silu mish sigmoid log_sigmoid_forward softplus softshrink hardshrink hardtanh
        hardsigmoid hardswish threshold _prelu_kernel
    """,
    row_wise.compared: "eq ne",
    row_wise.negated: "logical_not bitwise_not",
    row_wise.copied: "clone alias detach _to_copy",
    row_wise.filled_like: "zeros_like ones_like full_like empty_like",
    row_wise.reduced: """
        sum nansum mean prod amax amin aminmax max min argmax argmin any all std var std_mean var_mean logsumexp median
        norm linalg_vector_norm linalg_cross count_nonzero cumsum cumprod sort topk glu _softmax _safe_softmax
        _log_softmax
    """,
    row_wise.cut: "select slice split split_with_sizes unsafe_split unsafe_split_with_sizes unbind flip roll",
    row_wise.stacked: "stack",
    row_wise.joined: "cat",
    row_wise.permuted: "t transpose permute",
    row_wise.reshaped: "view _unsafe_view squeeze unsqueeze",
    row_wise.expanded: "expand repeat",
    row_wise.multiplied: " ".join(row_wise.PRODUCTS),
    row_wise.bilinear: "_trilinear",
    row_wise.with_weights: """
        native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit
        _native_batch_norm_legit_no_training constant_pad_nd isin bucketize searchsorted
        convolution avg_pool2d _adaptive_avg_pool2d max_pool2d_with_indices _cdist_forward _euclidean_dist
    """,
    row_wise.attended: "_scaled_dot_product_flash_attention_for_cpu",
    edges.gathered: "index index_select gather embedding",
    edges.scattered: "scatter scatter_add scatter_reduce index_add index_reduce index_copy index_fill index_put",
    edges.counted: "bincount",
    edges.as_matrix: "_sparse_coo_tensor_with_dims_and_tensors",
}
RULES = {("aten", name): rule for rule, names in _NAMES.items() for name in names.split()}
RULES["gatecrash", "predict_proba"] = row_wise.with_weights
RULES["aten", "_to_dense"] = row_wise.copied

NEW = ("new_zeros", "new_ones", "new_full", "new_empty")
FILLING = ("zeros", "ones", "full", "empty", *NEW)
"""They give every row the same value."""
RELABELLING = ("view", "alias", "detach")
"""Autograd calls these by itself."""
TAKES_NUMBER = "it takes a number from the graph into Python, where no proof can follow it"


@dataclass
class Caller:
    """The function of PyTorch that is running. It may size new tensors by its `spaces`."""

    spaces: set[Space] = field(default_factory=set)
    read: set[int] = field(default_factory=set)


class Operators(TorchDispatchMode):
    """`steps` has each operator that read the graph, with what it was given beside that."""

    def __init__(self, labels: Labels) -> None:
        super().__init__()
        self._labels = labels
        self._caller: Caller | None = None
        self.steps: list[Hashable] = []

    @contextmanager
    def called_by(self, caller: Caller) -> Iterator[None]:
        before, self._caller = self._caller, caller
        try:
            yield
        finally:
            self._caller = before

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            try:
                return self._run(Operation(func, tuple(args), kwargs or {}))
            except OperatorError as error:
                self._labels.refuse(f"on an example graph, {error}")

    def _run(self, op: Operation) -> Any:
        labels = self._labels
        given = [] if op.name in NEW else [each for each in op.tensors.values() if labels[each] is not None]
        if not given:
            return self._fixed(replace(op, output=op.call({})))
        if self._caller is not None:
            self._caller.read.update(map(id, given))
        elif op.name not in RELABELLING:
            labels.refuse("it runs compiled code, such as TorchScript, whose decisions cannot be seen")
        fixed = [digest(each) for each in op.tensors.values() if labels[each] is None]
        self.steps.append((op.name, *fixed, *(repr(each) for each in op.leaves.values() if type(each) is float)))
        op = self._unmasked(op)
        if op.function._schema.is_mutable:
            return self._write(op)
        op = replace(op, output=op.call({}))
        if not all(isinstance(output, Tensor) for output in op.outputs):
            # PyTorch's own functions ask for these. Python code that does is refused where it calls them.
            if op.name in ABOUT_STORAGE:
                return op.output
            labels.refuse(taking_number(labels[each] for each in given))
        recipe = _recipe(labels, op)
        for number, (output, label) in enumerate(zip(op.outputs, self._read(op), strict=True)):
            labels.mark(output, label, (recipe, number), op.function.is_view)
        return op.output

    def _read(self, op: Operation) -> list[Label]:
        found = self._by_rule(op)
        if _may_fail(self._labels, op, found) and is_in_try_block():
            self._labels.refuse(f"it catches the errors of `{op.name}`, which one fake node may set off")
        return found

    def _by_rule(self, op: Operation) -> list[Label]:
        given = [self._labels[tensor] for tensor in op.tensors.values()]
        if (unsafe := next((each for each in given if isinstance(each, Unsafe)), None)) is not None:
            return [unsafe] * len(op.outputs)
        rule = RULES.get((op.function.namespace, op.name))
        if op.function.namespace == "aten" and any(isinstance(each, Matrix) for each in given):
            rule = edges.on_matrix
        elif op.name != "_to_dense" and any(tensor.layout != torch.strided for tensor in op.tensors.values()):
            rule = None
        found: Sequence[Label] = []
        reason = edges.DATA_SHAPE if torch.Tag.dynamic_output_shape in op.function.tags else "is not known to be local"
        # A view as another type reads memory as it lies.
        if rule is not None and op.function is not aten.view.dtype:
            try:
                found = rule(self._labels, op)
            except UnprovenError as error:
                reason = str(error)
        if any(isinstance(label, Rows) and _has_other_rows(label, op.outputs[0], self._caller) for label in found[:1]):
            found, reason = [], row_wise.MISMATCH
        return [*found, *[Unsafe(f"`{op.name}` {reason}")] * (len(op.outputs) - len(found))]

    def _fixed(self, op: Operation) -> Any:
        """A tensor that follows from the weights has rows once the graph's size decides its shape."""
        spaces = self._caller.spaces if self._caller else ()
        for output in (each for each in op.outputs if isinstance(each, Tensor)):
            sized = [(s, axis) for s in spaces for axis, size in enumerate(output.shape) if size and size % s.size == 0]
            if sized:
                rows = _filled(op, *sized[0]) if len(sized) == 1 else None
                self._labels.mark(output, rows or Unsafe(READS_SIZE), None, op.function.is_view)
        return op.output

    def _unmasked(self, op: Operation) -> Operation:
        """A mask of rows becomes the positions that it keeps. Any other gives a shape that depends on the data."""
        labels, name = self._labels, op.name if op.function.namespace == "aten" else ""
        if op.function is aten.nonzero.default and edges.masks_rows(labels, op.args[0]):
            return Operation(aten.unsqueeze.default, (edges.kept_by(labels, op.args[0]), 1), {})
        if op.function is aten.masked_select.default and op.args[0].dim() == 1 and edges.masks_rows(labels, op.args[1]):
            return Operation(aten.index_select.default, (op.args[0], 0, edges.kept_by(labels, op.args[1])), {})
        if name in ("index", "index_put", "index_put_"):
            masks = {slot: mask for slot, mask in op.tensors.items() if slot[0] == 1 and edges.masks_rows(labels, mask)}
            return op.with_leaves({slot: edges.kept_by(labels, mask) for slot, mask in masks.items()})
        return op

    def _write(self, op: Operation) -> Any:
        labels, target = self._labels, op.args[0]
        if not op.name.endswith("_") or not isinstance(target, Tensor):
            labels.refuse(f"`{op.name}` writes into a tensor that it is given")
        if torch.Tag.inplace_view in op.function.tags:
            return self._reshape_in_place(op)
        label, before = self._read(_Pure(op.function, op.args, op.kwargs, op.call({})))[0], labels[target]
        if isinstance(label, Rows) and not (isinstance(before, Rows) and before.layout == label.layout):
            label = Unsafe(f"`{op.name}` {row_wise.MISMATCH}")
        labels.written(target, label)
        return target

    def _reshape_in_place(self, op: Operation) -> Tensor:
        """It changes the target's shape, and none of its memory."""
        if op.name.removesuffix("_") not in ("squeeze", "unsqueeze", "transpose", "t", "detach"):
            self._labels.refuse(f"`{op.name}` is not known to be local")
        twin = getattr(getattr(aten, op.name.removesuffix("_")), op.function._overloadname, None)
        pure = replace(op, function=twin or aten.transpose.int)
        (label,) = self._read(replace(pure, output=pure.call({})))
        self._labels.mark(op.call({}), label, None, is_view=True)
        return op.args[0]


class _Pure(Operation):
    """A write in place, under the name of the operator that returns the same values."""

    @property
    def name(self) -> str:
        return self.function.__name__.partition(".")[0].removesuffix("_")


def taking_number(given: Iterator[Label | None]) -> Unsafe:
    """With the first cause, which is the one to mend."""
    cause = next((f", after {each.reason}{each.where}" for each in given if isinstance(each, Unsafe)), "")
    here = Unsafe(TAKES_NUMBER)
    return Unsafe(here.reason + here.where + cause, "")


def _may_fail(labels: Labels, op: Operation, found: list[Label]) -> bool:
    """Listed operators take any floating-point number, but a whole one may be a bad index or divisor."""
    given = [(labels[each], each.dtype) for each in op.tensors.values()]
    whole = (label for label, dtype in given if not (dtype.is_floating_point or dtype == torch.bool))
    is_listed = op.function.namespace == "aten" and not any(isinstance(label, Unsafe) for label in found[:1])
    return not is_listed or any(isinstance(label, Rows) and not label.has_numbers for label in whole)


def _filled(op: Operation, space: Space, axis: int) -> Rows | None:
    shape = op.outputs[0].shape
    if op.function.namespace != "aten" or shape[axis] != space.size:
        return None
    if op.name == "arange":
        counts_up = not op["start"] and op["step"] in (None, 1) and op.output.dtype in (torch.int32, torch.int64)
        return Rows(space, 0, roles=positions_in(space)) if counts_up else None
    if op.name in ("expand", "repeat"):
        return Rows(space, axis) if ((1,) * len(shape) + op.args[0].shape)[axis - len(shape)] == 1 else None
    return Rows(space, axis) if op.name in FILLING else None


def _has_other_rows(label: Rows, output: Tensor, caller: Caller | None) -> bool:
    """Whether a second axis has the graph's size, as in a table of all pairs."""
    sizes = (size for axis, size in enumerate(output.shape) if axis != label.axis and size)
    return any(size % space.size == 0 for size in sizes for space in (caller.spaces if caller else ()))


def _recipe(labels: Labels, op: Operation) -> Hashable:
    leaves = (
        (slot, labels.formula(each) if isinstance(each, Tensor) else repr(each)) for slot, each in op.leaves.items()
    )
    return op.function, tuple(leaves)
