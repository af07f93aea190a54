"""The number of nodes or edges, as Python sees it during a proof: good for a tensor's size, and for little else."""

import builtins
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn, Self

import torch
from torch import Tensor

from gatecrash.defences.proof.labels import Labels, Space
from gatecrash.models.zoo.pruning import along_edges

READS_SIZE = "it reads the graph's size, which fake nodes change, for more than a tensor's shape"
COMPARISONS = "eq ne lt le gt ge"
CONVERSIONS = "int index float hash repr str format round trunc floor ceil neg pos abs invert reduce_ex"
ARITHMETIC = "sub truediv floordiv mod divmod pow lshift rshift and or xor"

_len = builtins.len


class Count(torch.SymInt):
    """`times` the size of a space. It is no `int`, whose value any function could read unseen.

    As a `SymInt`, PyTorch takes it wherever it takes a size.
    """

    def __init__(self, labels: Labels, space: Space, times: int = 1) -> None:
        self._labels, self.space, self.times = labels, space, times

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(count, int)` takes the branch that it takes outside a proof."""
        return int

    @property
    def in_example(self) -> int:
        return self.times * self.space.size

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    def __deepcopy__(self, _: object = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def _multiplied(self, other: Any) -> Any:
        if type(other) is not int or other < 1:
            self._refuse()
        return Count(self._labels, self.space, self.times * other)

    def _added(self, other: Any) -> Any:
        if type(other) is Count and self.times == other.times == 1:
            return Count(self._labels, self._labels.joined([self.space, other.space]))
        return self if type(other) is int and not other else self._refuse()

    def _refuse(self, *_: Any) -> NoReturn:
        self._labels.refuse(READS_SIZE)

    def _compared(self, other: Any, compare: Callable[[Any, Any], bool]) -> bool:
        """Only if the answer is the same on every graph."""
        if type(other) is Count:
            if other.space is self.space and other.times == self.times:
                return compare(0, 0)
            # That function compares lengths only to find the tensors that have an entry for each edge.
            if sys._getframe(2).f_code is along_edges.__code__:
                return compare(0, 1)
        elif type(other) in (int, float) and other < self.times * self.space.least:
            return compare(1, 0)
        elif type(other) in (int, float) and other == self.times * self.space.least and compare(0, 0) == compare(1, 0):
            return compare(0, 0)
        elif other is None:
            return compare(0, None)
        self._refuse()


def _while_watched(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """A count that the model left in a global is a plain number once the proof is over."""

    def call(count: Count, *others: Any) -> Any:
        if not count._labels.is_over:
            return method(count, *others)
        number, *rest = (each.in_example if type(each) is Count else each for each in (count, *others))
        return getattr(float(number) if float in map(type, rest) else number, name)(*rest)

    return call


_METHODS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys((*CONVERSIONS.split(), *ARITHMETIC.split(), *(f"r{n}" for n in ARITHMETIC.split())), Count._refuse),
    **{name: partial(Count._compared, compare=getattr(operator, name)) for name in COMPARISONS.split()},
    "bool": partial(Count._compared, other=0, compare=operator.ne),
    **dict.fromkeys(("add", "radd"), Count._added),
    **dict.fromkeys(("mul", "rmul"), Count._multiplied),
}
for _name, _method in _METHODS.items():
    setattr(Count, f"__{_name}__", _while_watched(f"__{_name}__", _method))


def _length(sized: Any, /) -> Any:
    return sized.shape[0] if issubclass(type(sized), Tensor) and sized.dim() else _len(sized)


@contextmanager
def len_as_shape() -> Iterator[None]:
    """Python's `len` would turn a `Count` into an `int`. This one gives other threads the answers that they expect."""
    before, builtins.len = builtins.len, _length
    try:
        yield
    finally:
        builtins.len = before
