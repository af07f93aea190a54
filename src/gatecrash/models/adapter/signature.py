"""Which module's `forward` says how a model is called."""

import inspect

from torch import nn

from gatecrash.models.zoo.pruning import unwrapped


def declaring(model: nn.Module) -> nn.Module:
    """The module whose `forward` names the arguments, inside any wrapper that passes them on."""
    model = unwrapped(model)
    parameters, children = inspect.signature(model.forward).parameters.values(), list(model.children())
    passes_on = all(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
    return declaring(children[0]) if passes_on and len(children) == 1 else model
