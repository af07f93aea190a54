"""One call of a PyTorch operator, and what is known about the tensors that the model has made so far."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex, Index

from gatecrash.core.agreement import OperatorError, UnsupportedError
from gatecrash.core.arrays import Ints
from gatecrash.core.errors import first_line
from gatecrash.core.runtime.memory import is_out_of_memory
from gatecrash.engine.trace.algebra import Algebra
from gatecrash.engine.trace.layout import Rows, rows_first
from gatecrash.engine.trace.values import NODE_NUMBERS, Value

Slot = tuple[int | str, int | None]
"""An argument, and a place in it if it is a list."""


@dataclass(frozen=True, eq=False)
class Operation:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any = None

    @cached_property
    def name(self) -> str:
        return self.function.__name__.partition(".")[0]

    def __getitem__(self, name: str) -> Any:
        """An argument by its name in the operator's schema, or None if there is no such."""
        for place, argument in enumerate(self.function._schema.arguments):
            if argument.name == name:
                return self.args[place] if place < len(self.args) else self.kwargs.get(name, argument.default_value)
        return None

    @cached_property
    def leaves(self) -> dict[Slot, Any]:
        found: dict[Slot, Any] = {}
        arguments: list[tuple[int | str, Any]] = [*enumerate(self.args), *self.kwargs.items()]
        for key, value in arguments:
            is_list = isinstance(value, list | tuple)
            found |= {(key, place): each for place, each in enumerate(value)} if is_list else {(key, None): value}
        return found

    @cached_property
    def tensors(self) -> dict[Slot, Tensor]:
        return {slot: leaf for slot, leaf in self.leaves.items() if isinstance(leaf, Tensor)}

    @property
    def outputs(self) -> list[Any]:
        return listed(self.output)

    def with_leaves(self, changes: Mapping[Slot, Any]) -> Operation:
        return Operation(self.function, *self._arguments(changes), self.output)

    def call(self, changes: Mapping[Slot, Any]) -> Any:
        args, kwargs = self._arguments(changes)
        try:
            return self.function(*args, **kwargs)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise OperatorError(f"`{self.name}` fails: {first_line(error)}") from error

    def template(self) -> Operation:
        """Without the example's tensors and device, to be called with others."""
        kwargs = {name: value for name, value in self.kwargs.items() if name != "device"}
        return replace(self, kwargs=kwargs, output=None).with_leaves(dict.fromkeys(self.tensors))

    def _arguments(self, changes: Mapping[Slot, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = list(self.args), dict(self.kwargs)
        for (key, place), value in changes.items():
            holder: Any = args if isinstance(key, int) else kwargs
            holder[key] = value if place is None else [*holder[key][:place], value, *holder[key][place + 1 :]]
        return tuple(args), kwargs


class Entries(NamedTuple):
    """A sparse matrix, as tensors of the example. Repeated entries add up, even if the matrix has merged them."""

    rows: Tensor
    columns: Tensor
    values: Tensor


Traced = Rows | Entries | Value
"""A value on its own stands for a tensor that has no rows to follow."""


class Ledger:
    """A tensor that it does not know is plain: it follows from the weights and the example's sizes alone.

    `apply` runs an operator on the example's tensors and records it, so that a rule can speak in simpler ones.
    """

    def __init__(self, ends: Ints, num_nodes: int, apply: Callable[..., Any]) -> None:
        self.ends, self.num_nodes, self.apply = ends, num_nodes, apply
        self.algebra = Algebra()
        # The tensors are kept, or their ids would be used again.
        self._known: dict[int, tuple[Tensor, Traced]] = {}

    def __getitem__(self, tensor: Tensor) -> Traced | None:
        return self._known.get(id(bare(tensor)), (None, None))[1]

    def __setitem__(self, tensor: Tensor, traced: Traced | None) -> None:
        if traced is None or not tensor.numel():
            self._known.pop(id(bare(tensor)), None)
        else:
            self._known[id(bare(tensor))] = tensor, traced

    def values_in(self, tensor: Tensor) -> Iterator[Value]:
        match self[tensor]:
            case Rows() as rows:
                yield from rows.values
            case Entries() as entries:
                yield from (value for part in entries for value in self.values_in(part))
            case Value() as value:
                yield value

    def rows_along(self, tensor: Tensor, axis: int, like: Rows | None = None) -> Rows:
        """The tensor's rows, which must be those of `like`. By default a plain tensor's are the nodes.

        They may be there several times over, as where a layer lays all types end to end.
        """
        traced = self[tensor]
        if traced is None:
            nodes, times = Rows.single("nodes", NODE_NUMBERS, self.num_nodes), tensor.shape[axis] // self.num_nodes
            return self._plain_rows(tensor, axis, like or Rows.joined([nodes] * max(times, 1)))
        if not (isinstance(traced, Rows) and traced.lie_along(axis) and (like is None or traced.matches(like))):
            raise UnsupportedError("pairs rows that stand for different things")
        return traced

    def _plain_rows(self, tensor: Tensor, axis: int, like: Rows) -> Rows:
        """A part whose rows differ, as those of `arange` do, follows from the numbering."""
        if tensor.shape[axis] != len(like) or tensor.layout != torch.strided:
            raise UnsupportedError("has rows that are neither nodes nor edges")
        parts = (rows_first(tensor, axis)[np.flatnonzero(like.part == number)] for number in range(len(like.spaces)))
        values = (self.algebra.constant(rows[0]) if (rows == rows[0]).all() else NODE_NUMBERS for rows in parts)
        return like.holding(values, axis)


def bare(tensor: Any) -> Any:
    """PyG wraps indices in tensors that also know their order."""
    return tensor._data if isinstance(tensor, EdgeIndex | Index) else tensor


def listed(output: Any) -> list[Any]:
    return list(output) if isinstance(output, list | tuple) else [output]
