"""The ways in which values or gradients get past the operators, where the recorder cannot see them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.overrides import TorchFunctionMode

from gatecrash.engine.trace.layout import Rows
from gatecrash.engine.trace.recorder import TAKES_NUMBERS, Recorder
from gatecrash.engine.trace.values import Basis

READS = {Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__}


class Escapes(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder, self._ledger = recorder, recorder.ledger

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        known = [each for each in args if isinstance(each, Tensor) and self._ledger[each] is not None]
        if known and func in READS:
            if isinstance(self._ledger[args[0]], Rows):
                self._recorder.obstacles.append("it hands its rows to code outside PyTorch")
            elif any(value.basis > Basis.EDGE_VALUES for value in self._ledger.values_in(args[0])):
                self._recorder.obstacles.append(TAKES_NUMBERS)
        elif known and (func is Tensor.register_hook or getattr(func, "__name__", "") == "__set__"):
            if func is Tensor.register_hook or isinstance(args[1], Tensor):
                self._recorder.obstacles.append("it sets a tensor's `data`, or hooks its gradient")
        elif known and func is one_hot and (classes := (*args[1:], *kwargs.values(), -1)[0]) > 0:
            # PyTorch's own reads the largest class, only to check it.
            return (args[0][..., None] == torch.arange(classes)).long()
        return func(*args, **kwargs)
