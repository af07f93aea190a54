"""What a trace is made of: formulas for one node's row, or for one edge's, that hold on any graph."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import count
from math import prod
from typing import Literal, NamedTuple

import torch
from torch import Tensor

SENDER, RECEIVER = 0, 1
Kind = Literal["nodes", "links", "loops", "last loops", "other"]
"""What a tensor's rows stand for. Links are the edges between two different nodes, and loops the graph's own.
A node with several loops has one last loop."""

_serials = count()


class Basis(IntEnum):
    """The most that a value depends on."""

    NUMBERING = 0
    EDGE_VALUES = 1
    DEGREES = 2
    FEATURES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """`shape` is that of one row. A value is made after its inputs, so `serial` sorts them for evaluation."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    inputs: tuple[Value, ...] = ()
    serial: int = field(default_factory=_serials.__next__, kw_only=True)

    def __post_init__(self) -> None:
        # Worked out now, from the inputs' own, so that a deep model needs no deep recursion.
        _ = self.basis, self.sources, self.gathers, self.on_edges, self.is_detached, self.reads_edge_values

    @property
    def width(self) -> int:
        return prod(self.shape)

    @property
    def is_wide(self) -> bool:
        """Whether its rows are worth a sparse product."""
        return self.width > 1 and self.dtype.is_floating_point

    @cached_property
    def basis(self) -> Basis:
        return max((each.basis for each in self.inputs), default=Basis.NUMBERING)

    @cached_property
    def sources(self) -> frozenset[Value]:
        """The features and aggregates that it follows from without a further hop."""
        return frozenset().union(*(each.sources for each in self.inputs))

    @cached_property
    def gathers(self) -> frozenset[Gather]:
        """What an edge's value reads at the edge's ends."""
        return frozenset().union(*(each.gathers for each in self.inputs))

    @cached_property
    def on_edges(self) -> bool:
        return any(each.on_edges for each in self.inputs)

    @cached_property
    def reads_edge_values(self) -> bool:
        """Whether it follows from the graph's weights or attributes."""
        return any(each.reads_edge_values for each in self.inputs)

    @property
    def varies_by_link(self) -> bool:
        """Whether it can differ between two new edges of one relation."""
        return bool(self.sources) or self.reads_edge_values

    @cached_property
    def width_on_edges(self) -> int:
        made = (each.width_on_edges for each in self.inputs if each.on_edges and isinstance(self, Map))
        return max(self.width, *made, 1)

    @cached_property
    def is_detached(self) -> bool:
        """Whether it passes no gradient on."""
        varying = [each for each in self.inputs if not isinstance(each, Constant)]
        return getattr(self, "name", "") == "detach" or (bool(varying) and all(each.is_detached for each in varying))


