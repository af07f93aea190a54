"""Going on from an injection that another attack made."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gatecrash.attacks.access.problem import Problem
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.validation import validate


def completed(problem: Problem, start: Injection | None, make: Callable[[Problem], Injection]) -> Injection:
    """The start's linked fake nodes, and after them what `make` does with the nodes and edges that are left."""
    if start is None:
        return make(problem)
    graph, budget = problem.graph, problem.budget
    validate(start, graph, budget.narrowed(directed=budget.directed) if start.num_edges else budget)
    ends = start.edges.numpy()
    start = start.keeping(np.unique(ends[ends >= graph.num_nodes]) - graph.num_nodes, graph)
    nodes = budget.nodes - start.num_nodes
    edges = min(budget.edges - start.num_edges, nodes * budget.links_per_fake)
    if not edges:
        return start
    added = make(problem.under(budget.narrowed(nodes=nodes, edges=edges)))
    return replace(start, features=start.features.to(added.features), directed=budget.directed).joined(added, graph)
