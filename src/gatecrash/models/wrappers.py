"""Wrappers that change how fast or where a model runs, and not what it computes."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import nn

WRAPPED_AS = ("module", "_orig_mod")
"""What `DataParallel` and its distributed twin call the model inside, and what `torch.compile` does."""
PARALLEL = (nn.DataParallel.forward, nn.parallel.DistributedDataParallel.forward)


class PassThrough(nn.Module):
    """Stands for a wrapper in a copy. The model inside keeps its name, and so do its weights."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return next(self.children())(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        inside = vars(self).get("_modules", {})
        is_own = name in inside or name.startswith("__") or not inside
        return super().__getattr__(name) if is_own else getattr(next(self.children()), name)


def is_wrapper(module: nn.Module) -> bool:
    return type(module).forward in PARALLEL or type(module).__module__ == "torch._dynamo.eval_frame"


def without_wrappers(model: Any) -> Any:
    """The model inside the outermost wrappers. One with a hook stays, since the hook may compute anything."""
    while isinstance(model, nn.Module) and is_wrapper(model) and not (model._forward_hooks or model._forward_pre_hooks):
        model = next(model.children())
    return model


def uncompiled() -> AbstractContextManager[Any]:
    """Compiled functions run as written, or each new size of graph would compile them again."""
    # Nothing is compiled until the compiler is imported, which takes seconds.
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
