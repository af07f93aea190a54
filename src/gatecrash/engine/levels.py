"""The rows that lead to the targets, in one graph or in a copy of it for each injection."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import LinkGradient
from gatecrash.engine.batch import Batch
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import RowSet


class Scope(NamedTuple):
    """The rows that matter after the last layer, and after the one before it."""

    targets: RowSet
    feeders: RowSet

    @classmethod
    def of(cls, graph: Graph, targets: RowSet) -> Scope:
        if len(targets) == graph.num_nodes:
            return cls(targets, targets)
        return cls(targets, PatchedGraph.of(graph, Injection.empty(graph)).upstream(targets))

    def under(self, patched: PatchedGraph) -> Scope:
        """A new edge between real nodes may give a target one more feeder."""
        senders, receivers = patched.own_links
        if not len(senders):
            return self
        return self._replace(feeders=RowSet.of(self.feeders.rows, senders[self.feeders.locate(receivers) >= 0]))


def apart(graph: Graph, batch: Batch, choice: EdgeChoice | None = None) -> tuple[PatchedGraph, Scope]:
    """A copy of the graph for each injection, with its one target."""
    patched = PatchedGraph.apart(graph, batch, choice)
    targets = RowSet(np.arange(len(batch)) * patched.stride + batch.targets)
    return patched, Scope(targets, patched.upstream(targets))


def slope_tables(batch: Batch, patched: PatchedGraph, link: LinkGradient, near: RowSet) -> Callable[[Ints], Tensor]:
    """From sorted real nodes to each link's slope, as (injection, fake node, real node).

    Only the `near` rows differ from the clean graph's or have a gradient, so one table covers all others of every copy.
    """
    fakes = patched.fakes.rows.reshape(len(batch), -1)

    def table_for(nodes: Ints) -> Tensor:
        table = link(fakes[..., None], len(batch) * patched.stride + nodes[None, None])
        column = RowSet(nodes).locate(patched.nodes(near.rows))
        partners, column = near.rows[column >= 0], column[column >= 0]
        copy = partners // patched.stride
        table[copy, :, column] = link(fakes[copy], partners[:, None])
        return table

    return table_for
