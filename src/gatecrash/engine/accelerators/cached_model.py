"""A model whose hops are answered from caches of the clean graph."""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import CPU
from gatecrash.core.runtime.scratch import filled, release_pages
from gatecrash.engine.accelerators import CachedAggregation, cached_aggregation
from gatecrash.engine.split import SplitModel, feature_blocks
from gatecrash.models.adapter.classifier import Classifier

MOST_KEPT_VALUES = 2**23
WIDEST_RECOMPUTED = 4


class CachedModel:
    """Caches each hop in turn, a few rows at a time. `clean` holds the targets' logits."""

    def __init__(self, model: Classifier, graph: Graph, targets: Ints) -> None:
        self.split_on = cache(partial(SplitModel, model, graph))
        self.run = self.split_on(CPU)
        self.aggregations: list[CachedAggregation] = []
        every = np.arange(graph.num_nodes)
        for depth, form in enumerate(self.run.forms, 1):
            table = _onwards(self.run, graph, self.aggregations, every)
            aggregation = cached_aggregation(form, graph, table, every if depth < len(self.run.forms) else targets)
            is_cheap = graph.num_features <= WIDEST_RECOMPUTED * table.shape[1]
            if depth == 1 and is_cheap and table.numel() > MOST_KEPT_VALUES:
                aggregation.clean = partial(_onwards, self.run, graph, [])
            self.aggregations.append(aggregation)
            del table
            release_pages()
        self.clean = _onwards(self.run, graph, self.aggregations, targets)
        release_pages()


def _onwards(split: SplitModel, graph: Graph, aggregations: list[CachedAggregation], nodes: Ints) -> Tensor:
    """What follows these aggregations on the clean graph, for the nodes: the next hop's projections, or the logits."""

    def compute(block: slice) -> Tensor:
        rows = nodes[block]
        return split.onwards(
            graph.rows(rows), [partial(aggregation.clean_output, rows) for aggregation in aggregations]
        )

    with torch.no_grad():
        return filled(feature_blocks(graph, len(nodes)), compute)
