"""Which targets an edge to a real node can push."""

from dataclasses import dataclass

import numpy as np

from gatecrash.core.arrays import Floats, Ints, distinct
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.role import Role


@dataclass(frozen=True, eq=False)
class Reach:
    """Pairs of an anchor and a target: the anchor is linkable, and is the target or sends to it.

    `anchor` and `target` give each pair's positions in `nodes` and among the targets.
    """

    nodes: Ints
    anchor: Ints
    target: Ints
    by_anchor: Adjacency
    by_target: Adjacency
    shapes: Floats

    @classmethod
    def of(cls, graph: Graph, targets: Ints, linkable: Ints, role: Role | None = None) -> Reach:
        target, senders = closed_neighbourhoods(graph, targets)
        allowed = np.isin(senders, linkable)
        senders, target = np.divmod(distinct(senders[allowed] * len(targets) + target[allowed]), len(targets))
        nodes = distinct(senders)
        anchor, pairs = np.searchsorted(nodes, senders), np.arange(len(senders))
        return cls(
            nodes,
            anchor,
            target,
            Adjacency.from_pairs(anchor, pairs, len(nodes)),
            Adjacency.from_pairs(target, pairs, len(targets)),
            push_shapes(graph, senders, targets[target], role),
        )


def closed_neighbourhoods(graph: Graph, targets: Ints) -> tuple[Ints, Ints]:
    """Each target with itself and with each node that sends to it, as (position among the targets, node)."""
    target, senders = graph.incoming.expand(targets)
    return np.concatenate([target, np.arange(len(targets))]), np.concatenate([senders, targets])


def push_shapes(graph: Graph, anchors: Ints, targets: Ints, role: Role | None = None) -> Floats:
    """How a push may fall with the degrees, one column for each way. A model's pushes are a mix of these.

    Degrees count the node itself and, at the anchor, the new edge. The columns cover symmetric
    normalisation, means, and sums or attention that one edge can capture. With types, a link competes at the
    anchor only with the edges of its own relation.
    """
    direct = anchors == targets
    at_anchor = (graph.incoming.degree(anchors) if role is None else role.rivals[anchors]) + 2.0
    at_target = graph.incoming.degree(targets) + 1.0
    own = [at_anchor**-power for power in (0, 0.5, 1)]
    passed_on = [at_anchor**-a * at_target**-t for a, t in ((1, 0.5), (1, 1), (0.5, 0.5), (0, 1), (0, 0))]
    return np.stack([*(shape * direct for shape in own), *(shape * ~direct for shape in passed_on)], axis=1)
