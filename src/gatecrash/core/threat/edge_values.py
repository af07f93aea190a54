"""The weight and attributes of a new edge that has none of its own."""

import math
from typing import Any

import torch
from torch import Tensor

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph

EdgeEntries = dict[str, Tensor]
"""For each of a graph's `edge_values`, the entries of some edges."""
FakeEdge = float | tuple[float, ...] | None
"""A fake edge's weight, its attributes, or the weight and then the attributes. None takes typical real ones."""


def fake_edge_values(graph: Graph, fake_edge: FakeEdge) -> EdgeEntries:
    """For each of the graph's `edge_values`, a fake edge's entry in each relation. What is not stated is typical."""
    parts: list[Any] = [slice(None)]
    if graph.types is not None and graph.edge_values:
        parts = [graph.edge_type == number for number in range(len(graph.types.relations))]
    rows = {name: torch.stack([typical(values[part]) for part in parts]) for name, values in graph.edge_values.items()}
    return rows | {name: entry.expand_as(rows[name]) for name, entry in stated_values(graph, fake_edge).items()}


def stated_values(graph: Graph, fake_edge: FakeEdge) -> EdgeEntries:
    """One entry for each field that `fake_edge` fixes."""
    if fake_edge is None:
        return {}
    if not (fields := graph.edge_values):
        raise InputError("fake_edge was given, but the graph's edges have neither weights nor attributes.")
    try:
        stated = torch.tensor(fake_edge, dtype=torch.float64).flatten()
    except (TypeError, ValueError) as error:
        raise InputError(f"fake_edge must be a number or a tuple of numbers, not {fake_edge!r}.") from error
    if not stated.isfinite().all():
        raise InputError("fake_edge holds NaN or an infinite value.")
    sizes = {name: math.prod(values.shape[1:]) for name, values in fields.items()}
    for names in (*([name] for name in fields), list(fields)):
        if sum(sizes[name] for name in names) == len(stated):
            parts = dict(zip(names, stated.split([sizes[name] for name in names]), strict=True))
            for name, part in parts.items():
                if not fields[name].is_floating_point() and not part.equal(part.round()):
                    raise InputError(f"fake_edge holds a fraction, but {name} holds whole numbers.")
            return {name: part.view(fields[name].shape[1:]).to(fields[name].dtype) for name, part in parts.items()}
    widths = " and ".join(f"{size} in {name}" for name, size in sizes.items())
    raise InputError(f"fake_edge holds {len(stated)} values, but a real edge has {widths}.")


def typical(values: Tensor) -> Tensor:
    """The real entry nearest to the medians. The medians themselves may be no real entry, as in a one-hot row."""
    if not len(values):
        return values.new_ones(values.shape[1:])
    flat = values.reshape(len(values), math.prod(values.shape[1:])).double()
    to_median, to_mean = ((flat - centre).abs().sum(1) for centre in (flat.median(0).values, flat.mean(0)))
    return values[to_mean.masked_fill(to_median > to_median.min(), torch.inf).argmin()]
