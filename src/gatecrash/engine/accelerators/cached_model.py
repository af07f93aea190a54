"""A model whose hops are answered from caches of the clean graph."""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import CPU
from gatecrash.core.runtime.scratch import filled, release_pages
from gatecrash.engine.accelerators import StandIn, stand_in_for
from gatecrash.engine.accelerators.split import SplitModel, feature_blocks
from gatecrash.models.adapter.classifier import Classifier

MOST_KEPT_VALUES = 2**23
WIDEST_RECOMPUTED = 4


class OpenedModel:
    """Makes a stand-in for each hop, one after another and a few rows at a time. `clean` holds the targets' logits."""

    def __init__(self, model: Classifier, graph: Graph, targets: Ints) -> None:
        self.split_on = cache(partial(SplitModel, model, graph))
        self.run = self.split_on(CPU)
        self.stand_ins: list[StandIn] = []
        every = np.arange(graph.num_nodes)
        for depth, form in enumerate(self.run.forms, 1):
            table = _onwards(self.run, graph, self.stand_ins, every)
            stand_in = stand_in_for(form, graph, table, every if depth < len(self.run.forms) else targets)
            is_cheap = graph.num_features <= WIDEST_RECOMPUTED * table.shape[1]
            if depth == 1 and is_cheap and table.numel() > MOST_KEPT_VALUES:
                stand_in.clean = partial(_onwards, self.run, graph, [])
            self.stand_ins.append(stand_in)
            del table
            release_pages()
        self.clean = _onwards(self.run, graph, self.stand_ins, targets)
        release_pages()


def _onwards(split: SplitModel, graph: Graph, stand_ins: list[StandIn], nodes: Ints) -> Tensor:
    """What follows these stand-ins on the clean graph, for the nodes: the next hop's projections, or the logits."""

    def compute(block: slice) -> Tensor:
        rows = nodes[block]
        return split.onwards(graph.rows(rows), [partial(stand_in.clean_output, rows) for stand_in in stand_ins])

    with torch.no_grad():
        return filled(feature_blocks(graph, len(nodes)), compute)
