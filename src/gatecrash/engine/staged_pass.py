"""A built-in model's layers, stage by stage, over chosen rows."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.in_edges import pieces
from gatecrash.core.runtime.devices import CPU, mirrored
from gatecrash.core.runtime.scratch import filled, release_pages
from gatecrash.core.sparse import Pattern
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import Changes, RowSet, take
from gatecrash.engine.split import feature_blocks
from gatecrash.models.copies import private_copy
from gatecrash.models.zoo.blocks import Added, Block
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.defended import DefendedConv, in_stages
from gatecrash.models.zoo.edge_filter import edge_filter_for
from gatecrash.models.zoo.pruning import pruned_graph

EDGES_PER_PIECE = 2**16


class StagedModel:
    """`tables` hold every real row's projection for each layer, and `outputs` what the last layer gives for `rows`.

    `graph` has the real edges that the model keeps.
    """

    def __init__(self, model: BuiltinModel, graph: Graph, rows: Ints) -> None:
        self.model, self.graph = model, pruned_graph(graph) if model.prunes else graph
        self.like = next(model.parameters())
        self.on = cache(partial(_copy_on, model))
        layers, every = self.on(CPU)[1], np.arange(graph.num_nodes)

        def projected(block: slice) -> Tensor:
            return layers[0].project_input(model.standardise(graph.rows(every[block]).to(self.like)), None)

        self.tables = [filled(feature_blocks(graph, len(every)), projected)]
        for _ in layers[1:]:
            self.tables.append(self._after_last_table(every))
        self.outputs = self._after_last_table(rows)
        release_pages()

    def _after_last_table(self, rows: Ints) -> Tensor:
        """The next layer's projections or, after the last layer, its outputs."""
        clean = PatchedGraph.of(self.graph, Injection.empty(self.graph))
        layer, *later = self.on(CPU)[1][len(self.tables) - 1 :]
        no_features = self.like.new_empty(0, self.graph.num_features)

        def compute(piece: slice) -> Tensor:
            block, inputs = block_into(clean, RowSet(rows[piece]), self.like)
            filtered = (
                edge_filter_for(self.model, self.graph, [block], 0)(no_features) if len(self.tables) == 1 else [None]
            )
            output = layer.mix(take(self.tables[-1], inputs), block, filtered[0])
            return later[0].project(output, None) if later else layer.finish(output, None)

        return filled(pieces(self.graph.incoming.degree(rows) + 1, EDGES_PER_PIECE), compute)


def _copy_on(model: BuiltinModel, device: torch.device) -> tuple[BuiltinModel, list[DefendedConv]]:
    model = model if device == CPU else private_copy(model).to(device)
    return model, in_stages(model.convs)


def block_into(
    patched: PatchedGraph, outputs: RowSet, like: Tensor, feature_rows: Ints | None = None
) -> tuple[Block, Ints]:
    """The block of all edges into the outputs, and its input rows. It numbers a fake node by its row of features."""
    owner, senders, _ = patched.predecessors(outputs.rows)
    places = outputs.locate(senders)
    others = RowSet.of(senders[places < 0])
    inputs = np.concatenate([outputs.rows, others.rows])
    links = Pattern(
        owner, np.where(places < 0, len(outputs) + others.locate(senders), places), (len(outputs), len(inputs))
    )

    def nodes(rows: Ints) -> Ints:
        if feature_rows is None:
            return rows
        fake = patched.fakes.locate(rows)
        return np.where(fake < 0, patched.nodes(rows), patched.graph.num_nodes + feature_rows[fake])

    receivers, senders = patched.new_predecessors(inputs)
    degree, loops = patched.in_degree(inputs), patched.self_loops(outputs.rows)
    added = Added(receivers, nodes(senders))
    return Block(links, np.ones(len(owner)), degree, loops, like, nodes(inputs), added), inputs


class StagedPass:
    """Maps the fake features to the last layer's outputs for `levels[-1]`.

    `levels[0]` are the fake nodes, and `levels[n]` the rows to compute after the n-th layer. Every other row has its
    clean projections, unless they are `known` to differ. `feature_rows` says which row of the features each fake node
    has, if they share rows.
    """

    def __init__(
        self,
        staged: StagedModel,
        patched: PatchedGraph,
        levels: Sequence[RowSet],
        known: Sequence[Changes] = (),
        feature_rows: Ints | None = None,
    ) -> None:
        self._staged, self._levels, self._blocks, self._constants = staged, levels, [], []
        for depth, table in enumerate(staged.tables):
            block, inputs = block_into(patched, levels[depth + 1], staged.like, feature_rows)
            fixed = patched.cached(partial(take, table), inputs)
            fixed = known[depth].over(fixed, inputs) if known else fixed
            sources = levels[depth].locate(inputs)
            live = np.flatnonzero(sources >= 0)
            sources = sources[live] if depth or feature_rows is None else feature_rows[sources[live]]
            self._blocks.append(block)
            self._constants.append(mirrored(fixed, torch.from_numpy(live), torch.from_numpy(sources)))
        fakes = len(patched.fakes) if feature_rows is None else int(feature_rows.max(initial=-1)) + 1
        self._filter = edge_filter_for(staged.model, staged.graph, self._blocks, fakes)

    def __call__(self, features: Tensor, seen: list[Changes] | None = None) -> Tensor:
        """If `seen` is given, each layer adds its level's projections to it."""
        (model, layers), features = self._staged.on(features.device), features.to(self._staged.like.dtype)
        x = model.standardise(features)
        for depth, filtered in enumerate(self._filter(features)):
            layer, (fixed, live, sources) = layers[depth], self._constants[depth](x.device)
            projected = layer.project(x, None) if depth else layer.project_input(x, None)
            if seen is not None:
                seen.append(Changes(self._levels[depth], projected))
            x = layer.mix(fixed.index_copy(0, live, projected.index_select(0, sources)), self._blocks[depth], filtered)
        return layers[-1].finish(x, None)
