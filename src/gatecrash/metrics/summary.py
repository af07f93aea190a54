"""A graph in figures."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gatecrash.core.arrays import Ints, distinct, row_blocks
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import SPLITS, Graph
from gatecrash.core.graph.types import NO_RELATION, LinkType


@dataclass(frozen=True)
class GraphSummary:
    """With types, the figures on features leave out the padding, and `features` is the widest type's."""

    name: str
    nodes: int
    edges: int
    features: int
    classes: int
    both_directions: bool
    self_loops: int
    isolated_nodes: int
    max_degree: int
    feature_range: tuple[float, float]
    non_zero_share: float
    class_sizes: dict[str, int]
    unlabelled: int
    splits: dict[str, int]
    fingerprint: str
    repeated_edges: int
    edge_weights: bool
    edge_attributes: int
    edge_columns: list[dict[str, Any]]
    columns: list[dict[str, Any]]
    notes: list[str]
    node_types: list[dict[str, Any]]
    relations: list[dict[str, Any]]


def summarise(graph: Graph) -> GraphSummary:
    nodes, labels = np.arange(graph.num_nodes), graph.y.numpy()
    degree = np.maximum(graph.incoming.degree(nodes), graph.outgoing.degree(nodes))
    sizes = np.bincount(labels[labels >= 0], minlength=graph.num_classes)
    node_types = _node_types(graph)
    width = graph.types.width if graph.types else graph.num_features
    values = sum(each["nodes"] * each["features"] for each in node_types) if node_types else graph.x.numel()
    return GraphSummary(
        name=graph.name,
        nodes=graph.num_nodes,
        edges=graph.num_edges,
        features=width,
        classes=graph.num_classes,
        both_directions=graph.is_symmetric,
        self_loops=int(graph.self_loops.sum()),
        isolated_nodes=int((degree == 0).sum()),
        max_degree=int(degree.max()),
        feature_range=_feature_range(graph),
        non_zero_share=sum(graph.feature_profile.non_zeros[:width]) / max(values, 1),
        class_sizes=dict(zip(graph.class_names, sizes.tolist(), strict=True)),
        unlabelled=int((labels[graph.scored_nodes] < 0).sum()),
        splits={split: len(getattr(graph, split)) for split in SPLITS},
        fingerprint=graph.fingerprint,
        repeated_edges=_repeated_edges(graph),
        edge_weights=graph.edge_weight is not None,
        edge_attributes=0 if graph.edge_attr is None else graph.edge_attr.shape[1:].numel(),
        columns=[_described(column) for column in graph.columns],
        edge_columns=[_described(column) for column in graph.edge_columns],
        notes=list(graph.notes),
        node_types=node_types,
        relations=_relations(graph),
    )


def _repeated_edges(graph: Graph) -> int:
    """Two relations may join the same pair without repeating each other."""
    if graph.edge_type is None or not graph.structure.repeated_edges:
        return graph.structure.repeated_edges
    source, target = graph.edge_index.numpy()
    loops = (graph.edge_type.numpy() * graph.num_nodes + source)[source == target]
    return graph.repeated_links + len(loops) - len(distinct(loops))


def _feature_range(graph: Graph) -> tuple[float, float]:
    if graph.types is None:
        return graph.feature_range
    bounds: list[float] = []
    for number, each in enumerate(graph.types.nodes):
        nodes = graph.nodes_of(number)
        for rows in row_blocks(len(nodes), graph.num_features) if each.width and len(nodes) else ():
            bounds += map(float, graph.rows(nodes[rows])[:, : each.width].aminmax())
    return min(bounds, default=0.0), max(bounds, default=0.0)


def _node_types(graph: Graph) -> list[dict[str, Any]]:
    if (types := graph.types) is None:
        return []
    has_label = graph.y.numpy() >= 0
    return [
        {
            "name": each.name,
            "nodes": len(nodes := graph.nodes_of(number)),
            "features": each.width,
            "labelled": int(has_label[nodes].sum()),
            "columns": [_described(column) for column in each.columns],
        }
        for number, each in enumerate(types.nodes)
    ]


def _relations(graph: Graph) -> list[dict[str, Any]]:
    """Each with its reverse, which has no entry of its own. Links are distinct, and self-loops are none."""
    if (types := graph.types) is None or graph.edge_type is None:
        return []

    def least_and_most(ends: Ints, node_type: int) -> tuple[int, int]:
        links = np.bincount(ends, minlength=graph.num_nodes)[graph.nodes_of(node_type)]
        return int(links.min()), int(links.max())

    found = []
    for number, each in enumerate(types.relations):
        if types.stated(LinkType(number, each.reverse)) != number:
            continue
        source, target = graph.edge_index.numpy()[:, graph.edge_type.numpy() == number]
        source, target = np.divmod(distinct((source * graph.num_nodes + target)[source != target]), graph.num_nodes)
        found.append(
            {
                **dict(zip(("source", "name", "target"), types.key(number), strict=True)),
                "reverse": None if each.reverse == NO_RELATION else types.relations[each.reverse].name,
                "columns": [_described(column) for column in each.columns],
                "symmetric": each.reverse == number,
                "links": len(source) // (2 if each.reverse == number else 1),
                "source_links": least_and_most(source, each.source),
                "target_links": least_and_most(target, each.target),
            }
        )
    return found


def _described(column: Column) -> dict[str, object]:
    return {name: value for name, value in asdict(column).items() if name != "gaps"}
