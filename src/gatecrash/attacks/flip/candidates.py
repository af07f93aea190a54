"""The partners that a group of attacks chooses from. On a small graph those are all the nodes."""

from dataclasses import replace

import numpy as np
import torch

from gatecrash.attacks.flip.moves import entry_points
from gatecrash.attacks.flip.problem import FlipProblem, Pairs
from gatecrash.core.arrays import Ints, distinct, row_blocks
from gatecrash.core.graph.graph import Graph
from gatecrash.engine import Batch
from gatecrash.engine.batch import NO_PARTNER
from gatecrash.engine.rows import RowSet

QUIETEST_PER_HOP = 128
STEEPEST_PER_AIM = 64
RIVALS = 3
DRAWN = 1024


def shortlist(problem: FlipProblem, batch: Batch, pairs: Pairs, rng: np.random.Generator) -> RowSet:
    """The targets, their neighbours of lowest degree within two hops, the steepest links, and random nodes."""
    if not problem.shortlists:
        return RowSet(np.arange(problem.graph.num_nodes))
    entries, near = entry_points(problem, pairs.nodes), []
    for node in distinct(pairs.nodes):
        for ring in rings(problem.graph, node):
            linkable = ring[problem.may_link(np.array(node), ring)]
            near.append(linkable[problem.graph.incoming.degree(linkable).argsort(kind="stable")[:QUIETEST_PER_HOP]])
    start = batch.select(np.arange(len(batch)))
    start.partners[:, : batch.num_fakes] = entries[:, None]
    steepest, drawn = _steepest(problem, start, pairs), _some(problem.budget.linkable, problem, rng)
    return RowSet.of(pairs.nodes, entries[entries != NO_PARTNER], *near, steepest, drawn)


def sampled(problem: FlipProblem, classes: Ints | None, rng: np.random.Generator) -> RowSet:
    """A uniform sample of the linkable nodes or, for each of the classes, of its nodes and of its linkable ones."""
    linkable = problem.budget.linkable
    if not problem.shortlists:
        return RowSet(np.arange(problem.graph.num_nodes))
    if classes is None:
        return RowSet.of(_some(linkable, problem, rng))
    members = [problem.classes == number for number in distinct(classes)]
    pools = [pool for is_in in members for pool in (np.flatnonzero(is_in), linkable[is_in[linkable]])]
    return RowSet.of(linkable[:1], *(_some(pool, problem, rng) for pool in pools))


def rings(graph: Graph, node: int) -> list[Ints]:
    """The node, those that send to it, and those that send to them."""
    found = [np.array([node])]
    for _ in range(2):
        found.append(distinct(graph.incoming.expand(found[-1])[1]))
    return found


def _some(nodes: Ints, problem: FlipProblem, rng: np.random.Generator) -> Ints:
    return rng.choice(nodes, min(len(nodes), DRAWN + problem.budget.edges), replace=False)


def _steepest(problem: FlipProblem, batch: Batch, pairs: Pairs) -> Ints:
    """One pass over the linkable nodes, for each goal and for the rival classes that a restart may aim at."""
    goals = np.tile(np.arange(len(pairs)), RIVALS)
    rivals = [pairs.towards(problem.clean[pairs.nodes], rank).to for rank in range(RIVALS)]
    aims = replace(pairs[goals], to=np.concatenate(rivals))
    table_for = problem.engine.link_gradient_apart(batch.select(goals), lambda scores: aims.gap(scores).sum())
    linkable, slopes, nodes = problem.budget.linkable, [], []
    for block in row_blocks(len(linkable), max(len(goals) * batch.num_fakes, problem.clean.shape[1])):
        table = table_for(linkable[block]).amin(1)
        best = table.topk(min(STEEPEST_PER_AIM, table.shape[1]), largest=False)
        slopes.append(best.values)
        nodes.append(linkable[block][best.indices.numpy()])
    order = torch.cat(slopes, dim=1).argsort(dim=1, stable=True)[:, :STEEPEST_PER_AIM]
    return np.take_along_axis(np.concatenate(nodes, axis=1), order.numpy(), 1)
