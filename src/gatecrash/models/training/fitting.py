"""The one training loop, and its settings."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from gatecrash.core.errors import InputError, require_count
from gatecrash.core.runtime.progress import track
from gatecrash.models.training.stopping import Stop

Loss = Callable[[], Iterable[Tensor]]
"""The terms of one step's loss. Each is differentiated before the next is asked for, which bounds the memory."""


@dataclass(frozen=True)
class Recipe:
    """The optimiser, its rates, and how long it runs.

    Args:
        momentum: That of SGD. Without it the optimiser is Adam.
        decays: The shares of the epochs after which the rate falls tenfold.
        annealing: How else the rate falls to zero: in a line over the last third, or along a cosine throughout.
        fused: Use PyTorch's faster kernel, which rounds differently and does not take every kind of weight.
        validate_every: Epochs between validations. The last epoch is always validated.
        every_row: Compute and draw dropout for every row of a small graph, needed or not. It changes only the draws.
    """

    epochs: int = 200
    learning_rate: float = 0.01
    weight_decay: float = 5e-4
    momentum: float | None = None
    decays: tuple[float, ...] = ()
    annealing: Literal["last-third", "cosine"] | None = None
    steps_per_epoch: int = 1
    fused: bool = True
    validate_every: int = 1
    every_row: bool = True

    def __post_init__(self) -> None:
        require_count("epochs", self.epochs)

    def optimiser(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        shared: dict[str, Any] = {"weight_decay": self.weight_decay, "fused": self.fused or None}
        if self.momentum is None:
            return torch.optim.Adam(groups, self.learning_rate, **shared)
        return torch.optim.SGD(groups, self.learning_rate, self.momentum, **shared)

    def rates(self) -> Iterator[float]:
        """One for each step."""
        if self.annealing == "cosine":
            return _cosine_rates(self.learning_rate, self.epochs * self.steps_per_epoch)
        return (self._rate(epoch) for epoch in range(self.epochs) for _ in range(self.steps_per_epoch))

    def _rate(self, epoch: int) -> float:
        if self.annealing == "last-third":
            return self.learning_rate * min(3 * (1 - epoch / self.epochs), 1)
        return self.learning_rate * 0.1 ** sum(epoch >= share * self.epochs for share in self.decays)


def _cosine_rates(rate: float, steps: int) -> Iterator[float]:
    """Each from the one before, so that they round as those of PyTorch's `CosineAnnealingLR` do."""
    for step in range(steps):
        yield rate
        rate *= (1 + math.cos(math.pi * (step + 1) / steps)) / (1 + math.cos(math.pi * step / steps))


R_NIA = Recipe(5000, 0.1, momentum=0.9, decays=(0.5, 0.75), validate_every=10, every_row=False)
"""Jain and Dutta 2024. They give neither the momentum nor a weight decay, so these are the usual ones."""


def fit(
    model: nn.Module,
    loss: Loss,
    recipe: Recipe,
    stop: Stop | None = None,
    *,
    label: str = "Training",
    groups: list[dict[str, Any]] | None = None,
    advice: str = "",
) -> None:
    """Lower the loss by changing the model's weights in place.

    Args:
        stop: When to end, and which epoch's weights to keep. By default every epoch runs and the last is kept.
        label: Names the work, in the progress bar and in an error.
        groups: The optimiser's parameter groups. By default one, of all weights that require a gradient.
        advice: What the user can do if training diverges.
    """
    stop = stop or Stop()
    groups = groups or [{"params": [weight for weight in model.parameters() if weight.requires_grad]}]
    optimiser, rates = recipe.optimiser(groups), recipe.rates()
    for epoch in track(range(recipe.epochs), label):
        for _ in range(recipe.steps_per_epoch):
            rate = next(rates)
            for group in optimiser.param_groups:
                group["lr"] = rate
            with torch.enable_grad():
                for term in loss():
                    term.backward()
            optimiser.step()
            model.zero_grad()
        if stop.after_epoch(model, epochs_left=recipe.epochs - 1 - epoch):
            break
    stop.finish(model)
    if not all(weight.isfinite().all() for group in optimiser.param_groups for weight in group["params"]):
        raise InputError(f"{label} diverged at the rate {recipe.learning_rate}. {advice}".strip())
