"""When training ends, and which epoch's weights it keeps."""

import copy
import math
import statistics
from collections.abc import Callable
from typing import Any

import torch
from torch import nn


class Stop:
    """Runs every epoch and keeps the last."""

    def after_epoch(self, model: nn.Module, epochs_left: int) -> bool:
        """Whether to end here."""
        return False

    def finish(self, model: nn.Module) -> None:
        """Give the model the weights that it is to keep."""


class KeepBest(Stop):
    """Keeps the latest epoch of highest score. It scores one in `every`, counted back from the last."""

    def __init__(self, score: Callable[[], float], every: int) -> None:
        self._score, self._every = score, every
        self._best_score = -math.inf
        self._best_weights: dict[str, Any] | None = None

    @torch.no_grad()
    def after_epoch(self, model: nn.Module, epochs_left: int) -> bool:
        if epochs_left % self._every == 0 and (score := self._score()) >= self._best_score:
            self._best_score, self._best_weights = score, copy.deepcopy(model.state_dict())
        return False

    def finish(self, model: nn.Module) -> None:
        if self._best_weights is not None:
            model.load_state_dict(self._best_weights)


class EarlyStopping(Stop):
    """Ends once the loss is above its mean over the `patience` epochs before."""

    def __init__(self, loss: Callable[[], float], patience: int) -> None:
        self._loss, self._patience = loss, patience
        self._losses: list[float] = []

    @torch.no_grad()
    def after_epoch(self, model: nn.Module, epochs_left: int) -> bool:
        earlier, loss = self._losses, self._loss()
        has_risen = len(earlier) > self._patience and loss > statistics.fmean(earlier[-self._patience :])
        earlier.append(loss)
        return has_risen
