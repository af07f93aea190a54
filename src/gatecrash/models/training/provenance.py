"""Which split a built-in model was trained on, so that its test nodes are known to be new to it."""

import torch
from torch import nn

from gatecrash.core.arrays import fingerprint
from gatecrash.core.graph.graph import Graph
from gatecrash.models.adapter.pipeline import Pipeline
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.pruning import Filtered


def marked[Model: nn.Module](model: Model, graph: Graph, start: nn.Module | None = None) -> Model:
    """Records that the model has learnt no label outside this graph's training and validation nodes.

    If it was trained on from a `start`, or taught by one, that must hold for the start too.
    """
    if type(model) is BuiltinModel:
        vars(model)["trained_on"] = _digest(model, graph) if start is None or was_trained_on(start, graph) else None
    return model


def was_trained_on(model: nn.Module, graph: Graph) -> bool:
    if isinstance(model, Pipeline | Filtered):
        return was_trained_on(model.model, graph)
    return type(model) is BuiltinModel and model.trained_on == _digest(model, graph)


def _digest(model: nn.Module, graph: Graph) -> str:
    """With the weights, since any further training may have seen other labels."""
    weights = (value.float() for _, value in sorted(model.state_dict().items()))
    return fingerprint([graph.y, *(torch.tensor(nodes) for nodes in (graph.train, graph.val)), *weights])
