"""PyG's layers that are weighted sums, each written as one `LinearStandIn` for each hop."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize
from torch_geometric.nn import APPNP, MLP, GCNConv, GINConv, GraphConv, MessagePassing, SAGEConv, SGConv

from gatecrash.core.graph import Graph
from gatecrash.engine.standins.base import StandIn, UnsupportedError
from gatecrash.engine.standins.linear import LinearStandIn, Sum
from gatecrash.engine.standins.weighting import GivenWeighting, Weighting
from gatecrash.models.copies import private_copy


def gcn(layer: GCNConv, graph: Graph, x: Tensor, edge_weight: Tensor | None = None) -> list[StandIn]:
    weighting = _weighting(layer.add_self_loops, graph, edge_weight, new_loop=2.0 if layer.improved else 1.0)
    power = _symmetric_power(layer, layer.normalize)
    return [LinearStandIn(Sum(layer.lin, weighting, p=power, q=power, bias=layer.bias), graph, x)]


def sage(layer: SAGEConv, graph: Graph, x: Tensor) -> list[StandIn]:
    def project(x: Tensor) -> Tensor:
        message = linear(layer.lin(x).relu() if layer.project else x, layer.lin_l.weight)
        return torch.cat([message, layer.lin_r(x)], dim=1) if layer.root_weight else message

    finish = partial(normalize, dim=1) if layer.normalize else None
    form = Sum(project, Weighting(False), _mean_power(layer), 0, layer.root_weight, layer.lin_l.bias, finish)
    return [LinearStandIn(form, graph, x)]


def graph_conv(layer: GraphConv, graph: Graph, x: Tensor, edge_weight: Tensor | None = None) -> list[StandIn]:
    project = partial(linear, weight=torch.cat([layer.lin_rel.weight, layer.lin_root.weight]))
    weighting = _weighting(False, graph, edge_weight)
    return [LinearStandIn(Sum(project, weighting, _mean_power(layer), 0, True, layer.lin_rel.bias), graph, x)]


def gin(layer: GINConv, graph: Graph, x: Tensor) -> list[StandIn]:
    """The network's first linear map is taken before the sum, which makes the messages narrow."""
    network, first = private_copy(layer.nn), None
    steps: Any = network.lins if type(network) is MLP else network if type(network) is nn.Sequential else ()
    if len(steps) and (type(network) is MLP or type(steps[0]) is nn.Linear):
        first, steps[0] = steps[0], nn.Identity()

    def project(x: Tensor) -> Tensor:
        message = x if first is None else linear(x, first.weight)
        return torch.cat([message, (1 + layer.eps) * message], dim=1)

    bias = None if first is None else first.bias
    form = Sum(project, Weighting(False), _mean_power(layer), 0, True, bias, lambda summed: network(summed.clone()))
    return [LinearStandIn(form, graph, x)]


def sg(layer: SGConv, graph: Graph, x: Tensor, edge_weight: Tensor | None = None) -> list[StandIn]:
    weighting, power = _weighting(layer.add_self_loops, graph, edge_weight), _symmetric_power(layer, True)
    forms = [
        Sum(
            nn.Identity() if hop else partial(linear, weight=layer.lin.weight),
            weighting,
            p=power,
            q=power,
            bias=layer.lin.bias if hop == layer.K - 1 else None,
        )
        for hop in range(layer.K)
    ]
    return _in_turn(forms, graph, x)


def appnp(layer: APPNP, graph: Graph, x: Tensor, edge_weight: Tensor | None = None) -> list[StandIn]:
    """Between hops a row holds its state and its input side by side, since every hop adds the input again."""
    weighting, power = _weighting(layer.add_self_loops, graph, edge_weight), _symmetric_power(layer, layer.normalize)

    def project(x: Tensor, hop: int) -> Tensor:
        state, start = x.chunk(2, dim=1) if hop else (x, x)
        message, own = (1 - layer.alpha) * state, layer.alpha * start
        return torch.cat([message, own] if hop == layer.K - 1 else [message, torch.zeros_like(start), own, start], 1)

    forms = [Sum(partial(project, hop=hop), weighting, power, power, has_own_term=True) for hop in range(layer.K)]
    return _in_turn(forms, graph, x)


def _in_turn(forms: list[Sum], graph: Graph, x: Tensor) -> list[StandIn]:
    if not forms:
        raise UnsupportedError("a layer with no hops")
    stand_ins: list[StandIn] = []
    for form in forms:
        stand_ins.append(stand_in := LinearStandIn(form, graph, x))
        x = stand_in.clean_output(graph)
    return stand_ins


def _weighting(adds_loops: bool, graph: Graph, weights: Tensor | None, new_loop: float = 1.0) -> Weighting:
    if weights is None:
        return Weighting(adds_loops)
    if weights.numel() != graph.edge_index.shape[1] + 1:
        raise UnsupportedError("the model makes up its own edge weights")
    return GivenWeighting(adds_loops, graph, weights, new_loop)


def _mean_power(layer: MessagePassing) -> float:
    if layer.aggr not in ("mean", "add", "sum"):
        raise UnsupportedError(f"{type(layer).__name__} with aggr={layer.aggr}")
    return float(layer.aggr == "mean")


def _symmetric_power(layer: MessagePassing, normalises: bool) -> float:
    if _mean_power(layer):
        raise UnsupportedError(f"{type(layer).__name__} with aggr=mean")
    return 0.5 if normalises else 0
