"""The protocol of the Graph Robustness Benchmark (Zheng et al. 2021): its features, its split and its threat."""

import math
from dataclasses import replace

import numpy as np
from torch_geometric.data import Data

from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.threat import Threat

PROTOCOLS = {"grb": "full", "grb-easy": "easy", "grb-medium": "medium", "grb-hard": "hard"}
DEGREE_RANKS = {"easy": (0.05, 0.35), "medium": (0.35, 0.65), "hard": (0.65, 0.95)}
TEST_SHARE, TRAIN_SHARE = 0.1, 0.6
UNSCALED = "Features are as stored, without GRB's arctan mapping."


def scale_features(graph: Graph | Data) -> Graph:
    """The graph with (2/π)·arctan((x − mean) / std) as features, for one mean and one std of the whole matrix."""
    graph = as_graph(graph)
    if graph.prescaled:
        raise InputError("The graph's features have GRB's scaling already.")
    std = graph.x.std(correction=0)
    if not std:
        raise InputError("Every feature has the same value, so GRB's scaling is undefined.")
    x = (graph.x - graph.x.mean()).div_(std).atan_().mul_(2 / math.pi)
    notes = (*(note for note in graph.notes if note != UNSCALED), "Features have GRB's arctan scaling.")
    # The values are no longer those of the user's columns, nor what the origin gives.
    return replace(graph, x=x, prescaled=True, integer_features=False, columns=(), origin=None, notes=notes)


def split_by_degree(graph: Graph | Data, seed: int = 0, tests: str = "full") -> Graph:
    """The graph with GRB's split, and its `easy`, `medium`, `hard` or `full` test set as the test nodes.

    Each of the first three is a tenth of the labelled nodes, drawn from a band of low, middling or high degree, and
    `full` is their union. All four are in `test_sets`. Of the other nodes, 60% of the whole are for training and the
    rest for validation. A graph that came with GRB's test sets keeps its split, whatever the seed.
    """
    require_choice("test set", tests, PROTOCOLS.values())
    graph = as_graph(graph)
    is_own = bool(graph.test_sets)
    graph = graph if is_own else replace(_drawn(graph, seed), origin=None)
    if tests not in graph.test_sets:
        raise InputError(f"The graph's own split has no {tests} test set: its index.npz lacks index_test_{tests}.")
    whose = "The graph's own GRB split is kept" if is_own else f"GRB's split by degree (seed {seed}) replaces any other"
    note = f"{whose}. The test nodes are the {tests} set."
    return replace(graph, test=graph.test_sets[tests], notes=(*graph.notes, note))


def threat(graph: Graph | Data, nodes: int | None = None, max_degree: int | None = None) -> Threat:
    """`box` features, and `max_degree` two-way edges for every fake node. The defaults are those of `Threat`."""
    budget = Threat(nodes, max_degree=max_degree, features="zero").on(as_graph(graph))
    each = max_degree or math.ceil(budget.edges / budget.nodes)
    return Threat(budget.nodes, budget.nodes * each, each, "box", directed=False)


def under_protocol(graph: Graph, protocol: str) -> Graph:
    """The graph as `load(..., protocol=protocol)` gives it."""
    require_choice("protocol", protocol, PROTOCOLS)
    if graph.has_schema:
        raise InputError("A typed graph takes no --protocol: GRB's scaling and split are defined for one type.")
    prepared = scale_features(split_by_degree(graph, tests=PROTOCOLS[protocol]))
    return replace(prepared, origin=graph.origin and replace(graph.origin, protocol=protocol))


def _drawn(graph: Graph, seed: int) -> Graph:
    rng = stream(seed, "split by degree")
    # Many nodes share a degree. Shuffling first keeps the order of the file from deciding their band.
    nodes = rng.permutation(graph.labelled(np.arange(graph.num_nodes)))
    ranked, total = nodes[np.argsort(graph.outgoing.degree(nodes), kind="stable")], len(nodes)
    size = int(total * TEST_SHARE)
    if not size:
        raise InputError(f"GRB's split needs at least {1 / TEST_SHARE:.0f} labelled nodes, and the graph has {total}.")
    sets = {
        name: np.sort(rng.choice(ranked[int(total * low) : int(total * high)], size, replace=False))
        for name, (low, high) in DEGREE_RANKS.items()
    }
    sets["full"] = np.sort(np.concatenate(list(sets.values())))
    train, val = np.split(rng.permutation(np.setdiff1d(nodes, sets["full"])), [int(total * TRAIN_SHARE)])
    return replace(graph, train=train, val=val, test_sets=sets)
