"""Whether a model reads the edges that it is given. If it does not, no injection tests it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import REPEATABLE, agree, attempt
from gatecrash.core.arrays import Bools, Ints, row_blocks
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Threat
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import Classifier

SHARE_SWAPPED = 0.1
DECLARE = "declare it with --graph-free (in Python, graph_free=True)."
IGNORES_EDGES = (
    "The model gives the same scores without any edge, so no fake node can test it. If its inputs were computed from "
    "the graph beforehand, compute them in a Pipeline (--transform). If it keeps a copy of the edges, let it use those "
    f"that it is given. If it uses no graph on purpose, {DECLARE}"
)
KEEPS_EDGES = (
    "Nodes hear from others that no given edge joins them to, so the model or its transform has edges of its own, "
    "among which no fake edge can appear. Let it use those that it is given. If its own are fixed in fact, declare "
    'that with --static edge_index (in Python, Threat(static="edge_index")).'
)
NOTHING_MOVED = (
    "No injection's edges moved any target's score, so the model was not tested. The threat may let no new edge "
    f"reach a target, or the model may drop new nodes or edges. If it uses no graph on purpose, {DECLARE}"
)


@torch.no_grad()
def scores_without_edges(model: Classifier, graph: Graph, nodes: Ints) -> Tensor | None:
    """The sorted nodes' logits on a graph that keeps only its self-loops. None if the model fails there."""
    with attempt():
        if model.builtin is not None and not graph.has_schema and model.builtin.head is None:
            # Each row then stands alone, so a graph larger than memory needs no copy.
            blocks = (nodes[rows] for rows in row_blocks(len(nodes), graph.num_features))
            return torch.cat([model(graph.rows(some), _own_loops(graph.self_loops[some])) for some in blocks])
        ends = graph.edge_index
        loops = (ends[0] == ends[1]).nonzero()[:, 0] if graph.self_loops.any() else ends.new_empty(0)
        scores = model(joined(graph.x), ends[:, loops], loops)[nodes]
        return None if scores.isnan().any() else scores
    return None


def _own_loops(counts: Ints) -> Tensor:
    return torch.from_numpy(np.arange(len(counts)).repeat(counts)).repeat(2, 1)


@dataclass(frozen=True, eq=False)
class EdgeUse:
    """`clean` are the logits of the sorted `nodes`. `graph_free` is the user's word that the model uses no graph."""

    model: Classifier
    graph: Graph
    nodes: Ints
    clean: Tensor
    graph_free: bool = False

    @cached_property
    def without_edges(self) -> Tensor | None:
        return scores_without_edges(self.model, self.graph, self.nodes)

    @property
    def is_declared_free(self) -> bool:
        """Choosing the built-in `mlp` says as much."""
        builtin = self._inner.builtin
        return self.graph_free or (builtin is not None and not builtin.hops)

    @cached_property
    def ignores_edges(self) -> bool:
        """The nodes may have no edge, or none that a rule of trust lets through, so then the bare model scores all.

        One that fails without edges is given half of them. If it fails there too, nothing shows that it reads any.
        """
        graph, bare = self.graph, self.without_edges
        if not graph.num_edges or (bare is not None and not agree(bare, self.clean, REPEATABLE)):
            return False
        if bare is None or (bare := scores_without_edges(self._inner, graph, graph.scored_nodes)) is None:
            bare = self._scores_among(np.arange(graph.num_nodes) % 2 == 0, joined(graph.x))
        with torch.no_grad():
            clean = real_scores(self._inner, graph, Injection.empty(graph), rows=graph.scored_nodes)
        return bare is None or agree(bare, clean, REPEATABLE)

    def doubts(self, threat: Threat) -> Iterator[str]:
        if not self.is_declared_free and self.ignores_edges:
            yield IGNORES_EDGES
        if self._inner.builtin is None and "edge_index" not in threat.static and self._has_own_edges():
            yield KEEPS_EDGES

    def _has_own_edges(self) -> bool:
        """Some nodes without any given edge swap rows. No other node can tell, not even by pooling over all nodes."""
        graph, rng = self.graph, stream(0, "swapped rows")
        is_swapped, x = rng.random(graph.num_nodes) < SHARE_SWAPPED, joined(graph.x)
        keeps_edges = ~is_swapped & (self.without_edges is None)
        before = self._scores_among(keeps_edges, joined(graph.x))
        for kind in range(graph.node_type.max() + 1):
            nodes = np.flatnonzero(is_swapped & (graph.node_type == kind))
            x[nodes] = x[np.roll(nodes, 1)]
        after, others = self._scores_among(keeps_edges, x), np.flatnonzero(~is_swapped[graph.scored_nodes])
        return before is not None and after is not None and not agree(after[others], before[others])

    @torch.no_grad()
    def _scores_among(self, is_linked: Bools, x: Tensor) -> Tensor | None:
        """Of all nodes that are classified, with only the edges between these nodes. None if the model fails there."""
        ends = self.graph.edge_index
        kept = np.flatnonzero(is_linked[ends.numpy()].all(0)) if is_linked.any() else np.empty(0, dtype=np.int64)
        with attempt():
            return self._inner(x, ends[:, kept], torch.from_numpy(kept))[self.graph.scored_nodes]
        return None

    @cached_property
    def _inner(self) -> Classifier:
        return self.model.with_senders(None)
