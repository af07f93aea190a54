"""The weights that a layer gives to links and to self-loops."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Bools, Floats, Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.in_edges import InEdges
from gatecrash.engine.patched import PatchedGraph


class Weighting:
    """Every edge weighs 1. With `adds_loops`, each row has exactly one self-loop."""

    fake = 1.0

    def __init__(self, adds_loops: bool) -> None:
        self.adds_loops = adds_loops

    def in_edges(self, clean: PatchedGraph) -> InEdges:
        return InEdges(clean.incoming, self.loops(clean, np.arange(clean.graph.num_nodes)))

    def links(self, patched: PatchedGraph, senders: Ints, receivers: Ints, is_new: Bools) -> Floats:
        return np.ones(len(senders))

    def loops(self, patched: PatchedGraph, rows: Ints) -> np.ndarray:
        """The total weight of each row's self-loops."""
        return np.ones_like(rows) if self.adds_loops else patched.self_loops(rows)

    def clean_degree(self, patched: PatchedGraph, rows: Ints) -> np.ndarray:
        return patched.incoming.real_degree(rows) + self.loops(patched, rows)

    def degree(self, patched: PatchedGraph, rows: Ints) -> np.ndarray:
        return patched.incoming.degree(rows) + self.loops(patched, rows)


class GivenWeighting(Weighting):
    """`weights` has one entry for each real edge, and a last one for every fake edge.

    As in PyG, a layer that adds loops keeps the weight of a node's last own loop, and gives others `new_loop`.
    """

    def __init__(self, adds_loops: bool, graph: Graph, weights: Tensor, new_loop: float = 1.0) -> None:
        super().__init__(adds_loops)
        if weights.numel() != graph.edge_index.shape[1] + 1:
            raise UnsupportedError("the model makes up its own edge weights")
        values, size = weights.double().numpy().ravel(), graph.num_nodes
        self.fake, values = float(values[-1]), values[:-1]
        source, target = graph.edge_index.numpy()
        is_loop = source == target
        # Sums are linear, so the copies of a repeated edge can share their mean weight.
        self._pairs, pair, copies = np.unique(source * size + target, return_inverse=True, return_counts=True)
        self._means = np.bincount(pair, values) / copies
        # One more entry stands for all fake nodes.
        self._received = np.bincount(target[~is_loop], values[~is_loop], size + 1)
        self._loops = np.bincount(target[is_loop], values[is_loop], size + 1).astype(float)
        if adds_loops:
            self._loops[:] = new_loop
            self._loops[target[is_loop]] = values[is_loop]

    def in_edges(self, clean: PatchedGraph) -> InEdges:
        receivers, senders, is_new = clean.incoming.edges(np.arange(clean.graph.num_nodes))
        return replace(super().in_edges(clean), weights=self.links(clean, senders, receivers, is_new))

    def links(self, patched: PatchedGraph, senders: Ints, receivers: Ints, is_new: Bools) -> Floats:
        pairs = patched.nodes(senders[~is_new]) * patched.graph.num_nodes + patched.nodes(receivers[~is_new])
        weights = np.full(len(senders), self.fake)
        weights[~is_new] = self._means[np.searchsorted(self._pairs, pairs)]
        return weights

    def loops(self, patched: PatchedGraph, rows: Ints) -> Floats:
        return self._loops.take(patched.nodes(rows), mode="clip")

    def clean_degree(self, patched: PatchedGraph, rows: Ints) -> Floats:
        return self._received.take(patched.nodes(rows), mode="clip") + self.loops(patched, rows)

    def degree(self, patched: PatchedGraph, rows: Ints) -> Floats:
        added = patched.incoming.degree(rows) - patched.incoming.real_degree(rows)
        return self.clean_degree(patched, rows) + self.fake * added
