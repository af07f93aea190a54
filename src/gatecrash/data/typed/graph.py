"""A typed graph from one table for each node type and one for each relation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.data.reading import Options
from gatecrash.data.tables.features import encode, join
from gatecrash.data.tables.ids import Numbering, sorted_by_id
from gatecrash.data.tables.links import other_inputs, read_edges
from gatecrash.data.text.cells import Table
from gatecrash.data.text.labels import read_classes, read_split, refuse_split_as_feature
from gatecrash.data.typed.assembly import Classes, NodeSet, assemble_typed
from gatecrash.data.typed.edge_tables import EdgeTable
from gatecrash.data.typed.node_tables import NodeTable
from gatecrash.data.typed.relations import Key, title
from gatecrash.data.typed.roles import find_ignored, find_label
from gatecrash.data.wording import count, quote


def from_typed_tables(
    nodes: Mapping[str, NodeTable], edges: Mapping[Key, EdgeTable], options: Options, notes: list[str]
) -> Graph:
    tables: dict[str, Table] = {}
    numberings: dict[str, Numbering] = {}
    for name, each in nodes.items():
        tables[name], numberings[name] = _sorted(name, each, edges, notes)
    named = [*tables.items(), *((key[1], table) for key, (table, _) in edges.items())]
    ignored = find_ignored(named, options.ignore)
    said = (
        f"Ignored, as asked: {t.names(some)} of {t.name}." for (_, t), some in zip(named, ignored, strict=True) if some
    )
    notes += said
    free = {
        name: [column for column in range(len(tables[name].headers)) if column not in (each.id_column, *some)]
        for (name, each), some in zip(nodes.items(), ignored, strict=False)
    }

    labelled, label = find_label(tables, free, options.label)
    classes = None
    if labelled is not None:
        if label == nodes[labelled].id_column:
            raise InputError(f"{tables[labelled].place(label)} cannot hold both the ids and the classes.")
        classes, free[labelled] = _classes(
            labelled, tables[labelled], label, free[labelled], len(numberings[labelled]), notes
        )
    node_sets = {
        name: _node_set(table, numberings[name], free[name], classes if name == labelled else None, notes)
        for name, table in tables.items()
    }
    relations, others = {}, list[str]()
    for (key, (table, ends)), some in zip(edges.items(), ignored[len(nodes) :], strict=True):
        source, target = (classes.y if classes and name == labelled else None for name in key[::2])
        at_ends = (numberings[key[0]], numberings[key[2]]), (source, target)
        relations[key] = read_edges(table, ends, *at_ends, some, options.allow_unknown_ids, notes, title(key, edges))
        others += other_inputs(table, [*ends, *some])
    graph = assemble_typed(node_sets, relations, classes, options, notes)
    return replace(graph, other_inputs=tuple(dict.fromkeys(others)))


def _sorted(name: str, nodes: NodeTable, edges: Mapping[Key, EdgeTable], notes: list[str]) -> tuple[Table, Numbering]:
    def is_linked(word: str) -> bool:
        return any(word in table.fetch(end) for table, ends in edges.values() for end in ends)

    table, numbering = sorted_by_id(nodes.table, nodes.id_column, is_linked)
    notes.append(
        f"Nodes of {quote(name)}: {count(len(numbering), 'row')} of {table.name}, sorted by their ids in "
        f"{table.names([nodes.id_column])}."
    )
    return table, numbering


def _classes(
    name: str, table: Table, label: int | None, free: Sequence[int], size: int, notes: list[str]
) -> tuple[Classes, list[int]]:
    """With the columns that are left for features."""
    rest = [column for column in free if column != label]
    split, taken = read_split(table, rest, notes)
    y, names = np.full(size, UNLABELLED), tuple[str, ...]()
    if label is not None:
        if split is None:
            refuse_split_as_feature(table, rest)
        notes.append(f"Classes come from {table.names([label])} of {quote(name)}.")
        y, names = read_classes(table.fetch(label), table.place(label), notes)
    return Classes(name, y, names, split), [column for column in rest if column not in taken]


def _node_set(
    table: Table, numbering: Numbering, free: list[int], classes: Classes | None, notes: list[str]
) -> NodeSet:
    unused = [] if classes else read_split(table, free, [])[1]
    notes += [f"{table.place(column)} was left out: only the labelled type has a split." for column in unused]
    labels = [classes.y] if classes else []
    x, columns = join(encode(table, [column for column in free if column not in unused], labels, notes))
    return NodeSet(len(numbering), x, numbering.ids, columns)