class Features(Value):
    basis = Basis.FEATURES

    @cached_property
    def sources(self) -> frozenset[Value]:
        return frozenset([self])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EdgeField(Value):
    """`table` has a row for each real edge, and then a typical one for each relation.

    `field` is the graph's that it reads, or None for a relation's number. An injection's entry there, cast to `dtype`,
    is a new edge's row.
    """

    table: Tensor
    field: str | None = None
    basis = Basis.EDGE_VALUES
    on_edges = True

    @cached_property
    def reads_edge_values(self) -> bool:
        return self.field is not None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Constant(Value):
    row: Tensor

    def rows(self, count: int) -> Tensor:
        return self.row.expand(count, *self.shape)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Map(Value):
    """Works row by row. `run` takes the inputs' rows, then the `weights`."""

    name: str
    run: Callable[..., Tensor]
    weights: tuple[Tensor, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gather(Value):
    """A node's value, read by the edges that have the node at this end."""

    end: int
    on_edges = True

    @cached_property
    def gathers(self) -> frozenset[Gather]:
        return frozenset([self])


class Dot(Value):
    """The product, summed over the last axis, of a gather at the sender and one at the receiver."""


class Relation(NamedTuple):
    """The edges of a kind that pass all masks. No injection changes what these masks say about a real edge."""

    kind: Kind
    masks: tuple[Value, ...] = ()


class Term(NamedTuple):
    """One edge's part in an aggregate: weight · exp(score − peak) · sent, where a missing factor is 1.

    `sent` is read at the far end. Beside it, the other factors have one entry for each head, which is a run of columns.
    """

    weight: Value | None = None
    sent: Gather | None = None
    score: Value | None = None

    @property
    def factors(self) -> Iterator[Value]:
        return (factor for factor in self if factor is not None)

    def reads(self, end: int) -> list[Value]:
        """The node values that it reads at that end."""
        return [gather.inputs[0] for factor in self.factors for gather in factor.gathers if gather.end == end]

    @property
    def values_per_edge(self) -> int:
        """The widest row that is made for each edge. `sent` and a dot's factors are read where they are."""
        return max((each.width_on_edges for each in (self.weight, self.score) if each is not None), default=1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Aggregate(Value):
    """For each node, the sum or the largest of the terms of the edges that have it at `end`.

    Real edges give the `old` term, and fake ones the `new`, which also applies the masks that vary by link. `peak` is
    the node's highest score. Over no edges, the largest term is the type's `lowest` number.
    """

    reduce: Literal["sum", "max"]
    relation: Relation
    end: int
    old: Term
    new: Term
    peak: Value | None = None
    on_edges = False
    gathers = frozenset()

    @property
    def has_link_slopes(self) -> bool:
        """A softmax's shift has none, since it changes nothing."""
        is_shift = self.reduce == "max" and self.new.weight is not None and self.new.weight.is_detached
        return self.dtype.is_floating_point and not is_shift

    @cached_property
    def basis(self) -> Basis:
        return max(Basis.DEGREES, *(each.basis for each in self.inputs))

    @cached_property
    def sources(self) -> frozenset[Value]:
        return frozenset([self])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Whole(Value):
    """It needs all nodes at once. `run` takes their number, every input in full, and the `weights`."""

    name: str
    run: Callable[..., Tensor]
    weights: tuple[Tensor, ...]
    mixes: bool

    @property
    def cause(self) -> str:
        """The first operation before it that is known to mix rows, in words. Empty if none is."""
        return next((pooling(each.name) for each in in_order([self]) if isinstance(each, Whole) and each.mixes), "")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Unknown(Value):
    """A value without a formula. That does no harm unless the output needs it.

    `pools` says that it follows from the features of nodes that need not be linked.
    """

    reason: str
    rests_on: Basis = Basis.NUMBERING
    pools: bool = False

    @cached_property
    def basis(self) -> Basis:
        return self.rests_on


def unknown(reason: str, inputs: Iterable[Value], pools: bool = False) -> Unknown:
    """The first cause is the one worth telling, so an input's reason comes before this one."""
    inputs = list(inputs)
    causes = [each for each in inputs if isinstance(each, Unknown) and (each.basis or each is not NODE_NUMBERS)]
    pooled = [each.cause for each in inputs if isinstance(each, Whole) and each.basis == Basis.FEATURES and each.cause]
    pooled += [each.reason for each in causes if each.pools] + [reason] * pools
    told = [*pooled, *(each.reason for each in causes if each.basis), reason]
    basis = max((each.basis for each in inputs), default=Basis.NUMBERING)
    return Unknown((), torch.float32, reason=told[0], rests_on=basis, pools=bool(pooled))


def pooling(operation: str) -> str:
    return f"`{operation}` mixes rows that no edge joins"


def lowest(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).min


def in_order(values: Iterable[Value]) -> list[Value]:
    """The values and all that they need, each after its inputs."""
    seen, waiting = set(), list(values)
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            waiting += value.inputs
    return sorted(seen, key=lambda value: value.serial)


NODE_NUMBERS = Unknown((), torch.long, reason="it computes with the nodes' numbers")
