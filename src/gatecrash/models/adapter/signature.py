"""Which module's `forward` says how a model is called."""

from torch import nn

from gatecrash.core.runtime.signatures import signature_of
from gatecrash.models.zoo.pruning import unwrapped


def declaring(model: nn.Module) -> nn.Module:
    """The module whose `forward` names the arguments, inside any wrapper that passes them on."""
    model = unwrapped(model)
    parameters, children = signature_of(model.forward).parameters.values(), list(model.children())
    passes_on = all(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
    return declaring(children[0]) if passes_on and len(children) == 1 else model
