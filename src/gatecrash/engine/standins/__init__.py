"""Stand-ins for each type of message-passing layer that the incremental way supports."""

from collections.abc import Callable

from torch_geometric.nn import APPNP, GATConv, GATv2Conv, GCNConv, GINConv, GraphConv, SAGEConv, SGConv

from gatecrash.engine.standins import attention, sums
from gatecrash.engine.standins.base import Hop, StandIn, UnsupportedError
from gatecrash.models.layers import ProjectFirstGINConv, ProjectFirstSAGEConv, ProjectFirstSGConv

# From the layer, the graph, the layer's clean input and its other arguments to one stand-in for each hop.
# Looked up by exact type, since a subclass may compute anything.
STAND_INS: dict[type, Callable[..., list[StandIn]]] = {
    GCNConv: sums.gcn,
    SAGEConv: sums.sage,
    ProjectFirstSAGEConv: sums.sage,
    GraphConv: sums.graph_conv,
    GINConv: sums.gin,
    ProjectFirstGINConv: sums.gin,
    SGConv: sums.sg,
    ProjectFirstSGConv: sums.sg,
    APPNP: sums.appnp,
    GATConv: attention.gat,
    GATv2Conv: attention.gat_v2,
}

__all__ = ["STAND_INS", "Hop", "StandIn", "UnsupportedError"]
