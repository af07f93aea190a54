"""Where in a model's output its scores are."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.models.adapter import refusals as adapters
from gatecrash.models.adapter.call import Call

Keys = tuple[Any, ...]
MOST_PARTS = 32
"""A longer list holds the rows themselves."""


def find_scores(output: object, call: Call, graph: Graph) -> tuple[Keys, list[str]]:
    """The keys of the only part that can be the scores, and a note if there were other parts."""
    count = len(graph.scored_nodes) if call.splits_types else graph.num_nodes
    scored, *others = [each.name for each in call.types.nodes] if call.types and call.splits_types else [None]
    if isinstance(output, Mapping) and output and set(output) <= set(others):
        raise InputError(f"The model returns scores for {', '.join(output)}, but not for {scored}.")
    parts = {keys: part for keys, part in _parts(output) if set(keys).isdisjoint(others)}
    faults = {keys: _fault(part, graph, count) for keys, part in parts.items()}
    fitting = [keys for keys, fault in faults.items() if fault is None]
    if len(fitting) > 1:
        raise adapters.for_parts(list(map(subscripts, fitting)))
    if fitting:
        note = f"The model returns several things. Only {subscripts(fitting[0])} can be its scores."
        return fitting[0], [note] * (len(parts) > 1)
    if len(faults) == 1:
        raise InputError(*faults.values())
    found = "; ".join(f"{subscripts(keys)}, {_described(part)}" for keys, part in parts.items()) or "nothing"
    raise InputError(
        f"The model must return a score for each of {count:,} nodes and {graph.num_classes} classes, not: {found}."
    )


def check_width(width: int, graph: Graph) -> None:
    if fault := _wrong_width(width, graph):
        raise InputError(fault)


def subscripts(keys: Keys) -> str:
    return "".join(f"[{key!r}]" for key in keys)


def _parts(output: object, keys: Keys = ()) -> Iterator[tuple[Keys, object]]:
    if isinstance(output, Mapping):
        members = list(output.items())
    elif isinstance(output, tuple | list) and len(output) <= MOST_PARTS:
        members = list(enumerate(output))
    else:
        members = []
        yield keys, output
    for key, member in members:
        yield from _parts(member, (*keys, key))


def _fault(part: object, graph: Graph, count: int) -> str | None:
    if not isinstance(part, Tensor) or part.dim() not in (1, 2) or len(part) != count:
        return f"The model must return one row for each of {count:,} nodes, not {_described(part)}."
    if not part.is_floating_point():
        return f"The model must return a score for each class, not {part.dtype} values."
    return _wrong_width(part[0].numel(), graph)


def _wrong_width(width: int, graph: Graph) -> str | None:
    # A class that no labelled node has may still be among the unlabelled ones.
    may_hide_classes = width > graph.num_classes and bool((graph.y[graph.scored_nodes] < 0).any())
    if max(width, 2) in (max(graph.num_classes, 2), len(graph.used_classes)) or may_hide_classes:
        return None
    return f"The model gives {width:,} scores for a node, but the graph has {graph.num_classes} classes."


def _described(part: object) -> str:
    return f"shape {tuple(part.shape)}" if isinstance(part, Tensor) else f"a {type(part).__name__}"
