"""What is costly to work out about a graph, shared by every copy that has the same tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass(frozen=True, eq=False)
class _Entry:
    """A place for one result, which holds for as long as the very same tensors are in use."""

    basis: tuple[Tensor, ...]
    result: list[Any] = field(default_factory=list)

    def rests_on(self, basis: Sequence[Tensor]) -> bool:
        return list(map(id, self.basis)) == list(map(id, basis))


@dataclass(frozen=True, eq=False)
class GraphCache:
    """Results by name. Copies share each place, so whichever graph first needs a result fills it in for all."""

    _places: dict[str, _Entry] = field(default_factory=dict)

    def about(self, **bases: Sequence[Tensor]) -> GraphCache:
        """The facts that rest on these tensors: those that still hold, and empty places for the rest."""
        kept = {name: fact for name, fact in self._places.items() if fact.rests_on(bases.get(name, ()))}
        return GraphCache({name: kept.get(name) or _Entry(tuple(basis)) for name, basis in bases.items()})

    def knowing(self, name: str, basis: Sequence[Tensor], result: object) -> GraphCache:
        return GraphCache({**self._places, name: _Entry(tuple(basis), [result])})

    def get[T](self, name: str, work_out: Callable[[], T]) -> T:
        result = self._places[name].result
        if not result:
            result.append(work_out())
        return result[0]
