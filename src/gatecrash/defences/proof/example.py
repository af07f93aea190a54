"""A small graph on which a model shows its steps, and the labels of the tensors that it is given."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from math import isqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.defences.proof.counts import Count
from gatecrash.defences.proof.labels import OWNER, SENDER, Labels, Rows, Space, UnprovenError, Unsafe
from gatecrash.models.adapter.classifier import Classifier

LEAST_SIZE = 229
MOST_ASSUMED = 2
"""A proof assumes no more nodes or edges than this, so that it does not hang on the size of one export."""


@dataclass(frozen=True, eq=False)
class Example:
    """Each type and relation has a size of its own, by which its tensors are known. `ends` has a relation's types."""

    x: Tensor
    edge_index: Tensor
    edge_numbers: Tensor
    spaces: dict[int, Space]
    ends: dict[Space, tuple[Space, Space]]

    @classmethod
    def of(cls, model: Classifier, graph: Graph, labels: Labels, sizes: Iterator[int], keeps_edges: bool) -> Example:
        """With `keeps_edges`, the proof is for graphs that have all the edges of this one."""
        rng, types = stream(len(labels.spaces), "example graph"), graph.types
        pools = [graph.nodes_of(number) for number in range(len(types.nodes) if types else 1)]
        relations = [(each.source, each.target) for each in types.relations] if types else [(0, 0)]
        if not all(map(len, pools)):
            raise UnprovenError("the graph has a type without nodes")
        listed = np.array([graph.num_listed])
        if graph.edge_type is not None:
            listed = np.bincount(graph.edge_type.numpy(), minlength=len(relations))
        is_split = model.runner.call.splits_types
        if not is_split:
            pools, relations, listed = [np.arange(graph.num_nodes)], [(0, 0)], listed.sum(keepdims=True)
        nodes = [labels.space(torch.full((next(sizes),), False), min(len(pool), MOST_ASSUMED)) for pool in pools]
        edges = [
            labels.space(torch.full((next(sizes),), True), min(int(n), MOST_ASSUMED) * keeps_edges) for n in listed
        ]
        first = np.cumsum([0, *(space.size for space in nodes)])
        x = graph.rows(np.concatenate([rng.choice(pool, each.size) for pool, each in zip(pools, nodes, strict=True)]))
        ends = [
            np.stack([rng.integers(first[end], first[end + 1], space.size) for end in pair])
            for pair, space in zip(relations, edges, strict=True)
        ]
        # Numbers past the last real edge's take the values of a fake edge in each relation.
        numbers = graph.num_listed + np.repeat(np.arange(len(edges)), [space.size for space in edges])
        return cls(
            x,
            torch.from_numpy(np.concatenate(ends, axis=1)),
            torch.from_numpy(numbers),
            {space.size: space for space in (*nodes, *edges)},
            {space: (nodes[source], nodes[target]) for space, (source, target) in zip(edges, relations, strict=True)},
        )

    def labelled(self, labels: Labels, given: Any) -> Any:
        """An argument of the model, with a label on each of its tensors."""
        if isinstance(given, Data | HeteroData):
            for store in given.stores:
                store.update(self.labelled(labels, dict(store.items())))
            return given
        if type(given) is dict:
            return {key: self.labelled(labels, each) for key, each in given.items()}
        if type(given) in (list, tuple):
            return type(given)(self.labelled(labels, each) for each in given)
        if type(given) is int and given in self.spaces:
            return Count(labels, self.spaces[given])
        if isinstance(given, Tensor):
            given = given.detach().clone(memory_format=torch.contiguous_format)
            labels.mark(given, self._rows(given) or Unsafe("it is given a tensor that is not by node or by edge"))
        return given

    def _rows(self, tensor: Tensor) -> Rows | None:
        if tensor.dim() and len(tensor) in self.spaces:
            return Rows(self.spaces[len(tensor)], 0)
        if tensor.dim() != 2 or len(tensor) != 2 or (space := self.spaces.get(tensor.shape[1])) not in self.ends:
            return None
        senders, receivers = self.ends[space]
        return Rows(space, 1, roles=torch.tensor([[senders.role(SENDER)], [receivers.role(OWNER)]]).expand_as(tensor))


def unused_sizes(model: Classifier, graph: Graph) -> Iterator[int]:
    """Primes that divide no axis of a weight, so that none is taken for the rows'. No two add up to a round width."""
    taken = {graph.num_features, *(size for weight in model.parameters() for size in weight.shape)}
    primes = (size for size in count(LEAST_SIZE, 4) if all(size % each for each in range(2, isqrt(size) + 1)))
    return (size for size in primes if all(each % size for each in taken if each))
