"""Opens a store. Its files are not trusted: no index in them is used before it is known to be in range."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from gatecrash.core.arrays import Ints, row_blocks
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.cache import GraphCache
from gatecrash.core.graph.feature_profile import FeatureProfile
from gatecrash.core.graph.flattening import EDGE_FIELDS
from gatecrash.core.graph.graph import SPLITS, UNLABELLED, Graph, Origin
from gatecrash.core.graph.packed_ids import PackedIds
from gatecrash.core.graph.structure import Structure
from gatecrash.core.graph.types import NO_RELATION
from gatecrash.data.mapping import as_tensor
from gatecrash.data.store.arrays import checksum, map_array
from gatecrash.data.store.manifest import Manifest, damaged, read_manifest

Arrays = dict[str, np.ndarray]


def open_store(folder: Path, name: str) -> Graph:
    manifest = read_manifest(folder)
    arrays: Arrays = {}
    for key, expected in manifest.checksums.items():
        try:
            arrays[key] = map_array(folder / f"{key}.npy")
        except Exception as error:  # A damaged header fails in the tokenizer as well as in NumPy.
            raise damaged(folder, f"{key}.npy cannot be mapped ({first_line(error)})") from error
        if checksum(arrays[key]) != expected:
            raise damaged(folder, f"{key}.npy has changed since it was written")
    try:
        graph = _graph(manifest, arrays)
    except KeyError as error:
        raise damaged(folder, f"it has no array {error}") from error
    except (ValueError, TypeError) as error:
        raise damaged(folder, first_line(error)) from error
    graph = replace(graph, name=name, origin=Origin(str(folder)))
    return graph.pickled_as(partial(_reopen, folder, name, tuple(manifest.checksums.items())))


def _reopen(folder: Path, name: str, checksums: tuple[tuple[str, int], ...]) -> Graph:
    if tuple(read_manifest(folder).checksums.items()) != checksums:
        raise InputError(f"The store {folder} has been replaced since this graph was opened from it.")
    return _open_once(folder, name, checksums)


@lru_cache(maxsize=4)
def _open_once(folder: Path, name: str, _checksums: object) -> Graph:
    """A worker is sent the same graph with every task."""
    return open_store(folder, name)


def _graph(manifest: Manifest, arrays: Arrays) -> Graph:
    _require(arrays["x"].ndim == 2 and arrays["x"].dtype.kind == "f", "x is not a matrix of floats")
    num_nodes, width = arrays["x"].shape
    _require(arrays["edge_index"].dtype == np.int64, "edge_index is not of 64-bit integers")
    _check_columns(manifest, width)
    x, edge_index = as_tensor(arrays["x"]), as_tensor(arrays["edge_index"])
    y = as_tensor(_integers(arrays, "y", num_nodes, UNLABELLED, len(manifest.class_names) - 1))
    weight, attr = (as_tensor(arrays[key]) if key in arrays else None for key in EDGE_FIELDS)
    train, val, test = (arrays[split] for split in SPLITS)

    cache = GraphCache().knowing(
        "structure", [edge_index], _structure(Structure(edge_index, num_nodes), manifest, arrays)
    )
    cache = cache.knowing("feature profile", [x], manifest.features)
    edge_type = None
    if manifest.types is not None:
        last = len(manifest.types.relations) - 1
        edge_type = as_tensor(_integers(arrays, "edge_type", edge_index.shape[1], 0, last))
    content = [tensor for tensor in (x, edge_index, y, weight, attr, edge_type) if tensor is not None]
    ids = None
    if "id_letters" in arrays:
        letters = arrays["id_letters"]
        _require(letters.ndim == 1 and letters.dtype == np.uint8, "id_letters is not text")
        ids = PackedIds(letters, _pointers(arrays, "id_pointers", num_nodes, len(letters)))
    graph = Graph(
        x,
        edge_index,
        y,
        train,
        val,
        test,
        node_ids=ids,
        class_names=manifest.class_names,
        columns=manifest.columns,
        edge_weight=weight,
        edge_attr=attr,
        edge_columns=manifest.edge_columns,
        notes=manifest.notes,
        test_sets={key.removeprefix("test_"): nodes for key, nodes in arrays.items() if key.startswith("test_")},
        split_is_made_up=manifest.split_is_made_up,
        prescaled=manifest.prescaled,
        other_inputs=manifest.other_inputs,
        derived_as_listed=manifest.derived_as_listed,
        types=manifest.types,
        edge_type=edge_type,
        integer_features=manifest.integer_features,
        cache=cache.knowing("fingerprint", content, manifest.fingerprint),
    )
    _check_profile(manifest.features, graph)
    _check_types(graph)
    _check_edge_columns(graph)
    return graph


def _structure(structure: Structure, manifest: Manifest, arrays: Arrays) -> Structure:
    num_nodes, num_listed = structure.num_nodes, structure.edge_index.shape[1]
    self_loops = _integers(arrays, "self_loops", num_nodes, 0, num_listed)
    links = num_listed - int(self_loops.sum())

    def adjacency(side: str) -> Adjacency:
        is_shared = side == "outgoing" and side not in arrays and links == num_listed
        neighbours = arrays["edge_index"][1] if is_shared else _integers(arrays, side, links, 0, num_nodes - 1)
        return Adjacency(_pointers(arrays, f"{side}_pointers", num_nodes, links), neighbours)

    outgoing = adjacency("outgoing")
    return structure.knowing(
        degrees=_integers(arrays, "degrees", num_nodes, 0, num_nodes - 1),
        is_symmetric=manifest.symmetric,
        repeated_edges=manifest.repeated_edges,
        self_loops=self_loops,
        outgoing=outgoing,
        incoming=outgoing if manifest.symmetric and "incoming" not in arrays else adjacency("incoming"),
    )


def _integers(arrays: Arrays, key: str, length: int, lowest: int, highest: int) -> Ints:
    values = arrays[key]
    _require(values.dtype == np.int64 and values.shape == (length,), f"{key} is not a list of {length:,} integers")
    _require(not length or lowest <= values.min() <= values.max() <= highest, f"{key} holds a number out of range")
    return values


def _pointers(arrays: Arrays, key: str, count: int, total: int) -> Ints:
    pointers = _integers(arrays, key, count + 1, 0, total)
    is_whole = pointers[0] == 0 and pointers[-1] == total
    _require(is_whole and (pointers[1:] >= pointers[:-1]).all(), f"{key} does not rise from 0 to {total:,}")
    return pointers


def _check_columns(manifest: Manifest, width: int) -> None:
    runs = [*manifest.features.one_hot_groups, *((column.start, column.stop) for column in manifest.columns)]
    _require(all(0 <= start < stop <= width for start, stop in runs), "a column lies outside x")


def _check_edge_columns(graph: Graph) -> None:
    named = [graph.edge_columns, *(each.columns for each in (graph.types.relations if graph.types else ()))]
    width = 0 if graph.edge_attr is None else graph.edge_attr.shape[1:].numel()
    fits = all(0 <= column.start < column.stop <= width for columns in named for column in columns)
    _require(fits, "a column lies outside edge_attr")


def _check_types(graph: Graph) -> None:
    if (types := graph.types) is None or graph.edge_type is None:
        return
    ends = np.array([(each.source, each.target) for each in types.relations], dtype=np.int64).reshape(-1, 2)
    fits = (
        types.labelled in (None, 0)
        and all(0 <= end < len(types.nodes) for end in ends.flat)
        and all(NO_RELATION <= each.reverse < len(ends) for each in types.relations)
        and all(0 <= column.start < column.stop <= each.width for each in types.nodes for column in each.columns)
        and all(field in graph.edge_values for each in types.relations for field, *_ in each.values)
    )
    _require(fits, "its types name something that it does not have")
    edge_index, edge_type = graph.edge_index.numpy(), graph.edge_type.numpy()
    for edges in row_blocks(graph.num_listed):
        joined = graph.node_type[edge_index[:, edges]].T
        _require((joined == ends[edge_type[edges]]).all(), "an edge joins other types than its relation does")


def _check_profile(profile: FeatureProfile, graph: Graph) -> None:
    by_column = (profile.lower, profile.upper, profile.non_zeros, profile.whole, profile.two_valued)
    sizes = profile.row_sizes
    fits = (
        all(len(values) == graph.num_features for values in by_column)
        and (min(profile.lower), max(profile.upper)) == graph.feature_range
        and all(lower <= upper for lower, upper in zip(profile.lower, profile.upper, strict=True))
        and bool(sizes)
        and sizes == sorted(sizes)
        and sizes[0] >= 0
        and max(len(profile.one_hot_groups), profile.shares, profile.equal_shares) <= sizes[-1] <= graph.num_features
    )
    _require(fits, "the statistics of the features do not fit x")


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
