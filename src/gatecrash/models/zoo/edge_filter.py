"""What a model makes of the raw features' cosines along the links of some blocks."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import mirrored
from gatecrash.models.zoo.blocks import Block
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.cosines import PairCosines, is_alike

EdgeFilter = Callable[[Tensor], list[Tensor | None]]
"""From the raw fake features to what each block's layer is given as `filtered`."""


def edge_filter_for(model: BuiltinModel, graph: Graph, blocks: list[Block], fakes: int) -> EdgeFilter:
    """For a model that prunes, the blocks are those of the graph with its real edges pruned already."""
    nothing: list[Tensor | None] = [None] * len(blocks)
    if model.guards:
        nodes, links = blocks[0].nodes, blocks[0].links
        first = PairCosines(graph, nodes[links.rows], nodes[links.columns], fakes)
        return lambda features: [first(features), *nothing[1:]]
    if not (model.prunes and fakes):
        return lambda _: nothing
    receivers = np.concatenate([block.nodes[block.added.receivers] for block in blocks])
    cosines = PairCosines(graph, receivers, np.concatenate([block.added.senders for block in blocks]), fakes)
    counts, pruners = [len(block.added.senders) for block in blocks], [_pruner(block) for block in blocks]

    def edge_filter(features: Tensor) -> list[Tensor | None]:
        kept = is_alike(cosines(features.detach())).to(features.dtype)
        return [prune(part) for prune, part in zip(pruners, kept.split(counts), strict=True)]

    return edge_filter


def _pruner(block: Block) -> Callable[[Tensor], Tensor]:
    """From which added edges stay to the values of GCN's matrix. An edge that goes takes its share of a degree."""
    matrix, stop = block.normalised, len(block.links.rows)
    count = int((block.added.receivers < block.outputs).sum())
    degree = torch.from_numpy(block.degree + 1).to(matrix.values.dtype)
    constants = mirrored(matrix.values, degree, torch.from_numpy(block.added.receivers))

    def prune(kept: Tensor) -> Tensor:
        (values, degree, receivers), (rows, columns) = constants(kept.device), matrix.pattern.ends_on(kept.device)
        gain = (degree / degree.index_add(0, receivers, kept - 1)).sqrt_()
        values = values * gain.index_select(0, rows) * gain.index_select(0, columns)
        values[stop - count : stop].mul_(kept[:count])
        return values

    return prune
