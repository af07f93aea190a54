"""One way to give a graph to a model's `forward`."""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from gatecrash.core.graph.flattening import EDGE_FIELDS
from gatecrash.core.graph.types import Types
from gatecrash.core.graph.unflattening import as_hetero, node_codes
from gatecrash.core.threat.edge_values import EdgeEntries
from gatecrash.models.adapter.pipeline import Pipeline


@dataclass(frozen=True, eq=False)
class Call:
    """`edge_values` maps an argument to its entries for the real edges, followed by a typical one in each relation.

    `fields` name the graph's field behind such an argument, if it is not called the same. Those in `flat` are given
    with one axis. Floats are given in the model's type, but for those in `exact`.

    `decoys` name fields of a `Data` that hold something unusable, so that a model which reads them fails. With `types`,
    the model is given each node's own columns only, and `arguments` maps further ones to the fields that they take.

    A model that takes all types in one tensor may rely on the order that `to_homogeneous()` gives. So `sorts_nodes`
    puts fake nodes among those of their type, and `sorts_edges_by` names the argument with the edges' types.
    `whole` gives `x` as integers. `part` holds the keys that lead from the model's output to its scores.
    """

    takes: Literal["tensors", "data", "features", "dicts", "hetero"]
    edge_values: dict[str, Tensor] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    decoys: tuple[str, ...] = ()
    types: Types | None = None
    arguments: dict[str, str] = field(default_factory=dict)
    overlaid: bool = False
    sorts_nodes: bool = False
    sorts_edges_by: str | None = None
    whole: bool = False
    part: tuple[Any, ...] = ()
    fields: dict[str, str | None] = field(default_factory=dict)
    flat: tuple[str, ...] = ()
    exact: tuple[str, ...] = ()

    def field_of(self, argument: str) -> str | None:
        """None if the argument holds something else, such as the edges' relations."""
        return self.fields.get(argument, argument if argument in EDGE_FIELDS else None)

    def on_edges(self, edges: Tensor, is_new: Tensor, new_values: EdgeEntries) -> Call:
        """The call for just the edges with these numbers, of which the new ones have their own values."""
        chosen = {name: values[edges.clamp(max=len(values) - 1)] for name, values in self.edge_values.items()}
        for name, values in chosen.items():
            if (source := self.field_of(name)) is not None:
                values[is_new] = new_values[source].to(values)
        return replace(self, edge_values=chosen)

    @property
    def splits_types(self) -> bool:
        """Whether the model scores only the labelled type's nodes, under their own numbers."""
        return self.takes in ("dicts", "hetero")

    def _order(self, x: Tensor) -> Tensor | None:
        if self.types is None or not self.sorts_nodes or self.overlaid:
            return None
        return node_codes(self.types, x).argsort(stable=True)

    def __call__(self, model: nn.Module, x: Tensor, edge_index: Tensor, edges: Tensor | None = None) -> Any:
        """`edges` numbers each edge as the graph does; numbers past the last are fake. By default they count up."""
        return reduce(getitem, self.part, self._output(model, x, edge_index, edges))

    def _output(self, model: nn.Module, x: Tensor, edge_index: Tensor, edges: Tensor | None) -> Any:
        given = {}
        for name, values in self.edge_values.items():
            edges = torch.arange(edge_index.shape[1], device=edge_index.device) if edges is None else edges
            chosen = values[edges.clamp(max=len(values) - 1)]
            chosen = chosen.flatten() if name in self.flat else chosen
            given[name] = chosen.to(x.dtype) if chosen.is_floating_point() and name not in self.exact else chosen
        if self.types is not None:
            if self.splits_types:
                return self._by_type(model, self.types, x, edge_index, given)
            if (order := self._order(x)) is not None:
                x, edge_index = x.index_select(0, order), order.argsort()[edge_index]
            if self.sorts_edges_by is not None and not self.overlaid:
                order = given[self.sorts_edges_by].argsort(stable=True)
                edge_index, given = edge_index[:, order], {name: values[order] for name, values in given.items()}
            given |= {name: node_codes(self.types, x) for name in self.arguments}
            x = x if x.shape[1] == self.types.width else x[:, : self.types.width].contiguous()
        x = x.round().long() if self.whole else x
        if self.takes == "data":
            return model(Data(x=x, edge_index=edge_index, **given, **dict.fromkeys(self.decoys, object())))
        return model(x) if self.takes == "features" else model(x, edge_index, **given)

    def for_all_nodes(self, scores: Tensor, x: Tensor) -> Tensor:
        """In the graph's order, with zeros for the nodes that the model does not score."""
        if (order := self._order(x)) is not None:
            return scores.index_select(0, order.argsort())
        if self.types is None or not self.splits_types or len(self.types.nodes) == 1:
            return scores
        is_scored = x[:, self.types.type_columns.start] != 0
        if self.overlaid:
            return torch.where(is_scored[:, None], scores, 0)
        return scores.new_zeros(len(x), scores.shape[1]).index_copy(0, is_scored.nonzero()[:, 0], scores)

    def _by_type(self, model: nn.Module, types: Types, x: Tensor, edge_index: Tensor, given: dict[str, Tensor]) -> Any:
        data, name = as_hetero(types, x, edge_index, given["edge_type"], given, self.overlaid), types.nodes[0].name
        for decoy in self.decoys:
            for store in data.stores:
                store[decoy] = object()
        if self.takes == "hetero":
            return model(data, name) if isinstance(model, Pipeline) else model(data)
        x_dict, *others = (data.collect(each, allow_empty=True) for each in ("x", *self.arguments.values()))
        return model(x_dict, data.edge_index_dict, **dict(zip(self.arguments, others, strict=True)))
