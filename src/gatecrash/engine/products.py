"""An untraced model's products of its features with its weights, whose real rows are the same in every step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from gatecrash.engine.trace.escapes import READS

PRODUCTS = {linear, torch.matmul, torch.mm, Tensor.matmul, Tensor.mm, Tensor.__matmul__}
# Through these, rows can be written to without a new version.
ALIASES = {*READS, Tensor.data.__get__, Tensor.data.__set__}  # type: ignore[attr-defined]


class Product(NamedTuple):
    function: Callable[..., Tensor]
    weights: list[Tensor]
    real: Tensor

    def is_by(self, function: Callable[..., Tensor], weights: list[Tensor]) -> bool:
        is_alike = function is self.function and len(weights) == len(self.weights)
        return is_alike and all(map(torch.equal, weights, self.weights, strict=False))


class KeptProducts(TorchFunctionMode):
    """For one pass over `x`, which is real rows and then the `others`. `kept` lasts from pass to pass."""

    def __init__(self, x: Tensor, others: Tensor, kept: dict[int, Product]) -> None:
        super().__init__()
        self._x, self._others, self._kept = x, others, kept
        self._version: int | None = x._version
        self._count = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in ALIASES and _storage(args[0]) == _storage(self._x):
            self._version = None
        elif func in PRODUCTS and not kwargs and args[0] is self._x and self._x._version == self._version:
            weights = [each for each in args[1:] if each is not None]
            if all(each.dim() <= 2 and each.layout == torch.strided and not each.requires_grad for each in weights):
                return torch.cat([self._of_real_rows(func, weights), func(self._others, *weights)])
        return func(*args, **kwargs or {})

    def _of_real_rows(self, function: Callable[..., Tensor], weights: list[Tensor]) -> Tensor:
        self._count += 1
        if self._count not in self._kept or not self._kept[self._count].is_by(function, weights):
            real = function(self._x.detach()[: len(self._x) - len(self._others)], *weights)
            self._kept[self._count] = Product(function, [each.clone() for each in weights], real)
        return self._kept[self._count].real


def _storage(rows: Tensor) -> int | None:
    return rows.untyped_storage().data_ptr() if rows.layout == torch.strided else None
