"""A graph from a node table and an edge table, whatever the order of their rows."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.data.assembly import assemble
from gatecrash.data.reading import Options
from gatecrash.data.tables import roles
from gatecrash.data.tables.direction import depends_on_direction
from gatecrash.data.tables.feature_ids import read_feature_file
from gatecrash.data.tables.features import encode, join
from gatecrash.data.tables.ids import sorted_by_id
from gatecrash.data.tables.links import other_inputs, read_edges
from gatecrash.data.text.cells import Table, plain_name
from gatecrash.data.text.labels import read_classes, read_split, refuse_split_as_feature
from gatecrash.data.wording import count, listing


def from_tables(
    nodes: Table,
    edges: Table,
    options: Options,
    notes: list[str],
    *,
    ends: tuple[int, int] | None = None,
    feature_file: Path | None = None,
    label_names: Sequence[str] = roles.LABEL_NAMES,
) -> Graph:
    """`ends` are the edge table's columns of sources and targets, if the caller knows them."""
    if repeated := [name for name, times in Counter(nodes.headers).items() if times > 1]:
        raise InputError(f"{nodes.name} has more than one column named {listing(repeated)}.")
    if not len(nodes.fetch(0).codes):
        raise InputError(f"{nodes.name} has no rows.")
    if not len(edges.fetch(0).codes):
        raise InputError(f"There are no edges in {edges.name}.")
    id_column = roles.find_id(nodes, edges, options) if options.id is None else nodes.find(options.id, "--id")
    ids = nodes.fetch(id_column)
    question = None
    if ends is None:
        ends, question = roles.find_ends(edges, ids, options)
    roles.check_id_spaces(nodes, id_column, edges, ends)
    if question and options.directed:
        raise InputError(question)
    nodes, numbering = sorted_by_id(nodes, id_column, lambda word: any(word in edges.fetch(end) for end in ends))
    notes.append(
        f"Nodes: {count(len(numbering), 'row')} of {nodes.name}, sorted by their ids in {nodes.names([id_column])}."
    )

    ignored, ignored_in_edges = _ignored(nodes, edges, options.ignore, notes)
    label = nodes.find(options.label, "--label") if options.label else None
    if label == id_column:
        raise InputError(f"{nodes.place(id_column)} cannot hold both the ids and the classes.")
    free = [column for column in range(len(nodes.headers)) if column not in (id_column, label, *ignored)]
    split, split_columns = read_split(nodes, free, notes)
    free = [column for column in free if column not in split_columns]
    if options.label is None:
        label = roles.find_label(nodes, free, label_names)

    labels, class_names = np.full(len(numbering), -1), tuple[str, ...]()
    if label is not None:
        notes.append(f"Classes come from {nodes.names([label])}.")
        labels, class_names = read_classes(nodes.fetch(label), nodes.place(label), notes)
    free = [column for column in free if column != label]
    if split is None and label is not None:
        refuse_split_as_feature(nodes, free)
    blocks = encode(nodes, _wanted(nodes, free, options, notes), [labels], notes)
    x, columns = join([*blocks, read_feature_file(feature_file, numbering, notes)] if feature_file else blocks)
    if len(columns) > 1:
        order_of_columns = listing((column.name for column in columns), 5)
        notes.append(f"Features are in the file's order, which your own model must expect: {order_of_columns}.")
    at_ends = (numbering, numbering), (labels, labels)
    graph = assemble(
        len(numbering),
        read_edges(edges, ends, *at_ends, ignored_in_edges, options.allow_unknown_ids, notes),
        x,
        labels,
        options=options,
        notes=notes,
        split=split,
        node_ids=numbering.ids,
        class_names=class_names,
        columns=columns,
        other_inputs=other_inputs(edges, [*ends, *ignored_in_edges]),
    )
    if question and depends_on_direction(graph):
        raise InputError(question)
    return graph


def _wanted(nodes: Table, free: list[int], options: Options, notes: list[str]) -> list[int]:
    """The others are not read, so that no note or error is about their cells."""
    wanted = [
        column for column in free if {nodes.headers[column], plain_name(nodes.headers[column])} & {*options.columns}
    ]
    if not wanted:
        return free
    if rest := [column for column in free if column not in wanted]:
        notes.append(f"Dropped the columns that --columns does not name: {nodes.names(rest)}.")
    return wanted


def _ignored(nodes: Table, edges: Table, names: Sequence[str], notes: list[str]) -> tuple[list[int], list[int]]:
    """The columns to ignore in each table. A name that the node table lacks may be the edge table's."""
    found: dict[Table, list[int]] = {nodes: [], edges: []}
    for entry in names:
        for name in [entry] if nodes.matches(entry) or edges.matches(entry) else entry.split(","):
            table = edges if edges.matches(name) and not nodes.matches(name) else nodes
            found[table].append(table.find(name, "--ignore"))
    notes.extend(f"Ignored, as asked: {table.names(found[table])} of {table.name}." for table in found if found[table])
    return found[nodes], found[edges]
