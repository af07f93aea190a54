"""A folder as the Heterogeneous Graph Benchmark lays it out. Types and relations get the names that PyG gives them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.data import file_limits
from gatecrash.data.array_files import read_text
from gatecrash.data.edges import Edges
from gatecrash.data.reading import Options, reading, unread_files
from gatecrash.data.splits import stratified_split
from gatecrash.data.typed.assembly import Classes, NodeSet, assemble_typed
from gatecrash.data.typed.relations import UNNAMED, Key
from gatecrash.data.wording import quote

FILES = ("node.dat", "link.dat", "label.dat", "label.dat.test", "info.dat")
VALIDATION_SHARE = 0.2

Places = Mapping[int, tuple[str, int]]
"""For each id, the node's type and its number within that type."""


def is_hgb(folder: Path) -> bool:
    return all((folder / name).is_file() for name in FILES[:2])


def read_hgb(folder: Path, options: Options) -> Graph:
    options.refuse("HGB's layout", "id", "label", "ignore", "allow_unknown_ids", "columns", "ends")
    node_file, link_file, train_file, test_file, info_file = paths = [folder / name for name in FILES]
    notes = ["Read as HGB's layout.", *unread_files(folder, paths)]
    info = _info(info_file, notes)
    nodes = _nodes(node_file, info.get("node.dat", {}).get("node type", {}))
    places = {int(node): (name, n) for name, each in nodes.items() for n, node in enumerate(each.ids or ())}
    if len(places) < sum(each.size for each in nodes.values()):
        raise InputError("node.dat repeats an id. Give each node one row.")
    relations = _relations(link_file, places, info.get("link.dat", {}).get("link type", {}))
    classes = _classes([train_file, test_file], nodes, places, info.get("label.dat", {}).get("node type", {}), notes)
    return assemble_typed(nodes, relations, classes, options, notes)


def _info(path: Path, notes: list[str]) -> dict[str, Any]:
    if path.exists():
        file_limits.check_parsed_size(path)
        with reading(path):
            if (text := path.read_text(encoding="utf-8-sig")).lstrip().startswith("{"):
                return json.loads(text)
    notes.append("Types and relations go by their numbers, since there is no info.dat in JSON to name them.")
    return {}


def _rows(path: Path, least: int) -> Iterator[list[str]]:
    file_limits.check_parsed_size(path)
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if len(cells := line.rstrip().split("\t")) >= least:
                yield cells
            elif line.strip():
                raise InputError(f"Row {number:,} of {path.name} has fewer than {least} cells between tabs.")


def _nodes(path: Path, names: Mapping[str, str]) -> dict[str, NodeSet]:
    rows: dict[int, list[tuple[int, Floats]]] = defaultdict(list)
    with reading(path):
        for node, _, number, *values in _rows(path, 3):
            rows[int(number)].append((int(node), np.array(values[0].split(",") if values else [], dtype=np.float32)))
    nodes = {}
    for code, members in sorted(rows.items()):
        name, (ids, features) = (
            names.get(str(code), str(code)),
            zip(*sorted(members, key=lambda row: row[0]), strict=True),
        )
        if len(widths := set(map(len, features))) > 1:
            raise InputError(f"node.dat gives nodes of type {quote(name)} {min(widths):,} to {max(widths):,} features.")
        nodes[name] = NodeSet(len(ids), np.stack(features) if max(widths) else None, tuple(map(str, ids)))
    return nodes


def _place(places: Places, node: int, path: Path) -> tuple[str, int]:
    if node not in places:
        raise InputError(f"{path.name} names node {node}, which node.dat lacks.")
    return places[node]


def _relations(path: Path, places: Places, described: Mapping[str, Mapping[str, str]]) -> dict[Key, Edges]:
    table = read_text(path, float)
    if not len(table) or table.shape[1] not in (3, 4) or (table[:, :3] % 1).any():
        raise InputError("Each row of link.dat must hold two ids, a type's number and a weight.")
    ids, ends = np.unique(table[:, :2].astype(np.int64), return_inverse=True)
    types, own = map(np.array, zip(*(_place(places, node, path) for node in ids.tolist()), strict=True))
    names, types = np.unique(types, return_inverse=True)
    source, target = ends.reshape(-1, 2).T
    found, group = np.unique(
        np.column_stack([table[:, 2].astype(np.int64), types[source], types[target]]), axis=0, return_inverse=True
    )
    limits.require_at_most(len(found), limits.MAX_RELATIONS, "relations")
    relations: dict[Key, Edges] = {}
    for number, (code, near, far) in enumerate(found.tolist()):
        rows, near, far = group.reshape(-1) == number, str(names[near]), str(names[far])
        name = _relation_name(described[str(code)]["meaning"], far) if str(code) in described else str(code)
        name = f"{name}_{code}" if (near, name, far) in relations else name
        weight = table[rows, 3].astype(np.float32) if (table[rows, 3:] != 1).any() else None
        relations[near, name, far] = Edges(own[source[rows]], own[target[rows]], weight)
    return relations


def _relation_name(meaning: str, target: str) -> str:
    """`cite` for `paper-cite-paper`, and `to` for `paper-author` or `movie->actor`."""
    name = [*meaning.split("-")[1:], meaning][0].removeprefix(">")
    return UNNAMED if name == target else name


def _classes(
    paths: list[Path], nodes: Mapping[str, NodeSet], places: Places, named: Mapping[str, Any], notes: list[str]
) -> Classes | None:
    parts = [_labels(path, places) if path.exists() else {} for path in paths]
    if not (types := sorted({name for part in parts for name, _ in part})):
        return None
    if len(types) > 1:
        raise InputError(f"Nodes of both {quote(types[0])} and {quote(types[1])} have labels. Keep those of one type.")
    y = np.full(nodes[types[0]].size, UNLABELLED)
    known, test = (np.array([node for _, node in part], dtype=np.int64) for part in parts)
    y[known], y[test] = (list(part.values()) for part in parts)
    limits.require_at_most(int(y.max()) + 1, limits.MAX_CLASSES, "classes")
    given = next(iter(named.values())) if len(named) == 1 else {}
    names = tuple(str(given.get(str(n), n)) for n in range(max(len(given), int(y.max()) + 1)))
    if not len(test):
        return Classes(types[0], y, names)
    notes.append(
        f"label.dat.test holds the test nodes. A seeded {VALIDATION_SHARE:.0%} of label.dat is for validation."
    )
    return Classes(types[0], y, names, (*_train_and_val(np.sort(known), y), test))


def _train_and_val(nodes: Ints, y: Ints) -> tuple[Ints, Ints]:
    train = nodes[stratified_split(y[nodes], 1 - VALIDATION_SHARE, VALIDATION_SHARE)[0]]
    return train, np.setdiff1d(nodes, train)


def _labels(path: Path, places: Places) -> dict[tuple[str, int], int]:
    labels = {}
    with reading(path):
        for node, _, _, label, *_ in _rows(path, 4):
            if "," in label:
                raise InputError(f"{path.name} gives node {int(node)} several classes. Give each node one.")
            labels[_place(places, int(node), path)] = max(int(label), UNLABELLED)
    return labels
