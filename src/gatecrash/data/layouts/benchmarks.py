"""Folders as GRB, GraphSAINT and OGB lay them out, and plain-text `.edge`, `.feature` and `.label` files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.data.array_files import (
    adjacency_edges,
    edge_pairs,
    open_npz,
    read_json,
    read_npy,
    read_sparse,
    read_text,
)
from gatecrash.data.assembly import assemble
from gatecrash.data.edges import Edges, edge_floats
from gatecrash.data.grb import DEGREE_RANKS, UNSCALED
from gatecrash.data.reading import Options, unread_files, visible_entries
from gatecrash.data.wording import listing, quote


def read_grb(folder: Path, options: Options) -> Graph:
    paths = [folder / f"{name}.npz" for name in ("adj", "features", "labels", "index")]
    with open_npz(paths[0]) as file:
        num_nodes, edges = adjacency_edges(read_sparse(file))
    with open_npz(_required(paths[1])) as file:
        features = read_sparse(file) if "shape" in file else file["data"]
    with open_npz(_required(paths[2])) as file:
        labels = file["data"]
    split, test_sets = None, {}
    if paths[3].exists():
        with open_npz(paths[3]) as file:
            split = file["index_train"], file["index_val"], file["index_test"]
            test_sets = {name: file[key] for name in DEGREE_RANKS if (key := f"index_test_{name}") in file}
            test_sets["full"] = split[2]
    notes = ["Read as GRB's layout.", UNSCALED, *unread_files(folder, paths)]
    graph = assemble(num_nodes, edges, features, labels, options=options, notes=notes, split=split)
    return replace(graph, test_sets=test_sets)


def read_graphsaint(folder: Path, options: Options) -> Graph:
    paths = [_required(folder / name) for name in ("adj_full.npz", "feats.npy", "class_map.json", "role.json")]
    with open_npz(paths[0]) as file:
        num_nodes, edges = adjacency_edges(read_sparse(file))
    classes, role = read_json(paths[2]), read_json(paths[3])
    if len(classes) != num_nodes:
        raise InputError(f"class_map.json gives classes for {len(classes):,} nodes, but the graph has {num_nodes:,}.")
    labels = [classes[str(node)] for node in range(num_nodes)]
    notes = ["Read as GraphSAINT's layout.", *unread_files(folder, paths)]
    if edges.weight is not None:
        notes.append("The matrix's values were left out: in this layout they are no weights, and PyG drops them too.")
        edges = replace(edges, weight=None)
    split = role["tr"], role["va"], role["te"]
    return assemble(num_nodes, edges, read_npy(paths[1]), labels, options=options, notes=notes, split=split)


def read_ogb(folder: Path, options: Options) -> Graph:
    raw = folder / "raw"
    paths = {name: _csv(raw, name) for name in ("edge", "node-feat", "node-label", "edge-feat", "num-node-list")}
    features, labels, attributes, sizes = (
        read_text(paths[name], dtype, ",") if paths[name].exists() else None
        for name, dtype in [
            ("node-feat", np.float32),
            ("node-label", float),
            ("edge-feat", float),
            ("num-node-list", int),
        ]
    )
    if sizes is not None and sizes.size != 1:
        raise InputError(f"{folder.name} holds {sizes.size:,} graphs. gatecrash audits the nodes of one.")
    if labels is None:
        raise InputError(f"{folder.name} has no raw/node-label.csv.gz.")
    notes = ["Read as OGB's layout.", *unread_files(raw, paths.values())]
    split = None
    if schemes := visible_entries(folder / "split") if (folder / "split").is_dir() else []:
        others = f", not {listing(scheme.name for scheme in schemes[1:])}" if schemes[1:] else ""
        notes.append(f"The split is {quote(schemes[0].name)}{others}.")
        train, val, test = (read_text(_csv(schemes[0], part), np.int64).ravel() for part in ("train", "valid", "test"))
        split = train, val, test
    source, target = edge_pairs(read_text(paths["edge"], np.int64, ","), paths["edge"].name)
    if (labels % 1 == 0).all():
        labels = labels.astype(np.int64)
    edges = Edges(source, target, attributes=None if attributes is None else edge_floats(attributes))
    return assemble(len(labels), edges, features, labels, options=options, notes=notes, split=split)


def read_plain_text(folder: Path, options: Options) -> Graph:
    found = [path for path in visible_entries(folder) if path.suffix == ".edge"]
    if len(found) > 1:
        raise InputError(f"{folder.name} holds several graphs: {listing(path.name for path in found)}. Keep one.")
    paths = [_required(found[0].with_suffix(suffix)) for suffix in (".edge", ".feature", ".label")]
    edges = Edges(*edge_pairs(read_text(paths[0], np.int64), paths[0].name))
    features, labels = read_text(paths[1], np.float32), read_text(paths[2], np.int64)
    notes = [f"Read {listing(path.name for path in paths)}.", *unread_files(folder, paths)]
    return assemble(len(features), edges, features, labels, options=options, notes=notes)


def _csv(folder: Path, name: str) -> Path:
    plain = folder / f"{name}.csv"
    return plain if plain.exists() else folder / f"{name}.csv.gz"


def _required(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path.parent.name} has no {path.name}, which its layout needs.")
    return path
