"""Steers single PyTorch calls inside a model's own `forward`, without editing the model."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gatecrash.core.runtime.seeds import seed_torch, torch_seeded

DROPOUTS = {"dropout", "dropout1d", "dropout2d", "alpha_dropout", "feature_alpha_dropout"}
SAMPLERS = {"rand", "randn", "randint", "randperm", "bernoulli", "normal", "uniform", "multinomial", "gumbel_softmax"}
SQUASHES = {"softmax", "log_softmax", "sigmoid", "log_sigmoid", "special_expit"}
ROUNDINGS = {"round", "floor", "ceil", "trunc", "fix"}


class Interception(TorchFunctionMode):
    """Skips dropout unless it `drops`, and keeps the last softmax or sigmoid's name, and the `logits` that it got.

    With a `draw`, each sampler starts from a seed of its own. Fake nodes come last, so the real ones then get
    the same noise with and without an injection, and noise alone flips nothing.

    A gradient passes straight through a rounding, whose value stays exact. `rounds` says that one did.
    """

    def __init__(self, draw: int | None = None, drops: bool = False) -> None:
        super().__init__()
        self.logits: Tensor | None = None
        self.squash = ""
        self.rounds = False
        self._draw, self._drops = draw, drops
        self._samples = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").rstrip("_").removesuffix("_like")
        if name in DROPOUTS and not self._drops:
            return args[0] if args else kwargs["input"]
        if name in SQUASHES:
            self.squash, self.logits = name, (args[0] if args else kwargs["input"]).clone()
        elif name in ROUNDINGS and args and args[0].requires_grad and not func.__name__.endswith("_"):
            self.rounds = True
            return func(args[0].detach(), *args[1:], **kwargs) + (args[0] - args[0].detach())
        elif (name in SAMPLERS or name in DROPOUTS) and self._draw is not None:
            self._samples += 1
            seed_torch(self._draw * 2**16 + self._samples)
        return func(*args, **kwargs)


@contextmanager
def globally_seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of PyTorch, NumPy and Python, and give their states back after."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with torch_seeded(seed):
            np.random.seed(seed)
            random.seed(seed)
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
