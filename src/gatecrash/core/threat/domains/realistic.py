"""The domain of rows that keep to the real rows' rules."""

from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.domains.base import Domain
from gatecrash.core.threat.domains.columns import Columns
from gatecrash.core.threat.domains.shares import EqualShares, Shares


def realistic(graph: Graph) -> Domain:
    profile = graph.feature_profile
    lower, upper = graph.x.new_tensor(profile.lower), graph.x.new_tensor(profile.upper)
    densest = profile.row_sizes[-1]
    if profile.equal_shares:
        return EqualShares(lower, upper, tuple(filter(None, profile.row_sizes)))
    if profile.shares:
        return Shares(lower, upper, densest)
    return Columns.of(graph)
