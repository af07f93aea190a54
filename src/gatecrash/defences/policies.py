"""Rules that a service can enforce on new nodes. Each narrows the threat, and changes the honest new nodes too."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from gatecrash.core.arrays import Bools, Ints, rank_in_group
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.domains.limits import Fixed
from gatecrash.core.threat.rows import RowRules
from gatecrash.core.threat.threat import Threat

Kind = Literal["link-cap", "inbound-cap", "lock"]
HONEST_SHARE = 0.9
"""By default, a cap leaves that share of the nodes that it applies to untouched."""


@dataclass(frozen=True)
class Policy:
    """A `link-cap` is the most links that a new node has, and an `inbound-cap` the most that one node takes from new
    ones. A `lock` gives every new node the `fixed` values."""

    kind: Kind
    cap: int | None = None
    fixed: tuple[Fixed, ...] = ()

    @classmethod
    def usual_cap(cls, kind: Kind, graph: Graph, is_new: Bools) -> Policy:
        counted, _ = _counted(kind, _links(graph)[0], is_new)
        loads = np.unique(counted, return_counts=True)[1]
        return cls(kind, max(math.ceil(np.quantile(loads, HONEST_SHARE)), 1) if len(loads) else 1)

    def threat(self, threat: Threat) -> Threat:
        if self.cap is None:
            locked = {name for name, _ in self.fixed}
            bounds = tuple((name, ends) for name, ends in dict(threat.bounds).items() if str(name) not in locked)
            return replace(threat, fixed=(*dict(threat.fixed).items(), *self.fixed), bounds=bounds)
        if self.kind == "link-cap":
            return replace(threat, max_degree=min(self.cap, threat.max_degree or self.cap))
        return replace(threat, max_received=min(self.cap, threat.max_received or self.cap))

    def graph(self, graph: Graph, is_new: Bools) -> Graph:
        """As it would be had the policy applied to the new nodes. Which links came first is drawn at random."""
        if self.cap is None:
            return _with_fixed(graph, self.fixed, is_new)
        ends, link_of_edge = _links(graph)
        counted, links = _counted(self.kind, ends, is_new)
        in_time = np.argsort(stream(0, "order of links").permutation(len(ends.T))[links])
        refused = links[in_time][rank_in_group(counted[in_time]) >= self.cap]
        return graph.with_edges(torch.from_numpy(~np.isin(link_of_edge, refused)))


def _links(graph: Graph) -> tuple[Ints, Ints]:
    """The linked pairs, and which of them each edge belongs to."""
    low, high = np.sort(graph.edge_index.numpy(), axis=0)
    keys, link_of_edge = np.unique(low * graph.num_nodes + high, return_inverse=True)
    return np.stack(np.divmod(keys, graph.num_nodes)), link_of_edge


def _counted(kind: Kind, ends: Ints, is_new: Bools) -> tuple[Ints, Ints]:
    """The nodes whose cap a link counts towards, each with that link."""
    side, links = np.nonzero(is_new[ends if kind == "link-cap" else ends[::-1]] & (ends[0] != ends[1]))
    return ends[side, links], links


def _with_fixed(graph: Graph, fixed: tuple[Fixed, ...], is_new: Bools) -> Graph:
    x, types = graph.x.clone(), range(len(graph.types.nodes) if graph.types else 1)
    for number, rules in RowRules.of(graph, types, fixed, ()).items():
        nodes = np.flatnonzero(is_new & (graph.node_type == number))
        for limit in rules.limits:
            x[nodes, limit.start : limit.stop] = limit.lowest
    return replace(graph, x=x)
