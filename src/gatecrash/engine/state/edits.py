"""Small changes to an injection, each of which stands alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.edge_values import EdgeEntries
from gatecrash.core.threat.injection import Injection

DROP, ADD, ROW = 2, 5, 2
"""The lengths of an entry in `dropped`, `added` and `changed`."""


@dataclass(frozen=True, eq=False)
class Edits:
    """Each column of an array is one part of an edit, and starts with that edit's number.

    Attributes:
        dropped: Then the place of a link in the injection.
        added: Then a new link's two ends, and its relation in each direction.
        changed: Then a fake node, counted from 0, which takes the row at the same place in `rows`.
        values: The weight and attributes of each added link, if the injection has them for its own.
    """

    count: int
    dropped: Ints
    added: Ints
    changed: Ints
    rows: Tensor | None
    values: EdgeEntries | None

    @classmethod
    def of(
        cls,
        count: int,
        dropped: Sequence[Ints] = (),
        added: Sequence[Ints] = (),
        changed: Sequence[Ints] = (),
        rows: Tensor | None = None,
        values: EdgeEntries | None = None,
    ) -> Edits:
        given = zip((dropped, added, changed), (DROP, ADD, ROW), strict=True)
        first, second, third = (np.array(part, dtype=np.int64).reshape(size, -1) for part, size in given)
        return cls(count, first, second, third, rows if third.size else None, values)

    @classmethod
    def joined(cls, parts: Sequence[Edits]) -> Edits:
        starts = np.cumsum([0, *(part.count for part in parts)])

        def stacked(name: str) -> Ints:
            arrays = [getattr(part, name) for part in parts]
            whole = np.concatenate(arrays, axis=1)
            whole[0] += starts[:-1].repeat([each.shape[1] for each in arrays])
            return whole

        rows = [part.rows for part in parts if part.rows is not None]
        dropped, added, changed = map(stacked, ("dropped", "added", "changed"))
        values = in_a_row(*(part.values for part in parts))
        return cls(int(starts[-1]), dropped, added, changed, torch.cat(rows) if rows else None, values)

    def as_one(self, chosen: Sequence[int]) -> Edits:
        """The chosen edits together. No two may drop the same link or change the same row."""
        is_chosen = np.zeros(self.count, dtype=bool)
        is_chosen[list(chosen)] = True
        dropped, added, changed = (part[:, is_chosen[part[0]]] for part in (self.dropped, self.added, self.changed))
        dropped[0], added[0], changed[0] = 0, 0, 0
        rows = None if self.rows is None or not changed.size else self.rows[is_chosen[self.changed[0]]]
        values = self.values and {name: each[is_chosen[self.added[0]]] for name, each in self.values.items()}
        return Edits(1, dropped, added, changed, rows, values)

    def applied(self, injection: Injection, graph: Graph) -> Injection:
        """With all of them. The links that stay keep their order, and the new ones come last."""
        is_kept = np.ones(injection.num_edges, dtype=bool)
        is_kept[self.dropped[1]] = False
        links = np.concatenate([links_of(injection, graph)[:, is_kept], self.added[1:]], axis=1)
        edges, relations = torch.from_numpy(links).split(2)
        rows = injection.features
        if self.rows is not None:
            rows = rows.index_copy(0, torch.from_numpy(self.changed[1]), self.rows.to(rows.dtype))
        kept = injection.edge_values and {name: each[is_kept] for name, each in injection.edge_values.items()}
        typed, values = None if graph.types is None else relations, in_a_row(kept, self.values)
        return replace(injection, features=rows, edges=edges, relations=typed, edge_values=values)


NO_EDITS = Edits.of(0)


def in_a_row(*parts: EdgeEntries | None) -> EdgeEntries | None:
    given = [part for part in parts if part]
    return {name: torch.cat([part[name] for part in given]) for name in given[0]} if given else None


def links_of(injection: Injection, graph: Graph) -> Ints:
    """Each link's ends and relations, as an added one has them."""
    return np.concatenate([injection.edges.numpy(), injection.link_types(graph).numpy()])


class Moved(NamedTuple):
    """Under `edit[i]` alone, the target at position `target[i]` has the logits `scores[i]`. It is sorted by edit.

    A target that is not listed keeps its logits.
    """

    edit: Ints
    target: Ints
    scores: Tensor
