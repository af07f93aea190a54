"""Which rows an injection changes after each layer."""

from collections.abc import Callable, Sequence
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
from gatecrash.engine.rows import NO_ROWS, RowSet


class Scope(NamedTuple):
    """The rows that matter after the last layer, and after the one before it."""

    targets: RowSet
    feeders: RowSet

    @classmethod
    def of(cls, graph: Graph, targets: RowSet) -> "Scope":
        if len(targets) == graph.num_nodes:
            return cls(targets, targets)
        return cls(targets, PatchedGraph.of(graph, Injection.empty(graph)).upstream(targets))

    def under(self, patched: PatchedGraph) -> "Scope":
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


def changed_levels(patched: PatchedGraph, scope: Scope, with_degrees: Sequence[bool]) -> list[RowSet]:
    """The fake nodes, then the rows that change after each layer. In the last two, only those that lead to a target.

    `with_degrees` says for each layer whether to follow the changes in its senders' degrees.
    """
    levels, scope, linked = [patched.fakes if with_degrees else NO_ROWS], scope.under(patched), patched.own_links[1]
    for left, follows in zip(range(len(with_degrees) - 1, -1, -1), with_degrees, strict=True):
        senders = RowSet.of(levels[-1].rows, patched.touched.rows) if follows else levels[-1]
        reached = patched.downstream(senders, scope[left] if left < len(scope) else None)
        if len(linked):
            reached = RowSet.of(reached.rows, scope[left].among(linked) if left < len(scope) else linked)
        levels.append(RowSet.of(reached.rows, patched.fakes.rows) if left else reached)
    return levels
