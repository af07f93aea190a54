"""Dense, signed features from any others."""

from dataclasses import replace

import torch

from gatecrash.core.errors import InputError, require_count
from gatecrash.core.graph.graph import Graph


def principal_components(graph: Graph, count: int) -> Graph:
    """The graph with its centred features projected on their first principal axes. No label is read.

    GRB's Cora and Citeseer have dense, signed features. These stand in for them where only the words are at hand.
    """
    require_count("components", count)
    if graph.has_schema:
        raise InputError("A typed graph has no principal components: each type has features of its own.")
    if count > graph.num_features:
        raise InputError(f"{graph.num_features:,} features have no {count:,} principal components.")
    centred = graph.x.double() - graph.x.double().mean(0)
    axes = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -count:].flip(1)
    # An axis's sign is the solver's choice. Its largest entry is made positive.
    axes *= axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    notes = (*graph.notes, f"Features are the first {count:,} principal components.")
    x = (centred @ axes).to(graph.x.dtype)
    return replace(graph, x=x, prescaled=False, integer_features=False, columns=(), origin=None, notes=notes)
