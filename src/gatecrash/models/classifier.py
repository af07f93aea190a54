"""A private, frozen copy of a model that always answers in logits."""

import copy
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

from gatecrash.core.arrays import fingerprint
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph import Graph
from gatecrash.models.builtin import BuiltinModel

Readout = Callable[[Tensor], Tensor]
Module = TypeVar("Module", bound=nn.Module)
PYG_CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x", "_cached_h")


class Classifier(nn.Module):
    """Called as `classifier(x, edge_index)`; returns one logit for each node and class."""

    def __init__(self, model: nn.Module, readout: Readout, dtype: torch.dtype) -> None:
        super().__init__()
        self.model = model
        self.readout = readout
        self.dtype = dtype

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.readout(self.model(x.to(self.dtype), edge_index))

    @property
    def builtin(self) -> BuiltinModel | None:
        return self.model if type(self.model) is BuiltinModel else None

    @property
    def name(self) -> str:
        return type(self.model).__name__ if self.builtin is None else self.builtin.architecture.kind

    @property
    def fingerprint(self) -> str:
        """A digest of the weights and buffers."""
        return fingerprint(v.to_dense() for v in self.model.state_dict().values() if isinstance(v, Tensor))


def as_classifier(model: nn.Module, graph: Graph) -> Classifier:
    """Copy the model, put the copy in evaluation mode, and check that it classifies this graph's nodes."""
    if isinstance(model, Classifier):
        return model
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    if isinstance(model, BuiltinModel) and model.architecture.features != graph.num_features:
        raise InputError(
            f"The model takes {model.architecture.features:,} features, but the graph has {graph.num_features:,}."
        )
    model = private_copy(model).cpu().eval().requires_grad_(False)
    _forget_cached_graph(model)
    dtype = next((p.dtype for p in model.parameters() if p.is_floating_point()), graph.x.dtype)

    with torch.random.fork_rng(devices=[]):
        output, again = (_try_forward(model, graph, dtype) for _ in range(2))
    if not torch.allclose(output, again, atol=1e-5):
        raise InputError("The model's output is random in evaluation mode. Is its dropout given self.training?")
    return Classifier(model, _choose_readout(output, graph), dtype).eval()


def private_copy(model: Module) -> Module:
    # Models often keep their last activations, which deepcopy refuses while they belong to a graph.
    detached = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        return copy.deepcopy(model, detached)
    except Exception as error:
        raise InputError(f"The model cannot be copied: {first_line(error)}.") from error


def _forget_cached_graph(model: nn.Module) -> None:
    """A layer with `cached=True` would go on using the clean graph's edges, and so look immune."""
    for module in model.modules():
        caches = [name for name in PYG_CACHES if hasattr(module, name)]
        if caches:
            vars(module).update(dict.fromkeys(caches), cached=False)


def _try_forward(model: nn.Module, graph: Graph, dtype: torch.dtype) -> Tensor:
    try:
        with torch.no_grad():
            output = model(graph.x.to(dtype, copy=True), graph.edge_index.clone())
    except Exception as error:
        raise InputError(
            f"model(x, edge_index) failed on this graph, whose nodes have {graph.num_features:,} features: "
            f"{first_line(error)}."
        ) from error
    if not isinstance(output, Tensor) or output.dim() not in (1, 2) or len(output) != graph.num_nodes:
        given = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise InputError(f"The model must return one row for each of {graph.num_nodes:,} nodes, not {given}.")
    if not output.is_floating_point():
        raise InputError(f"The model must return a score for each class, not {output.dtype} values.")
    if not output.isfinite().all():
        raise InputError("The model's output holds NaN or an infinite value on the clean graph.")
    return output


def _choose_readout(output: Tensor, graph: Graph) -> Readout:
    output = output.reshape(graph.num_nodes, -1)
    width = output.shape[1]
    if max(width, 2) != max(graph.num_classes, 2):
        raise InputError(f"The model gives {width:,} scores for a node, but the graph has {graph.num_classes} classes.")
    in_unit_range = bool(output.min() >= 0 and output.max() <= 1)
    if width == 1:
        return _from_one_probability if in_unit_range else _from_one_logit
    if in_unit_range and (output.sum(1) - 1).abs().max() < 1e-3:
        return _from_probabilities
    return _from_logits


def _from_logits(output: Tensor) -> Tensor:
    return output


def _from_probabilities(output: Tensor) -> Tensor:
    return output.clamp(min=torch.finfo(output.dtype).tiny).log()


def _from_one_logit(output: Tensor) -> Tensor:
    return torch.stack([-output.flatten(), output.flatten()], dim=1) / 2


def _from_one_probability(output: Tensor) -> Tensor:
    return _from_probabilities(torch.stack([1 - output.flatten(), output.flatten()], dim=1))
