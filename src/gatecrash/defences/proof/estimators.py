"""Which estimators a proof takes as row-wise. It cannot look into one, so it goes by the documented contract."""

from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from torch import nn

from gatecrash.defences.proof.labels import UnprovenError
from gatecrash.models.adapter.estimator import Estimator

ESTIMATOR_PACKAGES = ("sklearn", "xgboost", "lightgbm", "catboost")
"""They keep scikit-learn's contract: a row's prediction is the same in any subset of the rows, and in any order."""
_TRANSFORMERS = """compose decomposition._pca decomposition._truncated_svd discriminant_analysis ensemble
    feature_selection frozen impute._base model_selection pipeline preprocessing random_projection"""
ROW_WISE_TRANSFORMERS = tuple(f"sklearn.{module}" for module in _TRANSFORMERS.split())
"""Others keep the contract only nearly: `NMF` iterates until the whole batch has converged."""
PREDICTING = ("predict_proba", "predict", "decision_function", "transform")
_FOR_TRAINING = (
    "callbacks cv cv_results_ eval_metric objective param_distributions param_grid score_func scorer_ scoring"
)
FOR_TRAINING = set(_FOR_TRAINING.split())


def require_contract(module: Estimator) -> None:
    """A subclass, a wrapper or a function of the user's, anywhere inside the estimator, may read across rows."""
    for part in _parts([each for name, each in vars(module).items() if name not in vars(nn.Module())], {}):
        is_function = isinstance(part, FunctionType | BuiltinFunctionType | MethodType | type)
        source = part if is_function else type(part)
        if _package(source) == "sklearn" and source.__name__ == "FunctionTransformer" and not is_function:
            # Its contract is that of its function, even if that is one of scikit-learn's, such as `scale`.
            is_known = part.func is None or (isinstance(part.func, np.ufunc) and part.func.signature is None)
        elif _package(source) == "sklearn" and hasattr(source, "transform"):
            is_known = source.__module__.startswith(ROW_WISE_TRANSFORMERS)
        elif isinstance(part, np.ufunc) or (isinstance(part, type) and issubclass(part, np.generic | float | int)):
            is_known = True
        else:
            is_code = callable(part) or any(hasattr(source, name) for name in PREDICTING)
            is_known = not is_code or _package(source) in (*ESTIMATOR_PACKAGES, "gatecrash")
        if not is_known:
            raise UnprovenError(
                f"its estimator holds `{source.__name__}`, which is not known to predict each row on its own, as "
                "the classifiers of scikit-learn, XGBoost, LightGBM and CatBoost do"
            )


def _parts(holder: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """The object and all that it holds."""
    if id(holder) in seen:
        return
    seen[id(holder)] = holder
    yield holder
    if isinstance(holder, dict):
        held = list(holder.values())
    elif isinstance(holder, np.ndarray):
        held = list(holder.flat) if holder.dtype == object else []
    elif isinstance(holder, list | tuple):
        held = list(holder)
    else:
        fields = {} if isinstance(holder, type | FunctionType | ModuleType) else getattr(holder, "__dict__", {})
        # What a library keeps in private is of its own making.
        is_listed = _package(type(holder)) in ESTIMATOR_PACKAGES
        held = [each for name, each in fields.items() if not (is_listed and (name[:1] == "_" or name in FOR_TRAINING))]
    for each in held:
        yield from _parts(each, seen)


def _package(source: Any) -> str:
    return (getattr(source, "__module__", None) or "").partition(".")[0]
