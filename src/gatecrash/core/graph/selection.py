"""Between the user's names for nodes and node numbers."""

from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Ints, Nodes, distinct, node_numbers
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph

Selection = Nodes | Sequence[str]
"""Node numbers, a boolean mask over all nodes, or strings, which are the user's own ids."""


def node_numbers_of(graph: Graph, names: Iterable[str | int]) -> Ints:
    """The nodes with these ids, in the order given. In a graph without ids, a node's id is its number."""
    words = [names] if isinstance(names, str) else [str(name) for name in names]
    if graph.node_ids is None:
        last = graph.num_nodes - 1
        numbers = {word: int(word) for word in words if word.isdecimal() and len(word) < 20 and int(word) <= last}
        hint = f"The graph has no ids of its own, and its nodes are 0 to {last}."
    else:
        wanted = set(words)
        numbers = {name: number for number, name in enumerate(graph.node_ids) if name in wanted}
        hint = f"The graph's ids look like {graph.node_ids[0]!r}."
    unknown = [word for word in words if word not in numbers]
    if unknown:
        more = f" and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        raise InputError(f"Unknown node {unknown[0]!r}{more}. {hint}")
    return np.array([numbers[word] for word in words], dtype=np.int64)


def ids_of(graph: Graph, nodes: Ints) -> list[str]:
    """The user's ids of these real nodes."""
    return [str(node) if graph.node_ids is None else graph.node_ids[node] for node in nodes.tolist()]


def select(graph: Graph, nodes: Selection, what: str) -> Ints:
    """Sorted, distinct node numbers."""
    if not isinstance(nodes, Iterable):
        raise InputError(f"{what} must be a list of nodes or a mask, not {nodes!r}.")
    # Iterating over a tensor first splits all of it.
    if not isinstance(nodes, Tensor) and isinstance(next(iter(nodes), None), str):
        return distinct(node_numbers_of(graph, nodes))
    return node_numbers(nodes, graph.num_nodes, what)  # type: ignore[arg-type]
