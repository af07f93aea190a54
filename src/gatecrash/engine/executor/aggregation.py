"""An aggregate's changed rows: a part that is settled once for a wiring, and the edges that read a live row."""

import weakref

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.graph.in_edges import pieces
from gatecrash.engine.executor.edges import Edges
from gatecrash.engine.executor.node_values import Held, NodeValues
from gatecrash.engine.executor.plan import Work
from gatecrash.engine.executor.tape import Staged
from gatecrash.engine.executor.terms import EdgeValues
from gatecrash.engine.rows import RowSet, take
from gatecrash.engine.trace.values import Aggregate, Term, Value, lowest

VALUES_PER_PIECE = 2**23
MOST_EDGES_PER_PIECE = 2**19


def edges_per_piece(term: Term) -> int:
    return max(min(VALUES_PER_PIECE // term.values_per_edge, MOST_EDGES_PER_PIECE), 1)


def aggregate_rows(nodes: NodeValues, aggregate: Aggregate, rows: RowSet, work: Work) -> None:
    sets, tape = nodes.sets, nodes.tape
    split = [(term, _split(nodes, term, edges)) for term, edges in work.terms]
    fixed = Work(work.is_cached, [(term, parts[0]) for term, parts in split if len(parts[0])])
    moving = [(term, edges) for term, parts in split for edges in parts[1:] if len(edges)]
    total, peak = settled_part(nodes, aggregate, rows, fixed)
    if work.undone is not None and len(work.undone):
        before = Work(np.zeros(len(rows), dtype=bool), [(aggregate.old, work.undone)])
        total = total - settled_part(NodeValues(nodes.tables, nodes.patched), aggregate, rows, before)[0]
    live = sets.union(sets.shared(edges.distinct_at(edges.end)) for _, edges in moving)
    if len(settled := sets.without(rows, live)):
        nodes.hold(aggregate, Held(settled, total if settled is rows else take(total, sets.places(settled, rows))))
    if not len(live):
        return

    result: Staged = take(total, sets.places(live, rows))
    level = None
    if aggregate.peak is not None and peak is not None:
        level = tape(_level, nodes.read(aggregate.peak, live))
        result = tape(_rescaled, result, take(peak, sets.places(live, rows)), level)
    for term, edges in moving:
        values = _values_on(nodes, edges, live)
        result = _with_edges(values, aggregate, result, term, level)
    nodes.hold(aggregate, Held(live, result))


def settled_part(nodes: NodeValues, aggregate: Aggregate, rows: RowSet, work: Work) -> tuple[Tensor, Tensor | None]:
    """The aggregate over edges that read no live row and, for a softmax, the highest score that it counts from."""
    limit = min((edges_per_piece(term) for term, _ in work.terms), default=1)
    if sum(len(edges) for _, edges in work.terms) <= limit:
        terms = [(term, _values_on(nodes, edges, rows)) for term, edges in work.terms]
        return _settled_piece(nodes, aggregate, rows, work.is_cached, terms)

    parts = []
    for piece in pieces(sum(np.bincount(edges.owner, minlength=len(rows)) for _, edges in work.terms), limit):
        # A piece's tables are let go with it.
        apart, some = nodes.forgetful(), RowSet(rows.rows[piece])
        cut = (
            (term, edges.among(slice(*np.searchsorted(edges.owner, [piece.start, piece.stop])), some))
            for term, edges in work.terms
        )
        terms = [(term, EdgeValues(apart, edges)) for term, edges in cut if len(edges)]
        parts.append(_settled_piece(apart, aggregate, some, work.is_cached[piece], terms))
    peaks = [peak for _, peak in parts if peak is not None]
    return torch.cat([total for total, _ in parts]), torch.cat(peaks) if peaks else None


def _settled_piece(
    nodes: NodeValues, aggregate: Aggregate, rows: RowSet, is_cached: np.ndarray, terms: list[tuple[Term, EdgeValues]]
) -> tuple[Tensor, Tensor | None]:
    cached = np.flatnonzero(is_cached & (nodes.patched.nodes(rows.rows) < nodes.patched.graph.num_nodes))

    def from_cache(value: Value, nothing: float) -> Tensor:
        if len(cached) == len(rows):
            return nodes.clean(value, rows.rows)
        blank = torch.full((len(rows), *value.shape), nothing, dtype=value.dtype)
        return (
            blank.index_copy_(0, torch.from_numpy(cached), nodes.clean(value, rows.rows[cached]))
            if len(cached)
            else blank
        )

    total: Staged | None = None
    if len(cached) or not terms or aggregate.reduce == "max":
        total = from_cache(aggregate, 0 if aggregate.reduce == "sum" else lowest(aggregate.dtype))
    peak: Staged | None = None
    level = None
    if aggregate.peak is not None:
        peak = before = from_cache(aggregate.peak, lowest(aggregate.dtype))
        if aggregate.peak in nodes.live:
            for term, values in terms:
                peak = values.raised(peak, term.score)  # type: ignore[arg-type]
        else:
            peak = nodes.read(aggregate.peak, rows)
        assert isinstance(peak, Tensor)
        level = _level(peak)
        total = None if total is None else _rescaled(total, before, level)  # type: ignore[arg-type]
    for term, values in terms:
        total = _with_edges(values, aggregate, total, term, level)
    assert isinstance(total, Tensor)
    return total, peak  # type: ignore[return-value]


def _values_on(nodes: NodeValues, edges: Edges, rows: RowSet) -> EdgeValues:
    """A softmax's three aggregates share their edges, and so their scores."""
    # A cycle would keep every wiring's tensors until a full garbage collection, which is rare.
    return nodes.sets.once((edges, rows), lambda: EdgeValues(weakref.proxy(nodes), edges.among(slice(None), rows)))


def _with_edges(
    values: EdgeValues, aggregate: Aggregate, total: Staged | None, term: Term, level: Staged | None
) -> Staged:
    if aggregate.reduce == "sum":
        return values.added_to(total, term, level)
    assert total is not None
    assert term.weight is not None
    return values.raised(total, term.weight)


def _split(nodes: NodeValues, term: Term, edges: Edges) -> list[Edges]:
    """Those that read no live row, those that read one at the far end, and those that read one at the near end only.

    The last send rows that need no gradient.
    """
    near, far = (nodes.live_rows(term.reads(end)) for end in (edges.end, 1 - edges.end))
    if not (len(near) or len(far)):
        return [edges]

    def parts() -> list[Edges]:
        from_live, into_live = far.locate(edges.far) >= 0, (nodes.sets.places(edges.rows, near) >= 0)[edges.owner]
        return [
            edges.among(np.flatnonzero(each)) for each in (~from_live & ~into_live, from_live, into_live & ~from_live)
        ]

    return nodes.sets.once((edges, near, far), parts)


def _level(peak: Tensor) -> Tensor:
    """What scores count from: the highest, or zero where there is none."""
    return peak.masked_fill(peak == lowest(peak.dtype), 0)


def _rescaled(total: Tensor, peak: Tensor, level: Tensor) -> Tensor:
    return total * (peak - level).exp_()
