"""Sums, maxima and products over edges, rewritten so that a changed node touches as few edges as it can.

A factor that is the same for all of a node's edges leaves their sum. Otherwise one changed edge would change the
node's degree or its softmax's total, and with that every other edge of the node.
"""

from collections.abc import Sequence
from math import prod
from typing import Literal

import torch
from torch import Tensor

from gatecrash.core.arrays import fingerprint
from gatecrash.engine.trace.formulas import Formulas, Shape, is_map
from gatecrash.engine.trace.values import (
    RECEIVER,
    SENDER,
    Aggregate,
    Constant,
    Dot,
    Features,
    Gather,
    Kind,
    Relation,
    Term,
    Unknown,
    Value,
    lowest,
    unknown,
)


class Algebra(Formulas):
    def largest(self, message: Value, kind: Kind, masks: Sequence[Value], end: int) -> Value:
        if any(isinstance(each, Unknown) for each in (message, *masks)) or not message.dtype.is_floating_point:
            return unknown("it takes the largest of whole numbers", [message, *masks])
        relation, *gates = self._sorted_masks(kind, masks)
        nothing = self.full(lowest(message.dtype), message)
        old, new = (Term(self.where(each, message, nothing)) for each in gates)
        return self._aggregate("max", message.shape, relation, end, old, new)

    def or_else(self, largest: Value, otherwise: Value) -> Value:
        """Another value for the nodes that have no edge."""
        return self.call(_or_else, largest, otherwise)

    def total(self, message: Value, kind: Kind, masks: Sequence[Value], end: int) -> Value:
        if any(isinstance(each, Unknown) for each in (message, *masks)):
            return unknown("", [message, *masks])
        if is_map(message, "reshape"):
            return self.reshape(self.total(message.inputs[0], kind, masks, end), message.shape)
        outside, far, weights, score, peak = [], [], [], None, None
        for factor, shape in self.factors(message):
            shaped = self.reshape(factor, shape)
            if isinstance(factor, Constant):
                outside.append(shaped)
            elif isinstance(shaped, Gather) and shaped.end != end:
                far.append(shaped)
            elif isinstance(factor, Gather) and is_map(factor.inputs[0], "_inverse"):
                outside.append(shaped.inputs[0])
            elif isinstance(shaped, Gather) and not any(isinstance(source, Features) for source in shaped.sources):
                # A node without edges may have an infinite factor, such as 1/degree, which no edge would have read.
                # With the node's own features in it, that would spoil their gradient.
                outside.append(self._finite(shaped.inputs[0]))
            elif score is None and (shifted := _shifted(factor, end)) is not None:
                highest = self.largest(self.detach(shifted[0]), kind, masks, end)
                score, peak = self.reshape(shifted[0], shape), self.reshape(highest, shape)
                level = self.or_else(highest, self.full(0, highest))
                if level is not shifted[1]:
                    outside.append(self.reshape(self.call(_gap, level, shifted[1]), shape))
            else:
                weights.append(shaped)

        sent = self.product(far)
        narrow = torch.broadcast_shapes((1,) * len(message.shape), *(each.shape for each in (*weights, score) if each))
        if sent is not None and not (sent.dtype.is_floating_point and _are_heads(tuple(narrow), sent.shape)):
            weights, sent = [*weights, sent], None
        assert sent is None or isinstance(sent, Gather)
        relation, *gates = self._sorted_masks(kind, masks)
        old, new = (self._gated(Term(self.product(weights), sent, score), each, message) for each in gates)
        shape = tuple(torch.broadcast_shapes(*(factor.shape for factor in new.factors)))
        summed = self.product([self._aggregate("sum", shape, relation, end, old, new, peak), *outside])
        assert summed is not None
        return self.expand(summed, message.shape)

    def dot(self, product: Value) -> Value | None:
        """The sum over the last axis, if the product is one of a value at each end."""
        factors = [self.reshape(*factor) for factor in self.factors(product)]
        ends: list[list[Value]] = [
            [each for each in factors if isinstance(each, Gather) and each.end == end] for end in (SENDER, RECEIVER)
        ]
        ends[SENDER] += [each for each in factors if isinstance(each, Constant)]
        sides = tuple(
            side for side in map(self.product, ends) if isinstance(side, Gather) and side.shape == product.shape
        )
        if len(sides) < 2 or sum(map(len, ends)) < len(factors) or not product.dtype.is_floating_point:
            return None
        return self.once((Dot, sides), lambda: Dot(product.shape[:-1], product.dtype, sides))

    def linear(self, value: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
        """`value @ weight + bias`. If that narrows a sum over edges, the senders' rows are narrowed instead."""
        inside = self._moved_inside(value, weight) if weight.shape[1] <= len(weight) else None
        if inside is not None:
            return inside if bias is None else self.add(inside, self.constant(bias))
        if bias is None:
            return self.map("linear", torch.mm, value, weights=[weight])
        return self.map("linear", lambda x, w, b: torch.addmm(b, x, w), value, weights=[weight, bias])

    def _moved_inside(self, value: Value, weight: Tensor) -> Value | None:
        return self.once((value, fingerprint([weight])), lambda: self._linear_inside(value, weight))

    def _linear_inside(self, value: Value, weight: Tensor) -> Value | None:
        if isinstance(value, Aggregate) and value.old.sent is not None:
            if any(each is not None and each.width > 1 for each in (value.new.weight, value.new.score)):
                return None
            sent = self.linear(value.old.sent, weight)
            assert isinstance(sent, Gather)
            old, new = (term._replace(sent=sent) for term in (value.old, value.new))
            return self._aggregate("sum", sent.shape, value.relation, value.end, old, new, value.peak)
        if is_map(value, "add") and value.inputs[0].shape == value.inputs[1].shape:
            if any(self._moved_inside(each, weight) for each in value.inputs):
                return self.add(*(self.linear(each, weight) for each in value.inputs))
        elif is_map(value, "mul") or is_map(value, "div"):
            for place in (0, 1) if is_map(value, "mul") else (0,):
                scale = value.inputs[1 - place]
                scale = scale.inputs[0] if is_map(scale, "aten.expand") else scale
                if scale.width == 1 and (inside := self._moved_inside(value.inputs[place], weight)) is not None:
                    return self.call(torch.mul if is_map(value, "mul") else torch.div, inside, scale)
        return None

    def _sorted_masks(self, kind: Kind, masks: Sequence[Value]) -> tuple[Relation, list[Value], list[Value]]:
        """The relation, the masks still to apply to its real edges, and those to apply to fake ones."""
        settled = [mask for mask in masks if all(isinstance(source, Features) for source in mask.sources)]
        for_new = [mask for mask in masks if mask.varies_by_link]
        return Relation(kind, tuple(settled)), [mask for mask in masks if mask not in settled], for_new

    def _finite(self, value: Value) -> Value:
        return self.call(_finite, value) if value.dtype.is_floating_point else value

    def _gated(self, term: Term, masks: Sequence[Value], like: Value) -> Term:
        if term.score is not None:
            term = term._replace(score=self.where(masks, term.score, self.full(-torch.inf, like)))
        if term.weight is not None or (term.score is None and (masks or term.sent is None)):
            term = term._replace(weight=self.where(masks, term.weight or self.full(1, like), self.full(0, like)))
        return term

    def _aggregate(
        self,
        reduce: Literal["sum", "max"],
        shape: Shape,
        relation: Relation,
        end: int,
        old: Term,
        new: Term,
        peak: Value | None = None,
    ) -> Aggregate:
        inputs = (*old.factors, *new.factors, *relation.masks, *([] if peak is None else [peak]))
        parts = {"reduce": reduce, "relation": relation, "end": end, "old": old, "new": new, "peak": peak}
        return self.once(tuple(parts.values()), lambda: Aggregate(shape, inputs[0].dtype, inputs, **parts))  # type: ignore[arg-type]


def _shifted(factor: Value, end: int) -> tuple[Value, Value] | None:
    """The edge's score and the node's shift, if the factor is exp(score − shift)."""
    if not (is_map(factor, "exp") and is_map(factor.inputs[0], "sub")):
        return None
    score, shift = factor.inputs[0].inputs
    is_shifted = isinstance(shift, Gather) and shift.end == end and shift.shape == score.shape
    return (score, shift.inputs[0]) if is_shifted else None


def _are_heads(narrow: Shape, wide: Shape) -> bool:
    return (
        any(narrow[:axes] == wide[:axes] and prod(narrow[axes:]) == 1 for axes in range(len(wide))) or prod(narrow) == 1
    )


def _or_else(largest: Tensor, otherwise: Tensor) -> Tensor:
    return torch.where(largest == lowest(largest.dtype), otherwise, largest)


def _gap(level: Tensor, shift: Tensor) -> Tensor:
    return _finite((level - shift).exp())


def _finite(rows: Tensor) -> Tensor:
    return rows.nan_to_num(0, 0, 0)
