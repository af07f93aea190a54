"""One value's rows under the present injection."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, distinct

MOST_READ_AT_ONCE = 2**21


def index_on(device: torch.device, positions: Ints) -> Tensor:
    return torch.from_numpy(positions).to(device)


class Table:
    """`clean` reads the clean graph. A large table takes each row from there when it is first wanted.

    A fake node's row is a real one's until it is written.
    """

    def __init__(
        self, clean: Callable[[Ints], Tensor], width: int, real: int, fakes: int, device: torch.device
    ) -> None:
        self._read, self._held = lambda nodes: clean(nodes.clip(max=real - 1)).to(device), 1
        self._slots = np.zeros(real + fakes, dtype=np.int64) if real * width > MOST_READ_AT_ONCE else None
        self._rows = self._read(np.arange(real + fakes if self._slots is None else 1))

    def __getitem__(self, nodes: Ints) -> Tensor:
        index = self._index(nodes)
        return self._rows.index_select(0, index)

    def __setitem__(self, nodes: Ints, rows: Tensor) -> None:
        index = self._index(nodes)
        self._rows.index_copy_(0, index, rows)

    def _index(self, nodes: Ints) -> Tensor:
        if self._slots is not None:
            if len(missing := distinct(nodes[self._slots[nodes] == 0])):
                start, self._held = self._held, self._held + len(missing)
                if self._held > len(self._rows):
                    self._rows = torch.cat([self._rows, self._rows.new_empty(self._held, *self._rows.shape[1:])])
                self._rows[start : self._held], self._slots[missing] = self._read(missing), range(start, self._held)
            nodes = self._slots[nodes]
        return index_on(self._rows.device, nodes)
