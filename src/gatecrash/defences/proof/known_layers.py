"""The layers that are on the list as a whole, since they sort or count in Python on their way to a local result.

In a proof's private copy, each gives way to plain operators that read the same rows, and give a result of the same
shape. So what it is given, and what becomes of its result, is still checked.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch_geometric import backend
from torch_geometric.nn import ClusterGCNConv, HeteroLinear, HGTConv

from gatecrash.defences.proof.frames import LIBRARIES
from gatecrash.defences.proof.labels import UnprovenError
from gatecrash.models.hooks import has_hooks
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.defended import GaussianConv, GuardConv, SoftMedianConv
from gatecrash.models.zoo.pruning import Pruned

DEFENDED_LAYERS = (GaussianConv, GuardConv, SoftMedianConv)


def replace_known_layers(model: nn.Module) -> None:
    """A subclass, or a layer with a hook or a method of its own, is not the listed one."""
    for module in model.modules():
        if type(module) is Pruned:
            vars(module).setdefault("kept", _kept_by_ends)
        elif type(module) is BuiltinModel and module.prunes:
            module.architecture = replace(module.architecture, kind="gcn")
            vars(module).setdefault("forward", partial(_on_kept_edges, module))
        elif (stand_in := _stand_in(module)) is not None and _is_unaltered(module):
            vars(module)["forward"] = partial(stand_in, module)


@contextmanager
def untimed_kernels() -> Iterator[None]:
    """`RGCNConv` counts each relation's edges, only to choose between two kernels for the same product."""
    before, backend.use_segment_matmul = backend.use_segment_matmul, False
    try:
        yield
    finally:
        backend.use_segment_matmul = before


def _stand_in(module: Any) -> Callable[..., Any] | None:
    if getattr(module, "flow", "source_to_target") != "source_to_target":
        return None
    if type(module) is BuiltinModel and module.head is None and {*map(type, module.convs)} <= {*DEFENDED_LAYERS}:
        return _defended
    if type(module) is ClusterGCNConv and module.add_self_loops:
        return _cluster_gcn
    if type(module) is HeteroLinear and not module.is_sorted:
        return _hetero_linear
    return _hgt if type(module) is HGTConv else None


def _is_unaltered(layer: nn.Module) -> bool:
    """Its parts are the libraries' own too."""
    parts = list(layer.modules())
    methods = (name for part in parts for name in vars(part) if callable(getattr(type(part), name, None)))
    packages = {type(part).__module__.partition(".")[0] for part in parts}
    return not has_hooks(layer) and not any(methods) and packages <= {*LIBRARIES}


def _kept_by_ends(x: Tensor, edge_index: Tensor) -> Tensor:
    return (x[edge_index[0]] * x[edge_index[1]]).sum(1) > 0


def _on_kept_edges(model: BuiltinModel, x: Tensor, edge_index: Tensor, edge_type: Tensor | None = None) -> Tensor:
    return BuiltinModel.forward(model, x, edge_index[:, _kept_by_ends(x, edge_index)])


def _with_senders(own: Tensor, sent: Tensor, edge_index: Tensor) -> Tensor:
    return own.index_add(0, edge_index[1], sent[edge_index[0]])


def _defended(model: BuiltinModel, x: Tensor, edge_index: Tensor, edge_type: Tensor | None = None) -> Tensor:
    own = x.sum(1, keepdim=True).repeat(1, model.architecture.classes)
    return _with_senders(own, own, edge_index)


def _cluster_gcn(layer: ClusterGCNConv, x: Tensor, edge_index: Tensor) -> Tensor:
    return layer.lin_out(layer.propagate(edge_index, x=x, edge_weight=x[edge_index[1]].sum(1))) + layer.lin_root(x)


def _hetero_linear(layer: HeteroLinear, x: Tensor, type_vec: Tensor) -> Tensor:
    return (x[:, None] @ layer.weight[type_vec])[:, 0]


def _hgt(layer: HGTConv, x_dict: dict[str, Tensor], edge_index_dict: dict[Any, Tensor]) -> dict[str, Tensor]:
    if (order := [layer.edge_types_map[key] for key in edge_index_dict]) != sorted(order):
        raise UnprovenError("`HGTConv` is given the relations in another order than its own, and so mixes up rows")
    sent = {name: rows[:, : layer.out_channels] for name, rows in layer.kqv_lin(x_dict).items()}
    received = {name: rows for name, rows in sent.items() if name in layer.dst_node_types}
    for (source, _, target), edge_index in edge_index_dict.items():
        received[target] = _with_senders(received[target], sent[source], edge_index)
    return layer.out_lin(received)
