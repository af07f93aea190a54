"""Stand-ins answer one hop of a layer from caches of the clean graph."""

from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.engine.accelerators.attention import AttentionStandIn
from gatecrash.engine.accelerators.base import Hop, StandIn
from gatecrash.engine.accelerators.linear import LinearStandIn
from gatecrash.models.chunks.attention import Attention
from gatecrash.models.chunks.decomposition import Form
from gatecrash.models.chunks.sums import Sum

__all__ = ["Hop", "StandIn", "stand_in_for"]


def stand_in_for(form: Form, graph: Graph, table: Tensor, rows: Ints) -> StandIn:
    if isinstance(form, Sum):
        return LinearStandIn(form, graph, table, rows)
    assert isinstance(form, Attention)
    return AttentionStandIn(form, graph, table, rows)
