"""The operations that wait for the fake features. All others are done as they come."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.engine.executor.affine import Affine, Register

Staged = Tensor | Register | Affine
FEATURES = Register(0)
Step = tuple[Callable[..., Tensor], Sequence[Tensor | Register]]


class Tape:
    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._computed: dict[Affine, Register] = {}

    def __call__(self, function: Callable[..., Tensor], *inputs: Staged) -> Staged:
        if all(isinstance(each, Tensor) for each in inputs):
            return function(*inputs)
        return self._recorded(function, [self.computed(each) for each in inputs])

    def computed(self, rows: Staged) -> Tensor | Register:
        if not isinstance(rows, Affine):
            return rows
        if rows not in self._computed:
            self._computed[rows] = self._recorded(*rows.function())
        return self._computed[rows]

    def shared(self, rows: Staged) -> Staged:
        """For several readers. A sum over edges is computed now, or each would repeat it, hop after hop."""
        return self.computed(rows) if isinstance(rows, Affine) and rows.is_sum else rows

    def affine(self, rows: Staged, count: int) -> Affine:
        """Rows that are computed anyway are not worked out a second time."""
        return Affine.of(self._computed.get(rows, rows) if isinstance(rows, Affine) else rows, count)

    def _recorded(self, function: Callable[..., Tensor], inputs: Sequence[Tensor | Register]) -> Register:
        self._steps.append((function, inputs))
        return Register(len(self._steps))

    def take(self, rows: Staged, positions: Ints) -> Staged:
        return self(_take, rows, torch.from_numpy(positions))

    def player(self, output: Staged) -> Callable[[Tensor], Tensor]:
        """From the features to the output, on their device. The constants are copied there the first time."""
        last = self.computed(output)
        steps = [*self._steps, (Tensor.clone, [last])]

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
