"""Any model's logits for a few nodes of a large graph, from a sample of their neighbourhood."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gatecrash.core.arrays import Ints, distinct
from gatecrash.core.graph.graph import Graph
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.training.batches import fanout_for
from gatecrash.models.zoo.blocks import Sampling, incoming_numbers

MOST_HOPS = 3
HOPS_IF_UNKNOWN = 2


def thinned_scores(model: Classifier, graph: Graph, nodes: Ints, rng: np.random.Generator) -> Tensor:
    """The model's own forward pass on a graph in which no node keeps more than a few incoming edges.

    The outermost rows get as many from one extra row, so that they have the same degrees as the others. Edges take
    the values of a fake edge. Without edge values, the result is exact where no node in reach has more neighbours.
    With types, the sampled edges keep their own, and there is no extra row.
    """
    hops = sum(getattr(layer, "K", 1) for layer in model.modules() if isinstance(layer, MessagePassing))
    hops = min(hops or HOPS_IF_UNKNOWN, MOST_HOPS)
    sampling, extra = Sampling(fanout_for(hops), rng), graph.num_nodes
    rows = frontier = distinct(nodes)
    edges, numbers = [], []
    for _ in range(hops):
        owner, places, _ = sampling.expand(graph.incoming, frontier)
        senders = graph.incoming.neighbours[places].astype(np.int64)
        edges.append(np.stack([senders, frontier[owner]]))
        numbers.append(places)
        frontier = np.setdiff1d(distinct(senders), rows, assume_unique=True)
        rows = np.sort(np.concatenate([rows, frontier]))
    if graph.types is not None:
        rows = np.union1d(rows, np.unique(graph.node_type, return_index=True)[1])
        edge_index = torch.from_numpy(np.searchsorted(rows, np.concatenate(edges, axis=1)))
        real = torch.from_numpy(incoming_numbers(graph)[np.concatenate(numbers)])
        return model(graph.rows(rows), edge_index, real)[np.searchsorted(rows, nodes)]
    outermost = np.repeat(frontier, np.minimum(graph.incoming.degree(frontier), sampling.fanout))
    edges.append(np.stack([np.full_like(outermost, extra), outermost]))
    edges.append(np.tile(np.repeat(rows, graph.self_loops[rows]), (2, 1)))
    edge_index = torch.from_numpy(np.searchsorted(rows, np.concatenate(edges, axis=1)))
    as_fake = torch.full(edge_index.shape[1:], graph.edge_index.shape[1])
    return model(graph.rows(np.append(rows, rows[0])), edge_index, as_fake)[np.searchsorted(rows, nodes)]
