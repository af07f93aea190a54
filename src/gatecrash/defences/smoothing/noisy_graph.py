"""Samples of a graph: one in full, or the parts of many that hang together with some nodes."""

import copy
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Bools, Ints, distinct, row_blocks
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.overlay import Overlay
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.threat.injection import Injection
from gatecrash.defences.smoothing.noise import Keys, Noise
from gatecrash.engine.trace.values import RECEIVER, SENDER
from gatecrash.models.adapter.classifier import Classifier


@dataclass(frozen=True, eq=False)
class Parts:
    """Parts of many samples, side by side as one graph. Row i is `nodes[i]` in the sample `samples[i]`."""

    samples: Ints
    nodes: Ints
    edge_index: Tensor
    edge_numbers: Tensor


class NoisyGraph:
    """A graph under noise. A sample's real edges are the same with and without an injection."""

    def __init__(self, graph: Graph, noise: Noise) -> None:
        self.graph = graph
        self.noise = noise
        self.injection = Injection.empty(graph)
        ends, numbers = graph.edge_index.numpy(), np.arange(graph.edge_index.shape[1])
        # The numbers of the edges that have each node at one end, the receiver's first.
        self._numbers = {
            end: Overlay.of(Adjacency.from_pairs(ends[end], numbers, graph.num_nodes))
            for end in (RECEIVER, SENDER)[: 1 if graph.is_symmetric else 2]
        }

    def with_noise(self, noise: Noise) -> NoisyGraph:
        other = copy.copy(self)
        other.noise = noise
        return other

    def under(self, injection: Injection) -> NoisyGraph:
        other, added, graph = copy.copy(self), injection.edge_index.numpy(), self.graph
        other.injection, numbers = injection, np.arange(added.shape[1])
        # Where every real edge has its reverse, the edges into a node reach all its real neighbours.
        nothing = Adjacency.from_pairs(numbers[:0], numbers[:0], 0)
        other._numbers = {
            end: Overlay.of(self._numbers[end].real if end in self._numbers else nothing, added[end], numbers)
            for end in (RECEIVER, SENDER)[: 2 if injection.directed or not graph.is_symmetric else 1]
        }
        return other

    def whole_scores(self, model: Classifier, key: Keys) -> Tensor:
        """Every real node's logits in one sample, from the model's plain pass."""
        edges = joined(self.graph.edge_index, self.injection.edge_index, dim=1).numpy()
        kept = [
            rows.start + np.flatnonzero(self.noise.keeps(key, *edges[:, rows])) for rows in row_blocks(len(edges.T))
        ]
        numbers = np.concatenate(kept)
        x = joined(self.graph.x, self.injection.features.to(self.graph.x.dtype))
        return self._run(model, x, torch.from_numpy(edges[:, numbers]), torch.from_numpy(numbers))[
            : self.graph.num_nodes
        ]

    def scores(self, model: Classifier, parts: Parts, features: Tensor | None = None) -> Tensor:
        """The logits of the parts' rows. `features` stand for the injection's."""
        real = self.graph.num_nodes
        x, fake = self.graph.rows(parts.nodes.clip(max=real - 1)), np.flatnonzero(parts.nodes >= real)
        if len(fake):
            x[fake] = (self.injection.features if features is None else features)[parts.nodes[fake] - real].to(x.dtype)
        return self._run(model, x, parts.edge_index, parts.edge_numbers)

    def _run(self, model: Classifier, x: Tensor, edge_index: Tensor, numbers: Tensor) -> Tensor:
        if (values := self.injection.listed_values) is not None:
            added = numbers[numbers >= self.graph.num_listed] - self.graph.num_listed
            values = {name: each[added] for name, each in values.items()}
        return model(x, edge_index, numbers, values)

    def fake_links(self, keys: Keys) -> Bools:
        """For each sample and fake edge, whether it survives."""
        return self.noise.keeps(keys[:, None], *self.injection.edges.numpy())

    def around_fakes(self, keys: Keys, hops: int | None = None) -> Parts:
        """The components that hold a surviving fake edge."""
        samples, edges = self.fake_links(keys).nonzero()
        return self.around(keys, samples, self.injection.edges.numpy()[0, edges], hops)

    def around(self, keys: Keys, samples: Ints, nodes: Ints, hops: int | None = None, *, lone: bool = True) -> Parts:
        """The component of each node in its sample, or the part of it within `hops`.

        Links count in either direction. Without `lone`, nodes that have none are left out.
        """
        size = self.graph.num_nodes + self.injection.num_nodes
        real, added = self.graph.edge_index.numpy(), self.injection.edge_index.numpy()
        starts = frontier = distinct(samples * size + nodes)
        behind, found = frontier[:0], [np.empty((3, 0), dtype=np.int64)]
        for _ in count() if hops is None else range(hops):
            if not len(frontier):
                break
            (sample, node), reached = np.divmod(frontier, size), []
            for end, lists in self._numbers.items():
                for (owner, edges, *_), ends, first in (
                    (lists.real_edges(node), real, 0),
                    (lists.added_edges(node), added, len(real.T)),
                ):
                    kept = self.noise.keeps(keys[sample[owner]], node[owner], ends[1 - end][edges])
                    owner, edges = owner[kept], edges[kept]
                    reached.append(sample[owner] * size + ends[1 - end][edges])
                    if end == RECEIVER:
                        found.append(np.stack([reached[-1], frontier[owner], first + edges]))
            # A link leads at most one level back, so two levels are all that must be remembered.
            seen = np.concatenate([behind, frontier])
            behind, frontier = frontier, np.setdiff1d(distinct(np.concatenate(reached)), seen, assume_unique=True)
        listed = np.concatenate(found, axis=1)
        rows = distinct(np.concatenate([listed[:2, listed[0] != listed[1]].ravel(), starts if lone else starts[:0]]))
        loops = np.flatnonzero(listed[0] == listed[1])
        listed = np.delete(listed, loops[~np.isin(listed[0, loops], rows)], axis=1)
        edge_index, numbers = torch.from_numpy(np.searchsorted(rows, listed[:2])), torch.from_numpy(listed[2].copy())
        return Parts(rows // size, rows % size, edge_index, numbers)
