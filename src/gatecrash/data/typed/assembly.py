"""The last step of every reader of types: from each type's arrays to a `Graph`, by way of a `HeteroData`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from torch_geometric.data import HeteroData

from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.graph import limits
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.flattening import EDGE_FIELDS
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.core.graph.graph import MASKS, Graph
from gatecrash.core.graph.split_fields import Split
from gatecrash.data.edges import Edges, edge_floats
from gatecrash.data.mapping import as_tensor
from gatecrash.data.reading import Options
from gatecrash.data.typed.relations import Key, tidy_relations
from gatecrash.data.wording import listing

NODE_TYPE = "node"
"""For nodes whose type has no name."""


@dataclass(frozen=True)
class NodeSet:
    """The nodes of one type."""

    size: int
    x: Floats | None = None
    ids: Sequence[str] | None = None
    columns: tuple[Column, ...] = ()


@dataclass(frozen=True)
class Classes:
    """The labels and the split, under the labelled type's own numbers."""

    node_type: str
    y: Ints
    names: tuple[str, ...] = ()
    split: Split | None = None


def assemble_typed(
    nodes: Mapping[str, NodeSet],
    relations: Mapping[Key, Edges],
    classes: Classes | None,
    options: Options,
    notes: list[str],
) -> Graph:
    limits.require_at_most(len(relations), limits.MAX_RELATIONS, "relations")
    data = HeteroData()
    for name, each in nodes.items():
        data[name].update({"num_nodes": each.size} if each.x is None else {"x": as_tensor(each.x)})
    if bare := [name for name, each in nodes.items() if each.x is None]:
        notes.append(f"Without features: {listing(bare)}.")
    sizes = {name: each.size for name, each in nodes.items()}
    tidied = tidy_relations(relations, sizes, options, notes)
    for key, edges in tidied.items():
        data[key].edge_index = as_tensor(np.stack([edges.source, edges.target]))
        for field, values in zip(EDGE_FIELDS, (edges.weight, edges.attributes), strict=True):
            if values is not None:
                data[key][field] = as_tensor(edge_floats(values))
    if classes is not None:
        # The labels come later, since a type may have fewer nodes than there are classes.
        data[classes.node_type].update(dict(zip(MASKS, classes.split or (), strict=False)))

    graph = as_graph(data, classes.node_type if classes else None)
    assert graph.types is not None
    named = (replace(each, columns=tidied[graph.types.key(r)].columns) for r, each in enumerate(graph.types.relations))
    types = replace(
        graph.types,
        nodes=tuple(replace(each, columns=nodes[each.name].columns) for each in graph.types.nodes),
        relations=tuple(named),
    )
    ordered, y = [nodes[each.name] for each in types.nodes], graph.y.clone()
    if classes is not None:
        y[: len(classes.y)] = as_tensor(classes.y)
    return replace(
        graph,
        y=y,
        types=types,
        class_names=classes.names if classes else (),
        columns=ordered[0].columns if len(nodes) == 1 else (),
        node_ids=tuple(chain.from_iterable(each.ids or () for each in ordered)) or None,
        notes=tuple(dict.fromkeys(notes)),
    )
