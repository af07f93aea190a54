"""Inductive training, as in GRB (Zheng et al. 2021): held-out nodes are not in the graph that the model learns on."""

from dataclasses import replace

import numpy as np
import torch

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import SPLITS, Graph
from gatecrash.models.training.batches import Examples

NODES_PER_CHUNK = 2**16


def without(examples: Examples, hidden: Ints) -> Examples:
    """The examples in a copy of their graph that lacks the hidden nodes and their edges."""
    graph, nodes = examples
    kept = np.setdiff1d(np.arange(graph.num_nodes), hidden)
    number = np.full(graph.num_nodes, -1)
    number[kept] = np.arange(len(kept))
    if graph.types is not None:
        among = graph.with_edges(torch.from_numpy((number[graph.edge_index.numpy()] >= 0).all(0)))
        renumbered = {"x": graph.rows(kept), "edge_index": torch.from_numpy(number[among.edge_index.numpy()])}
        none = dict.fromkeys(SPLITS, kept[:0])
        return Examples(replace(among, **renumbered, **none, y=graph.y[kept], node_ids=None), number[nodes])  # type: ignore[arg-type]
    edges = [np.tile(np.repeat(number[kept], graph.self_loops[kept]), (2, 1))]
    for start in range(0, len(kept), NODES_PER_CHUNK):
        owner, neighbours = graph.incoming.expand(kept[start : start + NODES_PER_CHUNK])
        senders = number[neighbours]
        edges.append(np.stack([senders, start + owner])[:, senders >= 0])
    edge_index = torch.from_numpy(np.concatenate(edges, axis=1))
    seen = Graph(
        graph.rows(kept),
        edge_index,
        graph.y[kept],
        class_names=graph.class_names,
        columns=graph.columns,
        origin=graph.origin,
        prescaled=graph.prescaled,
    )
    return Examples(seen, number[nodes])
