"""A folder with a table for each node type and each relation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.data.reading import Options
from gatecrash.data.tables.direction import depends_on_direction
from gatecrash.data.tables.ends import named_ends, refuse_unused_ends
from gatecrash.data.tables.files import TableCache, table_stem
from gatecrash.data.tables.folder import EDGE_WORDS, NODE_WORDS, edge_table, name_words, noting_unread, table_files
from gatecrash.data.tables.graph import from_tables
from gatecrash.data.tables.screening import is_index_header
from gatecrash.data.text.cells import Table
from gatecrash.data.text.numbers import is_plain_number
from gatecrash.data.typed import edge_tables, node_tables
from gatecrash.data.typed.edge_tables import EdgeTable
from gatecrash.data.typed.graph import from_typed_tables
from gatecrash.data.typed.names import file_names, whole_of
from gatecrash.data.typed.node_tables import NodeTable
from gatecrash.data.typed.relations import UNNAMED, Key
from gatecrash.data.wording import listing, quote

_NAME_THE_ENDS = "pass its ends as --ends SOURCE,TARGET"


def read_typed_tables(folder: Path, options: Options, cache: TableCache) -> Graph:
    files, notes = table_files(folder), list[str]()
    names = file_names(files)
    node_parts, edge_files = [], {}
    for path in files:
        table, whole, words = cache.read(path, notes), whole_of(names[path]), name_words(path)
        name = whole or "_".join(names[path])
        is_edges, is_nodes = bool(words & EDGE_WORDS), bool(words & NODE_WORDS)
        ids = None if is_edges and not is_nodes else node_tables.find_ids(table, name, options, is_named_so=is_nodes)
        if ids is None:
            edge_files[path] = table
        else:
            node_parts.append((whole, list(node_tables.by_type(table, ids, name, options))))
    nodes = node_tables.merged(node_parts)
    _require_both(nodes, edge_files, files, options)

    edge_files = {path: _headed(path, table, nodes, notes) for path, table in edge_files.items()}
    refuse_unused_ends(list(edge_files.values()), options.ends)
    edge_parts, questions = list[tuple[Key, EdgeTable]](), dict[Key, str]()
    for path, table in edge_files.items():
        ends, question = edge_tables.find_ends(table, names[path], nodes, options)
        if question and options.directed:
            raise InputError(question)
        edge_parts += (parts := list(edge_tables.by_relation(table, ends, names[path], nodes, options)))
        # Between two types, a relation and its reverse hold the same whichever comes first.
        questions |= {key: question for key, _ in parts if question and key[0] == key[2]}
    edges = edge_tables.merged(edge_parts)
    _refuse_copies(edge_files, names, edges)
    graph = _graph(nodes, edges, options, notes)
    for key, question in questions.items():
        if depends_on_direction(graph, graph.types.names.relations.index(key) if graph.types else None):
            raise InputError(question)
    return noting_unread(graph, files)


def _graph(nodes: Mapping[str, NodeTable], edges: Mapping[Key, EdgeTable], options: Options, notes: list[str]) -> Graph:
    if len(nodes) == len(edges) == 1 and "." not in (options.label or ""):
        # A plain graph, in several parts.
        [only], [(table, ends)] = nodes.values(), edges.values()
        options = replace(options, id=only.table.headers[only.id_column])
        return from_tables(only.table, table, options, notes, ends=ends)
    for name, each in nodes.items():
        if not each.is_declared and not any(name in key[::2] for key in edges):
            raise InputError(
                f"No edge names a node of {each.table.name}. If it holds edges, {_NAME_THE_ENDS}. If it holds more "
                "columns of other nodes, join them to their table. Otherwise move it out of the folder."
            )
    return from_typed_tables(nodes, edges, options, notes)


def _require_both(
    nodes: Mapping[str, NodeTable], edges: Mapping[Path, Table], files: Sequence[Path], options: Options
) -> None:
    among = listing(path.name for path in files)
    if not nodes:
        raise InputError(f"Found no node table among {among}. Name its column of ids id, or pass that column to --id.")
    if not edges:
        raise InputError(f"Found no edge table among {among}. Put 'edges' in its name, or {_NAME_THE_ENDS}.")
    if options.id is not None and not any(each.table.matches(options.id) for each in nodes.values()):
        raise InputError(f"--id: no node table has a column {quote(options.id)}.")


def _refuse_copies(files: Collection[Path], names: Mapping[Path, list[str]], edges: Mapping[Key, EdgeTable]) -> None:
    """`edges.tsv` or `edges_old.csv` beside `edges.csv` is more likely a copy than a relation of its own."""
    for path in files:
        alike = [other.name for other in files if table_stem(other) == table_stem(path)]
        for key in (key for key in edges if key[1] == UNNAMED and not names[path] and edges[key][0].name == path.name):
            alike += [edges[other][0].name for other in edges if other[::2] == key[::2]]
        if len(set(alike)) > 1:
            raise InputError(
                f"Cannot tell which is the edge table: {listing(sorted(set(alike)))}. Keep one, or name each after "
                "its relation."
            )


def _headed(path: Path, table: Table, nodes: Mapping[str, NodeTable], notes: list[str]) -> Table:
    """Read again if what was taken for its header is an edge."""

    def is_header(row: list[str]) -> bool:
        ids = (each.ids for each in nodes.values())
        is_edge = all(map(is_plain_number, row[:2])) or any(word in cells for cells in ids for word in row[:2])
        return bool(named_ends(row)) or is_index_header(row) or not is_edge

    return table if is_header(table.headers) else edge_table(path, is_header, notes)
