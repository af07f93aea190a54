"""Doubts about stored values that follow from the graph. Fake nodes would change them, and an audit cannot."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain

import torch
from torch import Tensor

from gatecrash.core.agreement import REPEATABLE, agree, attempt
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import Derivation, Graph
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.rows import features_named
from gatecrash.core.threat.threat import STATIC_EDGES, Threat
from gatecrash.data.derived import derived_edge_values, derived_features
from gatecrash.data.wording import quote
from gatecrash.models.adapter.classifier import Classifier

MOST_TRIED_ALONE, MOST_NAMED = 8, 12
DECLARE = "or declare with --static (in Python, Threat(static=...)) that the values are fixed in fact."


def of_stored_values(model: Classifier, graph: Graph, threat: Threat) -> Iterator[str]:
    declared = [found for name in threat.static if name not in STATIC_EDGES for found in features_named(graph, name)]
    sources = {
        (number, feature): source
        for (number, feature), source in _derived(graph).items()
        if not any(number == kind and column.start <= feature < column.stop for kind, column in declared)
    }
    clean = cache(lambda: model(joined(graph.x), joined(graph.edge_index)))

    def reads(features: list[tuple[int, int]]) -> bool:
        """A model may leave a stored column aside, or compute it again."""
        x = joined(graph.x)
        for number, feature in features:
            nodes = graph.nodes_of(number)
            x[nodes, feature] = x[nodes, feature].roll(len(nodes) // 2, 0)
        return _differs(lambda: model(x, joined(graph.edge_index)), clean())

    if sources and model.builtin is None:
        groups = [[feature] for feature in sources] if len(sources) <= MOST_TRIED_ALONE else [list(sources)]
        sources = {feature: sources[feature] for group in groups if reads(group) for feature in group}
    if sources:
        named = [
            f"{_name(graph, number, feature)} ({words}{'' if source is None else _of(graph, number, source)})"
            for (number, feature), (words, source) in sources.items()
        ]
        rest = f" and {len(named) - MOST_NAMED:,} more" * (len(named) > MOST_NAMED)
        yield (
            f"Stored columns follow from the graph: {', '.join(named[:MOST_NAMED])}{rest}. Fake nodes would change "
            f"them, but they were not computed again. Compute them in a Pipeline (--transform), {DECLARE}"
        )
    for name in derived_edge_values(graph) if model.reads_edge_values else ():
        if name not in threat.static and _reads_edge_values(model, graph, clean()):
            yield (
                f"The stored {name} is normalised by the graph's degrees. Fake edges would change it, but it was not "
                f"computed again. Normalise in a Pipeline (--transform), {DECLARE}"
            )


def _derived(graph: Graph) -> dict[tuple[int, int], Derivation]:
    """By node type and feature. A column may follow from all of a type's edges, or from one relation's."""
    if graph.types is None or not graph.has_schema:
        return {(0, feature): how for feature, how in derived_features(graph).items()}
    found: dict[tuple[int, int], Derivation] = {}
    for number, kind in enumerate(graph.types.nodes):
        links, nodes = graph.types.links_of(number), stream(0, "derived").permutation(graph.nodes_of(number))
        parts = (graph.with_edges(torch.isin(graph.edge_type, torch.tensor(link))) for link in links if len(links) > 1)  # type: ignore[arg-type]
        for part in chain([graph], parts) if kind.width else ():
            found |= {(number, k): how for k, how in derived_features(part, nodes).items() if k < kind.width}
    return dict(sorted(found.items()))


def _reads_edge_values(model: Classifier, graph: Graph, clean: Tensor) -> bool:
    call = model.runner.call
    rolled = {k: v.roll(len(v) // 2, 0) if v.is_floating_point() else v for k, v in call.edge_values.items()}
    runner = replace(model.runner, call=replace(call, edge_values=rolled))
    return _differs(lambda: model.run_by(runner, joined(graph.x), joined(graph.edge_index)), clean)


def _differs(scores: Callable[[], Tensor], clean: Tensor) -> bool:
    with attempt():
        return not agree(scores(), clean, REPEATABLE)
    return True


def _of(graph: Graph, node_type: int, source: int) -> str:
    """With several types, the neighbours may be of any."""
    is_one_type = graph.types is None or len(graph.types.nodes) == 1
    return f" of {_name(graph, node_type, source) if is_one_type else f'their column {source}'}"


def _name(graph: Graph, node_type: int, feature: int) -> str:
    own = graph.types.nodes[node_type] if graph.types and len(graph.types.nodes) > 1 else None
    unnamed, prefix = Column("", feature, feature + 1), "" if own is None else f"{own.name}."
    column = next((each for each in (own or graph).columns if each.start <= feature < each.stop), unnamed)
    if column is unnamed:
        return f"column {prefix}{feature}"
    return quote(prefix + column.name) + f"[{feature - column.start}]" * (column.stop - column.start > 1)
