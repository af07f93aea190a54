"""Whether a model reads the edges that it is given. If it does not, no injection tests it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import REPEATABLE, agree, attempt
from gatecrash.core.arrays import Ints, row_blocks
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import Classifier

DECLARE = "declare it with --graph-free (in Python, graph_free=True)."
IGNORES_EDGES = (
    "The model gives the same scores without any edge, so no fake node can test it. If its inputs were computed from "
    "the graph beforehand, compute them in a Pipeline (--transform). If it keeps a copy of the edges, let it use those "
    f"that it is given. If it uses no graph on purpose, {DECLARE}"
)
NOTHING_MOVED = (
    "No injection moved any target's score, so the model was not tested. The threat may let no new edge reach a "
    f"target, or the model may drop new nodes or edges. If it uses no graph on purpose, {DECLARE}"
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
        builtin = self.model.with_senders(None).builtin
        return self.graph_free or (builtin is not None and not builtin.hops)

    @cached_property
    def ignores_edges(self) -> bool:
        """The nodes may have no edge, or none that a rule of trust lets through, so then the bare model scores all."""
        if not self.graph.num_edges or self.without_edges is None:
            return False
        if not agree(self.without_edges, self.clean, REPEATABLE):
            return False
        inner, graph, every = self.model.with_senders(None), self.graph, self.graph.scored_nodes
        with torch.no_grad():
            clean = real_scores(inner, graph, Injection.empty(graph), rows=every)
        return (bare := scores_without_edges(inner, graph, every)) is not None and agree(bare, clean, REPEATABLE)

    def doubts(self) -> Iterator[str]:
        if not self.is_declared_free and self.ignores_edges:
            yield IGNORES_EDGES
