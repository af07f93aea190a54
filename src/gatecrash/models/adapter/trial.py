"""Small injections under which a model is tried."""

from collections.abc import Collection

import numpy as np
import torch

from gatecrash.core.arrays import Ints, distinct
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import Injection

TRIAL_LINKS = 16
LINKS_PER_TYPE = 3


def trial_injection(graph: Graph, node_types: Collection[int] = (0,), near: Ints | None = None) -> Injection:
    """Copies of real rows. With types, two nodes of each of these, which have every type of link that they can.

    The links go to the `near` nodes or their neighbours, if those are of the right type.
    """
    rng, first = stream(0, "model probe"), graph.num_nodes
    if graph.types is None or not graph.has_schema:
        partners = torch.from_numpy(rng.permutation(first)[:TRIAL_LINKS])
        rows = graph.rows(rng.integers(first, size=len(partners)))
        return Injection(rows, torch.stack([first + torch.arange(len(partners)), partners])).on(graph)
    near = rng.permutation(graph.scored_nodes if near is None else near)[:TRIAL_LINKS]
    near = distinct(np.concatenate([near, graph.incoming.expand(near)[1]]))
    models: list[int] = []
    links = [np.empty((4, 0), dtype=np.int64)]
    for number in node_types:
        for link in graph.types.links_of(number):
            far = graph.types.links[link][1]
            pool = pool if len(pool := near[graph.node_type[near] == far]) else graph.nodes_of(far)
            for place, partner in enumerate(rng.permutation(pool)[:LINKS_PER_TYPE]):
                links.append(np.array([[first + len(models) + place % 2, partner, *link]]).T)
        models += rng.choice(graph.nodes_of(number), 2).tolist()
    edges, relations = torch.from_numpy(np.concatenate(links, axis=1)).split(2)
    return Injection(graph.rows(np.array(models, dtype=np.int64)), edges, relations=relations, names=graph.types.names)
