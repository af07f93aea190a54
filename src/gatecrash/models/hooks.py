"""Hooks are code that runs only when a module is called in the ordinary way."""

from torch import nn


def has_hooks(model: nn.Module) -> bool:
    """PyTorch's forward hooks, or PyG's on messages, aggregates and edge updates, anywhere inside."""
    return any(
        hooks
        for module in model.modules()
        for name, hooks in vars(module).items()
        if name.endswith(("_forward_hooks", "_forward_pre_hooks"))
    )
