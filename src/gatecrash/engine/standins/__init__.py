"""One stand-in for each type of message-passing layer that the incremental way supports."""

from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from gatecrash.engine.standins.attention import GATStandIn
from gatecrash.engine.standins.base import Hop, StandIn, UnsupportedError
from gatecrash.engine.standins.linear import GCNStandIn, SAGEStandIn
from gatecrash.models.builtin import ProjectFirstSAGEConv

# Looked up by exact type, since a subclass may compute anything.
STAND_INS: dict[type, type[StandIn]] = {
    GCNConv: GCNStandIn,
    SAGEConv: SAGEStandIn,
    ProjectFirstSAGEConv: SAGEStandIn,
    GATConv: GATStandIn,
}

__all__ = ["STAND_INS", "Hop", "StandIn", "UnsupportedError"]
