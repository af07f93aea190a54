"""A graph in figures."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gatecrash.core.graph.graph import SPLITS, Graph


@dataclass(frozen=True)
class GraphSummary:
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
    columns: list[dict[str, Any]]
    notes: list[str]


def summarise(graph: Graph) -> GraphSummary:
    nodes, labels = np.arange(graph.num_nodes), graph.y.numpy()
    degree = np.maximum(graph.incoming.degree(nodes), graph.outgoing.degree(nodes))
    sizes = np.bincount(labels[labels >= 0], minlength=graph.num_classes)
    return GraphSummary(
        name=graph.name,
        nodes=graph.num_nodes,
        edges=graph.num_edges,
        features=graph.num_features,
        classes=graph.num_classes,
        both_directions=graph.is_symmetric,
        self_loops=int(graph.self_loops.sum()),
        isolated_nodes=int((degree == 0).sum()),
        max_degree=int(degree.max()),
        feature_range=graph.feature_range,
        non_zero_share=sum(graph.feature_profile.non_zeros) / graph.x.numel(),
        class_sizes=dict(zip(graph.class_names, sizes.tolist(), strict=True)),
        unlabelled=int((labels < 0).sum()),
        splits={split: len(getattr(graph, split)) for split in SPLITS},
        fingerprint=graph.fingerprint,
        repeated_edges=graph.structure.repeated_edges,
        edge_weights=graph.edge_weight is not None,
        edge_attributes=0 if graph.edge_attr is None else graph.edge_attr.shape[1:].numel(),
        columns=[asdict(column) for column in graph.columns],
        notes=list(graph.notes),
    )
