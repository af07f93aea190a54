"""Makes values. Equal formulas become one value, and work moves from the edges to the nodes wherever it can."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from math import prod
from typing import Any

import torch
from torch import Tensor

from gatecrash.core.arrays import fingerprint
from gatecrash.engine.trace.values import NODE_NUMBERS, Constant, Gather, Map, Unknown, Value, unknown

Shape = tuple[int, ...]


class Formulas:
    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}

    def once[V: Value | None](self, key: Hashable, make: Callable[[], V]) -> V:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def constant(self, row: Tensor) -> Constant:
        row = row.detach().clone()
        return self.once(fingerprint([row]), lambda: Constant(tuple(row.shape), row.dtype, row=row))

    def full(self, number: float, like: Value) -> Constant:
        """It broadcasts against the other value."""
        return self.constant(torch.full([1] * len(like.shape), number, dtype=like.dtype))

    def gather(self, value: Value, end: int) -> Value:
        if isinstance(value, Constant | Unknown):
            return value
        return self.once((value, end), lambda: Gather(value.shape, value.dtype, (value,), end=end))

    def map(
        self,
        name: str,
        run: Callable[..., Tensor],
        *inputs: Value,
        weights: Sequence[Tensor] = (),
        settings: Hashable = None,
        like: Tensor | None = None,
    ) -> Value:
        """The name, the weights and the settings must say all that `run` does. `like` is a row that it gave."""
        if any(isinstance(each, Unknown) for each in inputs):
            return unknown(NODE_NUMBERS.reason, inputs)
        varying = [each for each in inputs if not isinstance(each, Constant)]
        if not varying:
            return self.constant(run(*(each.row[None] for each in inputs if isinstance(each, Constant)), *weights)[0])
        ends = {each.end if isinstance(each, Gather) else None for each in varying}
        if len(ends) == 1 and (end := ends.pop()) is not None:
            at_nodes = (each.inputs[0] if isinstance(each, Gather) else each for each in inputs)
            return self.gather(self.map(name, run, *at_nodes, weights=weights, settings=settings, like=like), end)

        def make() -> Map:
            ones = (torch.ones(1, *each.shape, dtype=each.dtype) for each in inputs)
            row = run(*ones, *weights)[0] if like is None else like
            kept = tuple(weight.detach().clone() for weight in weights)
            return Map(tuple(row.shape), row.dtype, inputs, name=name, run=run, weights=kept)

        return self.once((name, settings, inputs, fingerprint(weights)), make)

    def call(self, function: Callable[..., Tensor], *inputs: Value) -> Value:
        """A function of the rows alone, such as `torch.add`."""
        return self.map(function.__name__, function, *inputs)

    def reshape(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape or isinstance(value, Unknown):
            return value
        if is_map(value, "reshape"):
            return self.reshape(value.inputs[0], shape)
        return self.map("reshape", lambda rows: rows.reshape(len(rows), *shape), value, settings=shape)

    def expand(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        return self.map("expand", lambda rows: rows.expand(len(rows), *shape), value, settings=shape)

    def cast(self, value: Value, dtype: torch.dtype) -> Value:
        return value if value.dtype == dtype else self.map("cast", lambda rows: rows.to(dtype), value, settings=dtype)

    def detach(self, value: Value) -> Value:
        is_needless = is_map(value, "detach") or not value.dtype.is_floating_point
        return value if is_needless else self.call(Tensor.detach, value)

    def add(self, first: Value, second: Value) -> Value:
        return _unchanged(first, second, 0) or self.call(torch.add, first, second)

    def mul(self, first: Value, second: Value) -> Value:
        return _unchanged(first, second, 1) or self.call(torch.mul, first, second)

    def product(self, factors: Sequence[Value]) -> Value | None:
        """Narrow factors come first, so that wide rows are passed over once. None stands for 1."""
        factors = sorted((factor for factor in factors if not is_all(factor, 1)), key=lambda factor: factor.width)
        return reduce(self.mul, factors) if factors else None

    def where(self, masks: Sequence[Value], value: Value, otherwise: Value) -> Value:
        """The value in the rows that pass all masks."""
        for mask in masks:
            value = self.call(torch.where, self.reshape(mask, (1,) * len(value.shape)), value, otherwise)
        return value

    def factors(self, value: Value) -> list[tuple[Value, Shape]]:
        """Values whose product it is, each with the shape in which it broadcasts."""
        if is_map(value, "mul"):
            return [factor for each in value.inputs for factor in self.factors(each)]
        if is_map(value, "div") and isinstance(value.inputs[1], Gather | Constant):
            return [
                *self.factors(value.inputs[0]),
                (self.call(_inverse, value.inputs[1]), value.inputs[1].shape),
            ]
        if is_map(value, "reshape"):
            inner = [
                (each, _reshaped(shape, value.inputs[0].shape, value.shape))
                for each, shape in self.factors(value.inputs[0])
            ]
            if len(fitting := [(each, shape) for each, shape in inner if shape is not None]) == len(inner):
                return fitting
        return [(value, value.shape)]


def is_map(value: Value, name: str) -> bool:
    return isinstance(value, Map) and value.name == name


def is_all(value: Value, number: float) -> bool:
    return isinstance(value, Constant) and bool((value.row == number).all())


def _unchanged(first: Value, second: Value, neutral: float) -> Value | None:
    for one, other in ((first, second), (second, first)):
        if is_all(one, neutral) and torch.broadcast_shapes(one.shape, other.shape) == other.shape:
            return other
    return None


def _inverse(rows: Tensor) -> Tensor:
    """Zero for zero: only a node without edges can have that as a divisor."""
    return rows.masked_fill(rows == 0, torch.inf).reciprocal()


def _reshaped(factor: Shape, before: Shape, after: Shape) -> Shape | None:
    """A factor's shape once the product is reshaped, if it still broadcasts."""
    if factor == before:
        return after
    if prod(factor) == 1:
        return (1,) * len(after)
    if [size for size in before if size > 1] != [size for size in after if size > 1]:
        return None
    sizes = iter(own for own, size in zip(factor, before, strict=True) if size > 1)
    return tuple(next(sizes) if size > 1 else 1 for size in after)
