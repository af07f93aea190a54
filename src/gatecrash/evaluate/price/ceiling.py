"""The ceiling that a gate on the cost needs: the most nodes, and the most edges, that less than that cost buys."""

import math
from dataclasses import replace

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.threat import MOST_FAKE_EDGES, MOST_FAKE_VALUES, Budget, Threat
from gatecrash.results.size import Costs, Size


def just_under(cost: float) -> float:
    return cost * (1 - 1e-7)


def afforded(money: float, each: float, limit: int) -> int:
    return limit if not each else min(math.floor(money / each + 1e-9), limit)


def most_bought(threat: Threat, graph: Graph, targets: Ints, costs: Costs, min_cost: float) -> Size:
    """The nodes and the edges are each the most of any mix, as far as the threat's other limits let them exist."""
    money, past_limit = just_under(min_cost), MOST_FAKE_VALUES // graph.num_features + 1
    # Nodes that are free are counted by the edges that they need.
    nodes = 0 if threat.nodes == 0 else afforded(money, costs.node or costs.edge, past_limit)
    if nodes == past_limit:
        raise InputError(f"Less than a min_cost of {min_cost:g} buys more fake nodes than can be tested.")
    each_type = [(name, nodes or count) for name, count in threat.per_type if count]
    budget = replace(threat, nodes=nodes or threat.nodes, edges=1, per_type=each_type).on(graph, targets)
    owners = afforded(money, costs.account, len(budget.controlled))
    if owners:
        left = money - min(costs.account, costs.node if nodes else math.inf)
        return Size(nodes, afforded(left, costs.edge, budget.room))
    counts = np.arange(1, nodes + 1)
    paid = (money - counts * costs.node) / costs.edge if costs.edge else MOST_FAKE_EDGES + 1
    room = np.ceil(counts * budget.room / max(nodes, 1))
    return Size(nodes, int(np.minimum(paid, room).max(initial=0)))


def raised(threat: Threat, usual: Budget, bought: Size) -> Threat:
    """Where the threat leaves its nodes or edges open, they rise from the usual ones to those that are bought."""
    nodes = max(usual.nodes, bought.nodes) if threat.nodes is None else usual.nodes
    edges = max(usual.edges, bought.edges if nodes >= bought.nodes else min(bought.edges, usual.room))
    return replace(threat, nodes=nodes, edges=threat.edges or edges)


def beyond(bought: Size, min_cost: float) -> str:
    return (
        f"Less than a min_cost of {min_cost:g} buys up to {bought.nodes:,} fake nodes, or up to {bought.edges:,} "
        "edges. The ceiling is lower, so not every such mix is tested. Raise it, or leave out --nodes and --edges."
    )
