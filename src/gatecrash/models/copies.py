"""Copies of a user's model, which is itself never changed."""

import copy
import traceback
from collections.abc import Callable
from inspect import isfunction
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch_geometric.nn import Linear

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.memory import is_out_of_memory
from gatecrash.models.wrappers import PassThrough, is_wrapper

PYG_CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x", "_cached_h")


class _Detaching(TorchFunctionMode):
    """Models often keep their last activations, which deepcopy refuses while they belong to a graph."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def deep_copy[Module: nn.Module](model: Module) -> Module:
    """What cannot be copied, such as a lock or an open file, is shared. A module or a tensor never is."""
    refused: dict[int, Any] = {id(module): module for module in model.modules() if _copies_badly(module)}
    while True:
        try:
            with _Detaching():
                return _copy_around(model, refused)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
            path = [frame.f_locals["x"] for frame in frames if frame.f_code is copy.deepcopy.__code__]
            if not path or id(path[-1]) in refused:
                raise InputError(f"The model cannot be copied: {first_line(error)}.") from error
            refused[id(path[-1])] = path[-1]


def _copies_badly(module: nn.Module) -> bool:
    """In PyG 2.6, a `Linear` copies itself by making a new one, which draws random numbers and has no hooks."""
    return is_wrapper(module) or (isinstance(module, Linear) and hasattr(Linear, "__deepcopy__"))


def _copy_around[Module: nn.Module](model: Module, refused: dict[int, Any]) -> Module:
    """The `refused` modules are copied attribute by attribute, and wrappers without their machinery."""
    memo = {key: _stand_in(value) for key, value in refused.items()}
    for module in (value for value in reversed(refused.values()) if isinstance(value, nn.Module)):
        names = vars(nn.Module()) if is_wrapper(module) else vars(module)
        state = {name: getattr(module, name) for name in names if name != "_compiled_call_impl"}
        vars(memo[id(module)]).update({name: copy.deepcopy(value, memo) for name, value in state.items()})
    copied = copy.deepcopy(model, memo)
    for module in copied.modules():
        for name, value in vars(module).items():
            # A compiled method is a closure, which would go on calling the user's own model.
            if isfunction(value) and (method := vars(value).get("_torchdynamo_orig_callable")):
                vars(module)[name] = copy.deepcopy(method, memo)
    return copied


def _stand_in(value: Any) -> Any:
    if isinstance(value, nn.Module):
        return object.__new__(PassThrough if is_wrapper(value) else type(value))
    if isinstance(value, nn.Parameter):
        return nn.Parameter(value.detach().clone(), value.requires_grad)
    return value.detach().clone() if isinstance(value, Tensor) else value


def private_copy[Module: nn.Module](model: Module) -> Module:
    copied = deep_copy(model)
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
