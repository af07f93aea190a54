"""Edge lists as files give them, and as models are given them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Floats, Ints, distinct, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.core.graph.checks import needs_double
from gatecrash.core.graph.column import Column
from gatecrash.data.mapping import as_tensor
from gatecrash.data.spill import collect
from gatecrash.data.wording import count

DIRECTED = "Each edge keeps its direction: messages flow from source to target."
REPEATS_KEPT = "Repeated edges and self-loops were kept, as asked."


@dataclass(frozen=True)
class Edges:
    source: Ints
    target: Ints
    weight: Floats | None = None
    attributes: Floats | None = None
    columns: tuple[Column, ...] = ()

    def take(self, chosen: np.ndarray | slice) -> Edges:
        weight = None if self.weight is None else self.weight[chosen]
        attributes = None if self.attributes is None else self.attributes[chosen]
        return Edges(self.source[chosen], self.target[chosen], weight, attributes, self.columns)


def edge_floats(values: np.ndarray) -> Floats:
    """In float32, unless that would round a large value, such as a Unix time."""
    if (values.dtype == np.float32 and values.flags.c_contiguous) or not values.size:
        return values.astype(np.float32, copy=False)
    blocks = row_blocks(len(values), values[0].size)
    is_double = any(needs_double(as_tensor(values[rows].astype(np.float64))) for rows in blocks)
    return collect(np.ascontiguousarray(values[rows], np.float64 if is_double else np.float32) for rows in blocks)


def both_ways(source: Ints, target: Ints, num_nodes: int) -> Tensor:
    """Each linked pair once in each direction, sorted, without self-loops."""
    apart = source != target
    source, target = source[apart].astype(np.int64), target[apart].astype(np.int64)
    keys = distinct(np.concatenate([source * num_nodes + target, target * num_nodes + source]))
    return torch.from_numpy(np.stack(np.divmod(keys, num_nodes)))


def tidy(edges: Edges, num_nodes: int, directed: bool, notes: list[str]) -> Edges:
    """Sorted edges without self-loops or repeats and, unless directed, each with its reverse."""
    check_edges(edges, num_nodes)
    apart = edges.source != edges.target
    listed = _without_repeats(edges if apart.all() else edges.take(apart), num_nodes)
    result = listed if directed else _with_reverses(listed, num_nodes)
    notes += tidying_notes(edges, directed, int(apart.sum()), len(listed.source), len(result.source))
    return result


def with_repeats(edges: Edges, num_nodes: int, directed: bool, notes: list[str]) -> Edges:
    """Every listed edge, sorted. Unless directed, those whose reverse is nowhere listed get one each."""
    check_edges(edges, num_nodes)
    notes.append(REPEATS_KEPT)
    listed = len(edges.source)
    keys, mirrored = edges.source * num_nodes + edges.target, edges.target * num_nodes + edges.source
    lone = np.flatnonzero(~np.isin(mirrored, keys) & (not directed))
    keys, edges = np.concatenate([keys, mirrored[lone]]), edges.take(np.concatenate([np.arange(listed), lone]))
    notes += tidying_notes(edges.take(slice(listed)), directed, listed, listed, len(keys))
    order = np.lexsort([*reversed(_value_columns(edges)), keys])
    source, target = np.divmod(keys[order], num_nodes)
    return replace(edges.take(order), source=source, target=target)


def tidying_notes(given: Edges, directed: bool, links: int, distinct_links: int, final: int) -> list[str]:
    """From the numbers of edges without self-loops, without repeats too, and with their reverses."""
    notes = []
    if len(given.source) > links:
        notes.append(f"Dropped {count(len(given.source) - links, 'self-loop')}.")
    if links > distinct_links:
        which = "" if given.weight is None and given.attributes is None else ", keeping the one with the largest values"
        notes.append(f"Merged {count(links - distinct_links, 'repeated edge')}{which}.")
    if directed:
        notes.append(DIRECTED)
    if final > distinct_links:
        notes.append(f"Added the reverse of {count(final - distinct_links, 'edge')} to make all go both ways.")
    return notes


def check_edges(edges: Edges, num_nodes: int) -> None:
    for ends in (edges.source, edges.target):
        for node in (ends.min(initial=0), ends.max(initial=0)):
            if not 0 <= node < num_nodes:
                raise InputError(f"An edge names node {node:,}, but the nodes are 0 to {num_nodes - 1:,}.")
    for what, values in (("weights", edges.weight), ("attributes", edges.attributes)):
        if values is not None and len(values) != len(edges.source):
            raise InputError(f"There are {count(len(edges.source), 'edge')}, but {what} for {len(values):,}.")
        if values is not None and not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
            raise InputError(f"The edge {what} hold NaN or an infinite value.")


def _value_columns(edges: Edges) -> list[Floats]:
    return [
        *([] if edges.weight is None else [edges.weight]),
        *([] if edges.attributes is None else edges.attributes.T),
    ]


def _without_repeats(edges: Edges, num_nodes: int) -> Edges:
    keys = edges.source * num_nodes + edges.target
    if not (values := _value_columns(edges)):
        return Edges(*np.divmod(distinct(keys), num_nodes))
    # Choosing by value, not by position, gives the same graph whatever the order of the rows.
    order = np.lexsort([*(-value for value in reversed(values)), keys])
    return edges.take(order[np.unique(keys[order], return_index=True)[1]])


def _with_reverses(edges: Edges, num_nodes: int) -> Edges:
    if edges.weight is None and edges.attributes is None:
        return Edges(*both_ways(edges.source, edges.target, num_nodes).numpy())
    # A listed edge comes before any mirrored one, so each direction keeps its own values.
    keys = np.concatenate([edges.source * num_nodes + edges.target, edges.target * num_nodes + edges.source])
    keys, first = np.unique(keys, return_index=True)
    values = edges.take(first % max(len(edges.source), 1))
    source, target = np.divmod(keys, num_nodes)
    return replace(values, source=source, target=target)
