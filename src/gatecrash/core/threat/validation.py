"""The judge's first half: does an injection keep to its threat?"""

import numpy as np

from gatecrash.core.arrays import Ints, rank_in_group
from gatecrash.core.errors import InvalidInjectionError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection, refuse_edges
from gatecrash.core.threat.resemblance import Resemblance
from gatecrash.core.threat.threat import Budget


def validate(injection: Injection, graph: Graph, budget: Budget) -> None:
    """Raise `InvalidInjectionError`, naming the first rule that the injection breaks."""
    for what, used, allowed in (
        ("nodes", injection.num_nodes, budget.nodes),
        ("edges", injection.num_edges, budget.edges),
    ):
        if used > allowed:
            raise InvalidInjectionError(f"The injection has {used:,} {what}, but the threat allows {allowed:,}.")
    injection.check_fits(graph)
    if injection.num_edges:
        _check_edges(injection, graph, budget)
    rows = injection.features.to(graph.x.dtype)
    for limit in budget.limits:
        values = rows[:, limit.start : limit.stop]
        broken = ((values < limit.lowest) | (values > limit.highest)).any(1)
        if broken.any():
            raise InvalidInjectionError(
                f"Fake node {int(broken.nonzero()[0, 0])} breaks the limit on column {limit.name!r}."
            )
    for broken, why in budget.domain.violations(rows):
        if broken.any():
            raise InvalidInjectionError(
                f"Fake node {int(broken.nonzero()[0, 0])} is outside the {budget.threat.features} domain: {why}."
            )
    if budget.stealth is not None and injection.num_nodes:
        _check_stealth(injection, budget.stealth)


def _check_stealth(injection: Injection, real: Resemblance) -> None:
    for name, measure, usual in (
        ("CAD, the distance to the nearest real row,", real.cad, real.cad_range),
        ("homophily", real.homophily, real.homophily_range),
    ):
        values = measure(injection)
        if (broken := usual.excludes(values)).any():
            raise InvalidInjectionError(
                f"Fake node {broken.argmax()} is not stealthy: its {name} is {values[broken.argmax()]:.6g}, "
                f"but the real nodes' usual range is {usual}."
            )


def _check_edges(injection: Injection, graph: Graph, budget: Budget) -> None:
    if budget.threat.directed not in (None, injection.directed):
        ways = {True: "one way", False: "both ways"}
        raise InvalidInjectionError(
            f"The injection's links go {ways[injection.directed]}, but the threat's go {ways[budget.directed]}."
        )
    edges, num_real, is_own = injection.edges.numpy(), graph.num_nodes, injection.joins_real_nodes(graph)
    if is_own.any():
        _check_own_links(edges[:, is_own], graph, budget, injection.directed)
    if injection.directed:
        is_stray = (edges[0] < num_real) & ~np.isin(edges[0], budget.controlled)
        refuse_edges(edges, is_stray, "starts at a real node, but one-way links start at fake ones")
    source, target = edges if injection.directed else np.sort(edges, axis=0)
    refuse_edges(edges, rank_in_group(source * (num_real + injection.num_nodes) + target) > 0, "is repeated")

    partner = np.where(is_own, edges[1], edges.min(axis=0))
    refuse_edges(
        edges, (partner < num_real) & ~np.isin(partner, budget.linkable), "ends at a node that is not linkable"
    )
    degrees = np.bincount(edges[edges >= num_real] - num_real, minlength=1)
    if degrees.max() > budget.max_degree:
        raise InvalidInjectionError(
            f"Fake node {degrees.argmax()} has {degrees.max():,} edges, but max_degree is {budget.max_degree:,}."
        )


def _check_own_links(links: Ints, graph: Graph, budget: Budget, directed: bool) -> None:
    why = "starts at a node that is not controlled" if len(budget.controlled) else "joins two real nodes"
    refuse_edges(links, ~np.isin(links[0], budget.controlled), why)
    owners, added = np.unique(links[0], return_counts=True)
    for lists in (graph.outgoing, graph.incoming)[: 1 if directed else 2]:
        owner, neighbours = lists.expand(owners)
        is_there = np.isin(links[0] * graph.num_nodes + links[1], owners[owner] * graph.num_nodes + neighbours)
        refuse_edges(links, is_there, "is in the graph already")
    if added.max() > budget.max_degree:
        raise InvalidInjectionError(
            f"Node {owners[added.argmax()]} adds {added.max():,} edges, but max_degree is {budget.max_degree:,}."
        )
