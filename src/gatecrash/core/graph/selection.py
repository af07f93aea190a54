"""Between the user's names for nodes and node numbers."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, Nodes, distinct, node_numbers
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph

EVERY = "*"
type Selection = Nodes | Sequence[str] | Mapping[str, Nodes | Sequence[str]]
"""Node numbers, a boolean mask over all nodes, or strings, which are the user's own ids.

With types, an id is the labelled type's, unless it is written `type:id`, and `type:*` is all of a type. A mapping gives
each type's own numbers, mask or ids, or `"*"`.
"""


def node_numbers_of(graph: Graph, names: Iterable[str | int]) -> Ints:
    """The nodes with these ids, in the order given. In a graph without ids, a node's id is its number."""
    words = [names] if isinstance(names, str) else [str(name) for name in names]
    numbers: dict[str, int] = {}
    for prefix, nodes in _id_spaces(graph).items():
        wanted = {word.removeprefix(prefix) for word in words if word.startswith(prefix)}
        numbers = {prefix + name: node for name, node in _found(graph, wanted, nodes).items()} | numbers
    if unknown := [word for word in words if word not in numbers]:
        more = f" and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        hint = f"The graph has no ids of its own, and its nodes are 0 to {len(graph.scored_nodes) - 1}."
        hint = hint if graph.node_ids is None else f"The graph's ids look like {graph.node_ids[0]!r}."
        hint += " Write those of another type as type:id." * (len(_id_spaces(graph)) > 1)
        raise InputError(f"Unknown node {unknown[0]!r}{more}. {hint}")
    return np.array([numbers[word] for word in words], dtype=np.int64)


def ids_of(graph: Graph, nodes: Ints) -> list[str]:
    """The user's ids of these real nodes."""
    names = [str(node) if graph.node_ids is None else graph.node_ids[node] for node in nodes.tolist()]
    if graph.types is None or not graph.types.is_hetero:
        return names
    for number, each in enumerate(graph.types.nodes):
        places = np.flatnonzero(graph.node_type[nodes] == number)
        own = np.searchsorted(graph.nodes_of(number), nodes[places])
        for place, local in zip(places, own, strict=True) if number != graph.types.labelled else ():
            names[place] = f"{each.name}:{local if graph.node_ids is None else names[place]}"
    return names


def select(graph: Graph, nodes: Selection, what: str) -> Ints:
    """Sorted, distinct node numbers."""
    if not isinstance(nodes, Iterable):
        raise InputError(f"{what} must be a list of nodes or a mask, not {nodes!r}.")
    if isinstance(nodes, Mapping):
        parts = [_within(graph, name, some, what) for name, some in nodes.items()]
        return distinct(np.concatenate([np.empty(0, dtype=np.int64), *parts]))
    # Iterating over a tensor first splits all of it.
    if not isinstance(nodes, Tensor) and isinstance(next(iter(nodes), None), str):
        words = [nodes] if isinstance(nodes, str) else [str(word) for word in nodes]
        whole = {word: word[:-2] for word in words if graph.types is not None and word.endswith(f":{EVERY}")}
        named = node_numbers_of(graph, (word for word in words if word not in whole))
        return distinct(np.concatenate([named, *map(graph.nodes_of, whole.values())]))
    if graph.types is not None and getattr(nodes, "dtype", None) in (torch.bool, np.bool_):
        # The labelled type comes first, so its masks serve as they are.
        return node_numbers(nodes, min(graph.num_nodes, len(graph.scored_nodes), key=lambda n: n != len(nodes)), what)  # type: ignore[arg-type]
    return node_numbers(nodes, graph.num_nodes, what)


def _within(graph: Graph, node_type: str, some: Nodes | Sequence[str], what: str) -> Ints:
    nodes = graph.nodes_of(str(node_type))
    if not isinstance(some, Iterable):
        raise InputError(f'{what} must give a list of nodes, a mask or "{EVERY}" for {node_type!r}, not {some!r}.')
    if not isinstance(some, Tensor) and isinstance(next(iter(some), None), str):
        return select(graph, [f"{node_type}:{name}" for name in ([some] if isinstance(some, str) else some)], what)
    return nodes[node_numbers(some, len(nodes), f"{what}[{node_type!r}]")]


def _id_spaces(graph: Graph) -> dict[str, Ints]:
    """From a prefix to the nodes whose ids may follow it."""
    typed = {f"{each.name}:": graph.nodes_of(n) for n, each in enumerate(graph.types.nodes if graph.types else ())}
    return {"": graph.scored_nodes, **typed}


def _found(graph: Graph, wanted: set[str], nodes: Ints) -> dict[str, int]:
    if graph.node_ids is None or not wanted:
        places = (word for word in wanted if word.isdecimal() and len(word) < 20)
        return {word: int(nodes[int(word)]) for word in places if int(word) < len(nodes)}
    is_among = np.zeros(graph.num_nodes, dtype=bool)
    is_among[nodes] = True
    return {name: number for number, name in enumerate(graph.node_ids) if name in wanted and is_among[number]}
