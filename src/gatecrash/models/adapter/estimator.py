"""Anything with `predict_proba`, such as scikit-learn's or XGBoost's trees, as a module."""

import warnings
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor, nn

from gatecrash.core.graph.graph import Graph
from gatecrash.models.adapter.class_matching import class_columns
from gatecrash.models.adapter.feature_names import feature_names, features_for


@dataclass(frozen=True)
class _Layout:
    """`features` has the graph's number for each input, and `classes` the estimator's column for each class, or -1."""

    features: list[int] | None = None
    classes: list[int] | None = None


class _Held:
    """The user's own object is what gets called, however often the module is copied."""

    def __init__(self, estimator: Any, layout: _Layout) -> None:
        self.estimator, self.layout = estimator, layout
        self.names = [] if (names := getattr(estimator, "feature_names_in_", None)) is None else list(map(str, names))
        self._takes_frame = bool(self.names and find_spec("pandas"))
        _held[id(self)] = self

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        rows = rows if self.layout.features is None else rows[:, self.layout.features]
        # A ColumnTransformer picks its columns by name.
        is_frame = self._takes_frame and rows.shape[1] == len(self.names)
        given = import_module("pandas").DataFrame(rows, columns=self.names) if is_frame else rows
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            shares = np.asarray(self.estimator.predict_proba(given))
        return shares if self.layout.classes is None else np.pad(shares, ((0, 0), (0, 1)))[:, self.layout.classes]

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Held, (self.estimator, self.layout)


_held: WeakValueDictionary[int, _Held] = WeakValueDictionary()


# As an operator it is seen by the trace, which can then ask about the changed rows alone.
_operators = torch.library.Library("gatecrash", "FRAGMENT")
_operators.define("predict_proba(Tensor rows, int estimator) -> Tensor")


def _predict_proba(rows: Tensor, estimator: int) -> Tensor:
    return torch.tensor(_held[estimator].predict_proba(rows.numpy(force=True)), dtype=torch.float64)


_operators.impl("predict_proba", _predict_proba, "CPU")


class Estimator(nn.Module):
    def __init__(self, estimator: Any) -> None:
        super().__init__()
        self._held, self.training = _Held(estimator, _Layout()), False
        self.unplaced_names: list[str] = []

    def match(self, graph: Graph, is_transformed: bool) -> list[str]:
        """Go by the graph's classes and columns, and say in notes what could not be checked.

        A transform's columns have no names, so the estimator's are then left as `unplaced_names`.
        """
        estimator, names, named = self._held.estimator, self._held.names, feature_names(graph)
        features = features_for(names, named) if names and named and not is_transformed else None
        classes = None if (own := getattr(estimator, "classes_", None)) is None else class_columns(own, graph)
        self._held = _Held(estimator, _Layout(features, classes))
        self.unplaced_names = names if named and is_transformed else []
        if features is not None or not names:
            return []
        source = "a transform's" if is_transformed else "the graph's"
        return [f"The estimator names its columns, but {source} have no names. They must be in its order."]

    @property
    def name(self) -> str:
        return type(self._held.estimator).__name__

    def forward(self, x: Tensor) -> Tensor:
        dtype = x.dtype if x.is_floating_point() else torch.float32
        return torch.ops.gatecrash.predict_proba(x.detach().cpu(), id(self._held)).to(dtype)


def estimators_in(model: nn.Module) -> list[Estimator]:
    return [module for module in model.modules() if isinstance(module, Estimator)]


def is_estimator(model: object) -> bool:
    return callable(getattr(model, "predict_proba", None)) and not isinstance(model, type)
