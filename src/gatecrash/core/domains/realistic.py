"""The domain of rows that keep to the real rows' rules."""

import torch

from gatecrash.core.domains.base import Domain
from gatecrash.core.domains.columns import Columns
from gatecrash.core.domains.shares import EqualShares, Shares
from gatecrash.core.graph import Graph


def realistic(graph: Graph) -> Domain:
    profile = graph.feature_profile
    lower, upper = graph.x.new_tensor(profile.lower), graph.x.new_tensor(profile.upper)
    densest = profile.row_sizes[-1]
    if profile.equal_shares:
        return EqualShares(lower, upper, tuple(filter(None, profile.row_sizes)))
    if profile.shares:
        return Shares(lower, upper, densest)
    groups = tuple(slice(*group) for group in profile.one_hot_groups)
    return Columns(lower, upper, densest, torch.tensor(profile.whole), torch.tensor(profile.two_valued), groups)
