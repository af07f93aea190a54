"""An aggregate under many edits. A sum is corrected by its change, and so is a maximum that nothing lowers.

A row is made afresh from all its edges if they read its own changed values, or if its highest term has left.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csc_array
from torch import Tensor

from gatecrash.core.arrays import Bools, Ints, group_pointers
from gatecrash.engine.state.changes import Changes
from gatecrash.engine.state.edges import Edges, OnEdges, joined
from gatecrash.engine.state.keys import WORK_PER_CALL, WORK_PER_EDGE, Keys
from gatecrash.engine.state.reach import one_way
from gatecrash.engine.trace.values import Aggregate, Term, Value, lowest

CANCELLED = 1e-3
"""A sum that falls to this share of itself has lost too many digits."""
LARGEST_FALL = 3.0
"""The same for the highest score of a softmax."""


class Differences(NamedTuple):
    """The rows that change, and the edges whose terms leave and join them. The `real` ones do both.

    `senders` has the place of each real one's far end among the changed keys there.
    """

    keys: Keys
    real: Edges
    senders: Ints
    leaving: Edges
    joining: Edges


class Aggregation:
    def __init__(self, changes: Changes, aggregate: Aggregate) -> None:
        self._changes, self._aggregate, self._reach, self._end = changes, aggregate, changes.reach, aggregate.end
        terms = aggregate.old, aggregate.new
        self._near, self._far = (
            changes.keys_of(value for term in terms for value in term.reads(end)) for end in (self._end, 1 - self._end)
        )
        self._kind = aggregate.relation, self._end, self._reach.level(aggregate)

    def update(self) -> None:
        changes, aggregate = self._changes, self._aggregate
        found = changes.once((*self._kind, self._near, self._far), self._differences)
        if not (keys := found.keys):
            return
        before = changes.tables[aggregate][keys.node]
        rows, is_stale = (self._summed if aggregate.reduce == "sum" else self._largest)(found, before)
        if self._near or len(changes.unmade):
            is_stale |= (self._near.locate(keys.rows) >= 0) | np.isin(keys.rows, changes.unmade)
        if len(stale := np.flatnonzero(is_stale)):
            rows.index_copy_(0, changes.index(stale), self._afresh(keys.rows[stale], keys.node[stale]))
        changes.hold(aggregate, keys, rows)

    def _differences(self) -> Differences:
        changes, reach, far = self._changes, self._reach, self._far
        senders, real, new, is_dropped = self._edges_at(far.rows, far.node, 1 - self._end)
        dropped, added = changes.once(self._kind, self._relinked)
        leaving, joining = (joined(new.among(~is_dropped), each) for each in (dropped, added))
        own = np.append(self._near.rows, changes.unmade)
        own = own[reach.matters(self._kind[-1])[own % reach.size]]
        keys = changes.keys(real.near, leaving.near, joining.near, own)
        if self._near:
            # Those rows are made afresh anyway.
            is_left = self._near.locate(real.near) < 0
            real, senders = real.among(is_left), senders[is_left]
        return Differences(keys, real, senders, leaving, joining)

    def _relinked(self) -> tuple[Edges, Edges]:
        """The edges that the edits drop, and those that they add."""
        reach, edits, found = self._reach, self._changes.edits, []
        dropped = edits.dropped[0], reach.links[:, edits.dropped[1]], edits.dropped[1]
        added = edits.added[0], edits.added[1:], reach.num_links + np.arange(edits.added.shape[1])
        for edit, links, places in (dropped, added):
            edges = one_way(links)
            edges = edges[:, reach.carried(self._aggregate, edges)]
            start = edit[edges[3]] * reach.size
            numbers = places[edges[3]] * reach.num_relations + edges[2]
            found.append(Edges(start + edges[self._end], start + edges[1 - self._end], numbers, False))
        return found[0], found[1]

    def _edges_at(self, keys: Ints, nodes: Ints, end: int) -> tuple[Ints, Edges, Edges, Bools]:
        """The real edges that have these keys at that end, after each one's place among the keys. Then the injection's,
        and whether the key's own edit drops each."""
        changes, reach, start, found = self._changes, self._reach, keys - nodes, []
        real, new = reach.listings(self._aggregate, end)
        for listing in (new, real):
            owner, others, numbers = listing.expand(nodes)
            own, other = keys[owner], start[owner] + others
            near, far = (own, other) if end == self._end else (other, own)
            found.append(Edges(near, far, numbers, listing is real))
        injected, dropped = found[0], changes.edits.dropped
        relations, links = reach.edges[2:, injected.numbers]
        gone = changes.once("dropped", lambda: changes.keys(dropped[0] * reach.num_links + dropped[1]))
        is_dropped = gone.locate(injected.near // reach.size * reach.num_links + links) >= 0
        return owner, found[1], injected._replace(numbers=links * reach.num_relations + relations), is_dropped

    def _summed(self, found: Differences, before: Tensor) -> tuple[Tensor, Bools]:
        aggregate, keys, changes = self._aggregate, found.keys, self._changes
        level, is_stale, total = None, np.zeros(len(keys), dtype=bool), before
        if aggregate.peak is not None:
            old = changes.tables[aggregate.peak][keys.node]
            new = changes.read(aggregate.peak, keys.rows, keys.node)
            level, is_stale = _level(new), _any(new < old - LARGEST_FALL)
            total = before * (old - level).exp_()
        elif aggregate.old.sent is None:
            total = before.clone()
        parts = [(found.leaving, False), (found.joining, True)]
        if self._sends_only(aggregate.old) and len(found.senders) and total.is_cpu:
            total += self._sent_changes(found, aggregate.old)
        else:
            parts += [(found.real, False), (found.real, True)]
        for edges, is_after in parts:
            self._add(total, edges, keys.locate(edges.near, True), is_after, level)
        if aggregate.old.sent is None and aggregate.dtype.is_floating_point:
            # Such a sum often divides others, where what rounding left of it would blow up.
            is_stale |= _any((total.abs() < CANCELLED * before.abs()) & (total != 0))
        return total, is_stale

    def _sends_only(self, term: Term) -> bool:
        """Whether a real edge's term changes only with the row that is sent."""
        return term.sent is not None and term.score is None and (term.weight is None or _is_fixed_number(term.weight))

    def _sent_changes(self, found: Differences, term: Term) -> Tensor:
        assert term.sent is not None
        changes, far, (sent,) = self._changes, self._far, term.sent.inputs
        keys, rows = changes.of(sent)
        rows = rows if keys is far else changes.read(sent, far.rows, far.node)
        change = (rows - changes.tables[sent][far.node]).reshape(len(far), -1).numpy()
        weights = np.ones(len(found.senders), dtype=change.dtype)
        if term.weight is not None:
            weights[:] = OnEdges(changes, found.real, self._end, False)[term.weight].flatten().numpy()
        places = found.keys.locate(found.real.near, True), group_pointers(found.senders, len(far))
        changes.work += len(weights) * change.shape[1] / 3
        product = csc_array((weights, *places), shape=(len(found.keys), len(far))) @ change
        return torch.from_numpy(product).view(-1, *sent.shape)

    def _largest(self, found: Differences, before: Tensor) -> tuple[Tensor, Bools]:
        left, arrived = (torch.full_like(before, lowest(before.dtype)) for _ in range(2))
        for largest, new, is_after in ((left, found.leaving, False), (arrived, found.joining, True)):
            for edges in (found.real, new):
                self._add(largest, edges, found.keys.locate(edges.near, True), is_after)
        has_left = left >= before - torch.finfo(before.dtype).resolution * before.abs()
        return torch.maximum(before, arrived), _any(has_left & (arrived < before))

    def _afresh(self, keys: Ints, nodes: Ints) -> Tensor:
        changes, aggregate = self._changes, self._aggregate
        owner, real, new, is_dropped = self._edges_at(keys, nodes, self._end)
        added, rows = changes.once(self._kind, self._relinked)[1], changes.keys(keys)
        new = joined(new.among(~is_dropped), added.among(rows.locate(added.near) >= 0))
        nothing = 0 if aggregate.reduce == "sum" else lowest(aggregate.dtype)
        total = torch.full((len(keys), *aggregate.shape), nothing, dtype=aggregate.dtype, device=self._reach.device)
        level = None if aggregate.peak is None else _level(changes.read(aggregate.peak, keys, nodes))
        self._add(total, real, owner, True, level)
        self._add(total, new, rows.locate(new.near), True, level)
        return total

    def _add(self, total: Tensor, edges: Edges, owner: Ints, is_after: bool, level: Tensor | None = None) -> None:
        """Joins the edges' terms to their owners' rows. In a sum, a term from before the edits is taken out."""
        if not len(owner):
            return
        aggregate, values = self._aggregate, OnEdges(self._changes, edges, self._end, is_after)
        term, index = aggregate.old if edges.are_real else aggregate.new, self._changes.index(owner)
        factors = [values[factor] for factor in (term.weight, term.sent) if factor is not None]
        if term.score is not None and level is not None:
            factors.insert(0, (values[term.score] - level.index_select(0, index)).exp_())
        terms = reduce(torch.mul, factors).expand(len(owner), *aggregate.shape)
        self._changes.work += 4 * WORK_PER_CALL + len(owner) * (WORK_PER_EDGE + 3 * aggregate.width)
        if aggregate.reduce == "sum":
            total.index_add_(0, index, terms, alpha=1 if is_after else -1)
        else:
            total.scatter_reduce_(0, index.view(-1, *[1] * len(aggregate.shape)).expand_as(terms), terms, "amax")


def _is_fixed_number(weight: Value) -> bool:
    return weight.width == 1 and not weight.sources


def _level(peak: Tensor) -> Tensor:
    return peak.masked_fill(peak == lowest(peak.dtype), 0)


def _any(flags: Tensor) -> Bools:
    return np.asarray(flags.reshape(len(flags), -1).cpu().numpy().any(1))
