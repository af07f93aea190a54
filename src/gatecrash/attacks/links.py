"""Scores for candidate links, at a cost that does not grow with the number of targets."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Bools, Ints, distinct
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine

LINKS_PER_BLOCK = 2048
LARGEST_FIELD = 2**18
HOPS_FOLLOWED = 2


def among(nodes: Ints, members: Ints) -> Bools:
    """Which of the nodes are in the sorted `members`, which may be many more."""
    return members.take(np.searchsorted(members, nodes), mode="clip") == nodes


def link_blocks(engine: Engine, count: int) -> list[Ints]:
    """The numbers of `count` links, in blocks for `link_slopes`. With few targets, one block holds them all."""
    size = count if _is_small(engine.graph, engine.targets) else LINKS_PER_BLOCK
    return np.split(np.arange(count), np.arange(size, count, size))


def link_slopes(
    engine: Engine,
    injection: Injection,
    loss: Callable[[Tensor, Ints], Tensor],
    fakes: Ints,
    partners: Ints,
) -> Tensor:
    """The slope of `loss(logits, their targets' positions)` in each link's weight. Fake nodes count from 0."""
    positions = targets_near(engine.graph, engine.targets, partners)
    if len(positions) < len(engine.targets):
        engine = engine.narrowed(engine.targets[positions])
    slope = engine.link_gradient(injection, lambda scores: loss(scores, positions))
    return slope(fakes + engine.graph.num_nodes, partners)


def targets_near(graph: Graph, targets: Ints, partners: Ints) -> Ints:
    """The positions of the targets that matter for links to these partners: all of them, if they are few.

    Else the partners are followed for two hops, but no further than a field of `LARGEST_FIELD` edges. What is left
    out then is the faintest part: past a hub, a link reaches much of the graph and moves it very little.
    """
    if _is_small(graph, targets):
        return np.arange(len(targets))
    near = distinct(partners)
    reached = near[among(near, targets)]
    for _ in range(HOPS_FOLLOWED):
        if len(reached) and graph.outgoing.degree(near).sum() > LARGEST_FIELD:
            break
        near = distinct(np.concatenate([near, graph.outgoing.expand(near)[1]]))
        wider = near[among(near, targets)]
        if len(reached) and not _is_small(graph, wider):
            break
        reached = wider
    return np.searchsorted(targets, reached if len(reached) else targets[:1])


def _is_small(graph: Graph, targets: Ints) -> bool:
    return len(targets) <= LARGEST_FIELD and len(targets) + graph.incoming.degree(targets).sum() <= LARGEST_FIELD
