"""Which files of a folder are the node table, the edge table and the features."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.data.reading import Options, unread_files, visible_entries
from gatecrash.data.tables.ends import asked_ends, named_ends, refuse_unused_ends
from gatecrash.data.tables.feature_ids import lists_feature_ids
from gatecrash.data.tables.files import SUFFIXES, TableCache, header_files, read_table, table_suffix
from gatecrash.data.tables.graph import from_tables
from gatecrash.data.tables.joins import beside_matrix, with_features
from gatecrash.data.tables.roles import ID_NAMES, SeveralTypesError, find_id
from gatecrash.data.tables.screening import by_name, is_index_header, saved_index
from gatecrash.data.text.cells import Table, is_unnamed
from gatecrash.data.text.numbers import is_plain_number
from gatecrash.data.wording import listing

EDGE_WORDS = {"edge", "edges", "edgelist", "link", "links", "rel", "rels", "relationships", "relations", "cites"}
NODE_WORDS = {"node", "nodes", "nodelist", "vertex", "vertices", "content"}
FEATURE_WORDS = {"feature", "features"}
PROSE_WORDS = {"readme", "license", "licence", "citing"}


def table_files(folder: Path) -> list[Path]:
    files = [path for path in visible_entries(folder) if path.is_file()]
    tables = [path for path in files if table_suffix(path) in SUFFIXES and not name_words(path) & PROSE_WORDS]
    return [path for path in tables if path not in header_files(tables).values()]


def read_beside_matrix(table: Path, matrix: Path, options: Options) -> Graph:
    options.refuse_ends(matrix.name)
    notes: list[str] = []
    graph = from_tables(*beside_matrix(read_table(table, notes), matrix, options, notes), notes, ends=(0, 1))
    return noting_unread(graph, [table, matrix])


def read_tables(folder: Path, options: Options, cache: TableCache) -> Graph:
    files = table_files(folder)
    edge_file = _one(_edge_files(files, options, cache), "edge", files)
    rest = [path for path in files if path != edge_file]
    long_form = [path for path in _called(rest, FEATURE_WORDS) if len(rest) > 1]
    rest = [path for path in rest if path not in long_form] or rest
    node_file = _one(_called(rest, NODE_WORDS) or rest, "node", files)
    feature_file = _feature_file(folder, [path for path in long_form if path != node_file])

    notes: list[str] = []
    if table_suffix(node_file) == ".content":
        nodes = _linqs(read_table(node_file, notes, is_header=lambda _: False))
        options = replace(options, id=options.id or "id", label="class" if options.label is None else options.label)
    else:
        nodes = cache.read(node_file, notes)
    if "." in (options.label or "") and not nodes.matches(options.label or ""):
        raise SeveralTypesError(f"--label names a type, and {nodes.name} has no such column.")
    cache.clear()
    edges = edge_table(edge_file, partial(_is_header, nodes), notes)
    refuse_unused_ends([edges], options.ends)
    read = list(filter(None, [node_file, edge_file, feature_file]))
    if feature_file is not None and not lists_feature_ids(feature_file):
        id_column = _id_of_some_nodes(nodes, edges, options) if options.id is None else nodes.find(options.id, "--id")
        nodes, feature_file = with_features(nodes, id_column, feature_file, notes), None
        options = replace(options, id=nodes.headers[0])
    graph = from_tables(nodes, edges, options, notes, feature_file=feature_file)
    if "edge_type" in graph.other_inputs and len(read) == 2:
        hint = "The edges' types were not read as relations. For a typed graph, give --label as TYPE.COLUMN."
        graph = replace(graph, notes=(*graph.notes, hint))
    return noting_unread(graph, read)


def _id_of_some_nodes(nodes: Table, edges: Table, options: Options) -> int:
    """A table of classes may list too few of the nodes for the edges to show which column has their ids."""
    index = saved_index(nodes.headers) if len(nodes.headers) > 2 else set()
    own = [column for column in range(len(nodes.headers)) if column not in index]
    return own[0] if len(own) == 2 and by_name(nodes.headers[own[0]]) else find_id(nodes, edges, options)


def noting_unread(graph: Graph, read: list[Path]) -> Graph:
    folder = read[0].parent
    headers = [apart for table, apart in header_files(visible_entries(folder)).items() if table in read]
    return replace(graph, notes=(*graph.notes, *unread_files(folder, [*read, *headers])))


def name_words(path: Path) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", path.name)}


def _called(files: list[Path], words: set[str]) -> list[Path]:
    return [path for path in files if name_words(path) & words]


def _edge_files(files: list[Path], options: Options, cache: TableCache) -> list[Path]:
    """By name; else by header; else those that are not node tables by name or by a column of ids."""
    if named := _called(files, EDGE_WORDS):
        return named
    others = [path for path in files if path not in _called(files, NODE_WORDS | FEATURE_WORDS)]
    if len(others) == 1 < len(files):
        return others
    tables = {path: cache.read(path, []) for path in others}
    with_ends = [path for path, table in tables.items() if asked_ends(table, options.ends) or named_ends(table.headers)]
    return with_ends or [path for path, table in tables.items() if not table.called(ID_NAMES)]


def _one(found: list[Path], kind: str, files: list[Path]) -> Path:
    if len(found) == 1:
        return found[0]
    raise SeveralTypesError(f"Cannot tell which is the {kind} table: {listing(path.name for path in found or files)}.")


def _feature_file(folder: Path, tables: list[Path]) -> Path | None:
    """A file with `features` in its name, or JSON whose name the tables' names start with."""
    entries = visible_entries(folder)
    found = tables + [
        path
        for path in entries
        if path.suffix.lower() == ".json"
        and (name_words(path) & FEATURE_WORDS or any(other.name.startswith(f"{path.stem}_") for other in entries))
    ]
    if len(found) > 1:
        raise InputError(f"Cannot tell which is the feature table: {listing(path.name for path in found)}. Keep one.")
    return found[0] if found else None


def _linqs(table: Table) -> Table:
    return replace(table, headers=["id", *(f"word {word}" for word in range(len(table.headers) - 2)), "class"])


def _holds_weights(table: Table) -> bool:
    if not all(map(is_unnamed, table.headers)):
        return False
    if (values := table.numbers(2)) is not None and not np.isnan(values.max()):
        return True
    words = table.fetch(2).filled
    return bool(words) and all(map(is_plain_number, words))


def _is_header(nodes: Table, row: list[str]) -> bool:
    if named_ends(row) or is_index_header(row):
        return True
    if all(map(is_plain_number, row[:2])):
        return False
    columns = (column for column in range(len(nodes.headers)) if not nodes.holds_fractions(column))
    return not any(word in nodes.fetch(column) for column in columns for word in filter(None, row[:2]))


def edge_table(path: Path, is_header: Callable[[list[str]], bool], notes: list[str]) -> Table:
    table = read_table(path, notes, is_header=is_header)
    if table_suffix(path) == ".cites" and len(table.headers) == 2:
        # LINQS lists the cited paper first.
        return replace(table, headers=["target", "source"])
    if len(table.headers) == 3 and _holds_weights(table):
        notes.append(f"{path.name} has no header, so its columns were taken as source, target and weight.")
        return replace(table, headers=["source", "target", "weight"])
    return table
