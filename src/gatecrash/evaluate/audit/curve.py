"""Damage against budget: an injection built up in stages, each of which starts from the one before."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array

from gatecrash.attacks.constraints.stealth import Anchors, hidden
from gatecrash.core.arrays import Bools, Ints, distinct
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.rows import RowSet
from gatecrash.evaluate.judge import Judge
from gatecrash.results.run import PART, Run
from gatecrash.results.verdict import Verdict

SHARES_OF_BUDGET = (0.1, 0.25, 0.5, 0.75)

Judged = dict[bytes, tuple[Injection, Verdict]]


def stages(run: Run, judge: Judge, wanted: Ints, seen: Judged) -> list[Run]:
    """Ever larger parts of a run's injection, judged, with the whole last. No attack runs again.

    The fake nodes that are nearest to the most flipped targets among `wanted` come first. `seen` keeps the parts that
    have been judged, since the stages of a part often repeat those of the whole.
    """
    total, is_own = run.injection.num_nodes, run.injection.joins_real_nodes(judge.graph)
    flipped = np.intersect1d(np.array(run.verdict.flipped, dtype=np.int64), wanted)
    order = np.argsort(-_credit(run.injection, judge.graph, flipped), kind="stable")
    parts: list[Run] = []
    anchors = Anchors(judge.graph, judge.budget)
    own = _own_links_by_worth(run.injection, is_own, flipped)
    sizes = {(round(share * total), round(share * len(own))) for share in SHARES_OF_BUDGET}
    for size, links in sorted(sizes - {(0, 0), (total, len(own))}):
        part = run.injection.with_edges(np.delete(np.arange(len(is_own)), own[links:]))
        if (shapes := judge.budget.shapes) is None:
            part = part.keeping(order[:size], judge.graph)
        else:
            part = shapes.well_shaped(part.keeping(_with_linked_fakes(part, order[:size], judge.graph), judge.graph))
            if not (parts[-1].injection.num_edges if parts else 0) < part.num_edges < len(is_own):
                continue
        if judge.budget.stealth is not None and size:
            # Without the other fake nodes, neighbours have other degrees, so homophily shifts.
            part = hidden(part, anchors)
            if not links and part.num_nodes <= (parts[-1].injection.num_nodes if parts else 0):
                continue
        if (key := part.pack()) not in seen:
            seen[key] = part, judge(part)
        part, verdict = seen[key]
        name = run.attack.removesuffix(PART) + PART
        features = run.features if judge.budget.stealth is None else None
        parts.append(replace(run, attack=name, seconds=0.0, verdict=verdict, injection=part, features=features))
    return [*parts, run]


def _with_linked_fakes(injection: Injection, fakes: Ints, graph: Graph) -> Ints:
    """A fake review needs its fake author."""
    ends = injection.edges.numpy() - graph.num_nodes
    return np.union1d(fakes, ends[1, np.isin(ends[0], fakes) & (ends[1] >= 0)])


def _own_links_by_worth(injection: Injection, is_own: Bools, flipped: Ints) -> Ints:
    """The places of the edges between real nodes. First come those of the flipped targets that needed the fewest."""
    places = np.flatnonzero(is_own)
    ends = injection.edges.numpy()[:, places]
    served = np.where(np.isin(ends[0], flipped), ends[0], ends[1])
    _, target, counts = np.unique(served, return_inverse=True, return_counts=True)
    return places[np.lexsort((served, counts[target], ~np.isin(served, flipped)))]


def _credit(injection: Injection, graph: Graph, flipped: Ints) -> np.ndarray:
    """Each flipped target is shared among the fake nodes that link to it or, less so, to its neighbours."""
    partners, fakes = np.sort(injection.edges.numpy(), axis=0)
    real = (partners < graph.num_nodes) & (fakes >= graph.num_nodes)
    links = coo_array(
        (np.ones(real.sum()), (partners[real], fakes[real] - graph.num_nodes)), (graph.num_nodes, injection.num_nodes)
    ).tocsr()
    linked = distinct(partners[real])
    sender, receivers = graph.outgoing.expand(linked)
    owners = RowSet(flipped).locate(receivers)
    owners, neighbours = owners[owners >= 0], linked[sender[owners >= 0]]
    weights = 1 / (graph.incoming.degree(neighbours) + 1)
    second_hop = coo_array((weights, (owners, neighbours)), (len(flipped), graph.num_nodes)).tocsr()
    # Products with vectors only, so that no matrix of targets by fake nodes is formed.
    pushes = links.sum(1)
    shares = 1 / (pushes[flipped] + second_hop @ pushes).clip(min=1e-12)
    worth = second_hop.T @ shares
    worth[flipped] += shares
    return links.T @ worth
