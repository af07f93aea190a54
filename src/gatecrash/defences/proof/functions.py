"""The watch over what passes between a model's Python code and PyTorch: sizes, slices and numbers."""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch.overrides import TorchFunctionMode

from gatecrash.defences.proof.counts import READS_SIZE, Count
from gatecrash.defences.proof.labels import Label, Labels, Matrix, Rows, Space, Unsafe
from gatecrash.defences.proof.operators import FILLING, NEW, RULES, Caller, Operators, taking_number
from gatecrash.defences.proof.row_wise import BY_PLACE

_ABOUT_TYPE = """
    dtype device layout requires_grad is_floating_point is_complex is_cpu is_cuda is_meta is_sparse is_sparse_csr
    is_nested is_quantized element_size __hash__
"""
ABOUT_TYPE = set(_ABOUT_TYPE.split())
ABOUT_AXES = {"dim", "ndim", "ndimension"}
ABOUT_SIZE = {"shape", "size", "numel", "nelement", "__len__"}
"""Python may read these, and nothing else, from a tensor that depends on the graph."""
RESHAPING = {"view", "reshape", "unflatten", "expand", "broadcast_to", "repeat"}
TOLD_SIZES = {"bincount", "sparse_coo_tensor"}
TAKING_SIZES = {*FILLING, *RESHAPING, *TOLD_SIZES, "arange"}
"""Only these may be given the number of nodes or edges."""
TYPE_FROM = dict.fromkeys((*NEW, "new_tensor"), 0) | {"to": 1, "type_as": 1}
"""The place of an argument of which they read only the type."""
SHAPE_FROM = {"expand_as", "view_as", "reshape_as"}


