"""Anything with `predict_proba`, such as scikit-learn's or XGBoost's trees, as a module."""

from typing import Any, Self
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn


class _Held:
    """The user's own object is what gets called, however often the module is copied."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        _held[id(self)] = self

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Held, (self.estimator,)


_held: WeakValueDictionary[int, _Held] = WeakValueDictionary()


# As an operator it is seen by the trace, which can then ask about the changed rows alone.
_operators = torch.library.Library("gatecrash", "FRAGMENT")
_operators.define("predict_proba(Tensor rows, int estimator) -> Tensor")


def _predict_proba(rows: Tensor, estimator: int) -> Tensor:
    return torch.tensor(_held[estimator].estimator.predict_proba(rows.numpy(force=True)), dtype=torch.float64)


_operators.impl("predict_proba", _predict_proba, "CPU")


class Estimator(nn.Module):
    def __init__(self, estimator: Any) -> None:
        super().__init__()
        self._held, self.training = _Held(estimator), False

    @property
    def name(self) -> str:
        return type(self._held.estimator).__name__

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.gatecrash.predict_proba(x.detach().cpu(), id(self._held)).to(x.dtype)


def is_estimator(model: object) -> bool:
    return callable(getattr(model, "predict_proba", None)) and not isinstance(model, type)
