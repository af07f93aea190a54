"""The operations that wait for the fake features. All others are done as they come."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from gatecrash.core.arrays import Ints


class Register(NamedTuple):
    """The result of an operation on the tape."""

    number: int


Staged = Tensor | Register
FEATURES = Register(0)
Step = tuple[Callable[..., Tensor], Sequence[Staged]]


class Tape:
    def __init__(self) -> None:
        self._steps: list[Step] = []

    def __call__(self, function: Callable[..., Tensor], *inputs: Staged) -> Staged:
        if not any(isinstance(each, Register) for each in inputs):
            return function(*inputs)
        self._steps.append((function, inputs))
        return Register(len(self._steps))

    def take(self, rows: Staged, positions: Ints) -> Staged:
        return self(_take, rows, torch.from_numpy(positions))

    def player(self, output: Staged) -> Callable[[Tensor], Tensor]:
        """From the features to the output, on their device. The constants are copied there the first time."""
        steps = [*self._steps, (Tensor.clone, [output])]

        @cache
        def on(device: torch.device) -> list[Step]:
            return [(run, [x.to(device) if isinstance(x, Tensor) else x for x in inputs]) for run, inputs in steps]

        def play(features: Tensor) -> Tensor:
            results = [features]
            for run, inputs in on(features.device):
                results.append(run(*[results[x.number] if isinstance(x, Register) else x for x in inputs]))
            return results[-1]

        return play


def _take(rows: Tensor, positions: Tensor) -> Tensor:
    return rows.index_select(0, positions)