class Functions(TorchFunctionMode):
    def __init__(self, labels: Labels, operators: Operators) -> None:
        super().__init__()
        self._labels, self._operators = labels, operators

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        labels, kwargs, name = self._labels, kwargs or {}, _name(func)
        leaves = _leaves((args, kwargs))
        if name in ABOUT_TYPE or not any(type(each) is Count or self._label(each) for each in leaves):
            return func(*args, **kwargs)
        calls_back = any(callable(each) and not isinstance(each, type) for each in leaves) or any(
            each not in (Tensor, nn.Parameter) for each in types
        )
        if calls_back or not _is_pytorchs(func):
            labels.refuse(f"`{name}` runs code that is not PyTorch's own, whose decisions cannot be seen")
        if name in ABOUT_AXES | ABOUT_SIZE:
            return self._measured(name, *args, *kwargs.values())
        if name in ("__getitem__", "__setitem__"):
            args = (args[0], self._without_row_slices(args[0], args[1]), *args[2:])
        elif func is one_hot and type(classes := (*args[1:], *kwargs.values(), -1)[0]) is int and classes > 0:
            # PyTorch's own reads the largest class, only to check it.
            func, args, kwargs = _one_hot, (args[0], classes), {}
        elif name == "sparse_coo_tensor":
            kwargs = kwargs | {"check_invariants": False}
        return self._called(func, name, args, kwargs)

    def _called(self, func: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        labels = self._labels
        leaves = _leaves(([each for place, each in enumerate(args) if place != TYPE_FROM.get(name)], kwargs))
        counts = [each for each in leaves if type(each) is Count]
        given = {id(each): label for each in leaves if (label := self._label(each)) is not None}
        sizing = {each.space for each in counts}
        if name in SHAPE_FROM and len(args) == 2 and isinstance(like := self._label(args[1]), Rows):
            sizing = {like.space}
            given = {key: label for key, label in given.items() if key == id(args[0])}
        caller = Caller(sizing or {space for label in given.values() for space in self._spaces(label)})
        with self._operators.called_by(caller):
            result = func(*_in_example(args), **_in_example(kwargs))

        outputs = [args[0]] if name == "__setitem__" else [each for each in _leaves(result) if each is not None]
        if result is NotImplemented or not (counts or given or sizing):
            return result
        if not (outputs and all(isinstance(each, Tensor) for each in outputs)):
            labels.refuse(taking_number(iter(given.values())))
        unsafe = next((label for label in given.values() if isinstance(label, Unsafe)), None)
        if counts and (name not in TAKING_SIZES or _fills_with_count(name, args, kwargs)):
            unsafe = unsafe or Unsafe(READS_SIZE)
        if not set(given) <= caller.read | set(map(id, outputs)):
            unsafe = unsafe or Unsafe(f"`{name}` reads a tensor past PyTorch's operators")
        for output in outputs:
            label = labels[output]
            # In the example, the size of another space may be the same.
            fits = label is not None and (sizing == set(self._spaces(label)) or not (sizing or name in TOLD_SIZES))
            if not isinstance(label, Unsafe) and (unsafe or not fits):
                labels.mark(output, label := unsafe or Unsafe(READS_SIZE), is_view=True)
                if name == "__setitem__" or any(output is each for each in leaves):
                    labels.written(output, label)
            if isinstance(label, Unsafe) and type(result) in (tuple, list):
                # Python can count the pieces.
                labels.refuse(label)
        return result

    def _measured(self, name: str, tensor: Tensor, *dim: Any) -> Any:
        label, sizes = self._labels[tensor], list[Any](tensor.shape)
        if isinstance(label, Unsafe):
            self._labels.refuse(label)
        if name in ABOUT_AXES:
            return tensor.dim()
        assert label is not None
        axes = [label.axis] if isinstance(label, Rows) else [0, 1]
        for axis, space in zip(axes, self._spaces(label), strict=True):
            sizes[axis] = Count(self._labels, space, sizes[axis] // space.size)
        if name in ("numel", "nelement"):
            return prod(sizes) if tensor.numel() else 0
        if name == "__len__":
            return int(sizes[0])
        return sizes[dim[0]] if dim and dim[0] is not None else torch.Size(sizes)

    def _without_row_slices(self, tensor: Tensor, index: Any) -> Any:
        """A slice of rows must take all. PyTorch would skip one that is longer than the example, unseen."""
        rows = self._labels[tensor]
        if not isinstance(rows, Rows):
            return index
        is_several = isinstance(index, tuple) or (isinstance(index, list) and not all(type(i) is int for i in index))
        parts, axis = list(index) if is_several else [index], 0
        for place, part in enumerate(parts):
            if isinstance(part, slice) and axis == rows.axis:
                stop, parts[place] = part.stop, slice(None)
                is_all = type(stop) is Count and stop.space is rows.space and stop.in_example == tensor.shape[axis]
                if not ((stop is None or is_all) and part.start in (None, 0) and part.step in (None, 1)):
                    self._labels.refuse(f"a slice {BY_PLACE}")
            axis += tensor.dim() - sum(map(_axes_taken, parts)) if part is Ellipsis else _axes_taken(part)
        return type(index)(parts) if is_several else parts[0]

    def _label(self, value: Any) -> Label | None:
        return self._labels[value] if isinstance(value, Tensor) else None

    def _spaces(self, label: Label) -> list[Space]:
        if isinstance(label, Matrix):
            return [space for roles in label.ends if (space := self._labels.numbered(roles)) is not None]
        return [label.space] if isinstance(label, Rows) else []


def _name(func: Any) -> str:
    """A property goes by its own name."""
    name = getattr(func, "__name__", "")
    return getattr(func.__self__, "__name__", name) if name == "__get__" else name


def _is_pytorchs(func: Any) -> bool:
    """While a function runs, this watch is off."""
    if isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        namespace, name, *_ = str(func).split(".")
        return namespace == "aten" or (namespace, name) in RULES
    return (getattr(func, "__module__", None) or "torch").partition(".")[0] == "torch"


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis or type(part) is bool:
        return 0
    return part.dim() if isinstance(part, Tensor) and part.dtype in (torch.bool, torch.uint8) else 1


def _fills_with_count(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    value = kwargs.get("fill_value", args[-1] if args else None)
    return name in ("full", "new_full") and type(value) is Count


def _one_hot(codes: Tensor, classes: int) -> Tensor:
    return (codes[..., None] == torch.arange(classes)).long()


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, slice):
        return _leaves((value.start, value.stop, value.step))
    if isinstance(value, dict | list | tuple):
        return [leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(each)]
    return [value]


def _in_example(value: Any) -> Any:
    if type(value) is Count:
        return value.in_example
    if isinstance(value, slice):
        return slice(*_in_example((value.start, value.stop, value.step)))
    if type(value) is dict:
        return {key: _in_example(each) for key, each in value.items()}
    return type(value)(map(_in_example, value)) if type(value) in (list, tuple, torch.Size) else value
