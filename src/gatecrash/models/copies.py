"""Copies of a user's model, which is itself never changed."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from gatecrash.core.errors import InputError, first_line

Module = TypeVar("Module", bound=nn.Module)
PYG_CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x", "_cached_h")


def private_copy(model: Module) -> Module:
    # Models often keep their last activations, which deepcopy refuses while they belong to a graph.
    detached = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        copied = copy.deepcopy(model, detached)
    except Exception as error:
        raise InputError(f"The model cannot be copied: {first_line(error)}.") from error
    # A typed model may have layers that no pass reaches. One that is reached must fail, not be drawn afresh.
    for weight in filter(nn.parameter.is_lazy, (*copied.parameters(), *copied.buffers())):
        weight.materialize((0,))
    return copied


def frozen_copy(model: nn.Module) -> tuple[nn.Module, list[str]]:
    """A copy in evaluation mode and without cached graphs, and notes on what that changed."""
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError("A TorchScript model cannot be probed. Pass the module that it was made from.")
    notes = []
    if any(module.training for module in model.modules()):
        notes.append("The model was in training mode. It was audited in evaluation mode.")
    model = private_copy(model).cpu().requires_grad_(False)
    model.eval()
    # A layer with `cached=True` would go on using the clean graph's edges, and so look immune.
    caching = [module for module in model.modules() if any(hasattr(module, name) for name in PYG_CACHES)]
    if any(getattr(module, "cached", False) for module in caching):
        notes.append("The model has layers with cached=True, which would not see new edges. Caching was switched off.")
    for module in caching:
        vars(module).update({name: None for name in PYG_CACHES if hasattr(module, name)}, cached=False)
    return model, notes
