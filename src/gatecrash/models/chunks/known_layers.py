"""The types of message-passing layer that have decompositions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.nn import APPNP, GATConv, GATv2Conv, GCNConv, GINConv, GraphConv, MessagePassing, SAGEConv, SGConv

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.runtime.signatures import signature_of
from gatecrash.models.chunks import attention, sums
from gatecrash.models.chunks.decomposition import LayerDecomposition
from gatecrash.models.hooks import has_hooks
from gatecrash.models.zoo.layers import ProjectFirstGINConv, ProjectFirstSAGEConv, ProjectFirstSGConv

# From the layer to one decomposition for each hop. Looked up by exact type, since a subclass may compute anything.
DECOMPOSITIONS: dict[type, Callable[..., list[LayerDecomposition]]] = {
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


class LayerCall(NamedTuple):
    x: Tensor
    edge_index: Tensor
    forms: list[LayerDecomposition]


def read_call(layer: MessagePassing, args: tuple[Any, ...], kwargs: dict[str, Any]) -> LayerCall:
    """What a call of the layer's `forward` asks for."""
    name = type(layer).__name__
    if type(layer) not in DECOMPOSITIONS or layer.flow != "source_to_target":
        raise UnsupportedError(f"{name} is not a known layer")
    if has_hooks(layer) or {"message", "update"} & vars(layer).keys():
        raise UnsupportedError(f"{name} has code of its own, which its decomposition would not call")
    _, *arguments = signature_of(type(layer).forward).bind(layer, *args, **kwargs).arguments.items()
    given = {key: value for key, value in arguments if value is not None}
    x, edge_index = given.pop("x"), given.pop("edge_index")
    if not (isinstance(x, Tensor) and x.dim() == 2 and is_edge_list(edge_index)):
        raise UnsupportedError(f"{name} is not given one matrix of rows and a list of edges")
    if given:
        raise UnsupportedError(f"{name} is given {', '.join(given)}")
    if not (forms := DECOMPOSITIONS[type(layer)](layer)):
        raise UnsupportedError(f"{name} takes no hops")
    return LayerCall(x, edge_index, forms)


def is_edge_list(edge_index: object) -> bool:
    """Layers also take sparse matrices."""
    return type(edge_index) is Tensor and edge_index.layout == torch.strided
