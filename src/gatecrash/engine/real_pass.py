"""The model's own forward pass over the whole graph, which every way is held to."""

import numpy as np
from torch import Tensor

from gatecrash.core.agreement import falling_back
from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.rows import take
from gatecrash.engine.split import chain_scores
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.chunks import wants_chunks


def real_scores(
    model: Classifier, graph: Graph, injection: Injection, features: Tensor | None = None, rows: Ints | None = None
) -> Tensor:
    """The logits of the sorted `rows`, by default all, from the model's own forward pass over the whole graph."""
    injection, features = injection.on(graph), injection.features if features is None else features
    if model.is_plain_chain and wants_chunks(graph.edge_index):
        rows = np.arange(graph.num_nodes + len(features)) if rows is None else rows
        with falling_back():
            return chain_scores(model, graph, injection.with_features(features), rows)
    x = joined(graph.x, features.to(graph.x.dtype))
    edge_index = joined(graph.edge_index, injection.edge_index, dim=1)
    scores = model(x, edge_index, injection.edge_numbers(graph), injection.listed_values)
    return scores if rows is None else take(scores, rows)
