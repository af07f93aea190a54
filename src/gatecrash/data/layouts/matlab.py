"""A graph in a MATLAB `.mat` file, under the names that fraud and anomaly data sets use."""

import struct
import zlib
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.core.graph.graph import Graph
from gatecrash.data import file_limits
from gatecrash.data.array_files import adjacency_edges
from gatecrash.data.assembly import assemble, class_numbers, dense_features
from gatecrash.data.reading import Options
from gatecrash.data.splits import refuse_unread_split
from gatecrash.data.typed.assembly import NODE_TYPE, Classes, NodeSet, assemble_typed
from gatecrash.data.wording import listing, quote

NAMES = {
    "edges": ("Network", "homo", "network", "adj", "A"),
    "features": ("Attributes", "features", "X"),
    "classes": ("Label", "label", "labels", "gnd", "Y"),
}
# From the format of version 5.
HEADER_BYTES, TAG_BYTES, COMPRESSED, SPARSE_CLASS = 128, 8, 15, 5


def read_mat(path: Path, options: Options) -> Graph:
    options.refuse_ends(path.name)
    file_limits.check_parsed_size(path)
    try:
        entries = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(path)}
    except NotImplementedError as error:
        raise InputError(f"{path.name} is of version 7.3. In MATLAB, save it again with the option -v7.") from error
    if options.id is not None or options.label is not None or not set(options.ignore) <= set(entries):
        raise InputError(f"{path.name} takes no --id or --label, and --ignore names its entries: {listing(entries)}.")
    kept = {name: entry for name, entry in entries.items() if name not in options.ignore}
    found = {role: name for role, names in NAMES.items() if (name := next(filter(kept.get, names), None))}
    squares = [
        name for name, (shape, kind) in kept.items() if name not in found.values() and _is_relation(name, shape, kind)
    ]
    linking = [found.pop("edges")] if "edges" in found else squares
    if not linking:
        raise InputError(f"{path.name} has no matrix under {listing(NAMES['edges'])}. It has {listing(entries)}.")
    for name in (wanted := [*linking, *found.values()]):
        shape, kind = entries[name]
        if kind == "struct" or (kind == "cell" and name not in linking):
            raise InputError(f"{quote(name)} in {path.name} is a {kind}. Save a matrix there.")
        size = int(np.prod(shape, dtype=float))
        if size > limits.MAX_FEATURE_VALUES and not _is_sparse(path, name, kind):
            limits.require_at_most(size, limits.MAX_FEATURE_VALUES, f"values in {name}")

    content = scipy.io.loadmat(path, variable_names=wanted, spmatrix=False)
    notes = [
        f"The edges come from {listing(linking)}.",
        *(f"The {role} come from {quote(name)}." for role, name in found.items()),
    ]
    unread = [name for name in kept if name not in wanted]
    notes += [f"Not read: {listing(unread)}."] * bool(unread)
    if len(squares) > 1 and linking != squares:
        notes.append(f"To read {listing(squares)} as relations instead, pass --ignore {linking[0]}.")
    features = _checked(content[found["features"]]) if "features" in found else None
    labels = _labels(_checked(content[found["classes"]])) if "classes" in found else None
    matrices = dict(chain.from_iterable(_matrices(name, content[name]) for name in linking))
    if len(matrices) != 1:
        graph = _typed(matrices, features, labels, options, notes)
    else:
        graph = assemble(*adjacency_edges(*matrices.values()), features, labels, options=options, notes=notes)
    # Node numbers in these files count from 0 as often as from 1.
    refuse_unread_split(graph, unread, "Save the graph as an .npz with its split, or pass those entries to --ignore.")
    return graph


def _is_sparse(path: Path, name: str, kind: str) -> bool:
    """`whosmat` calls a matrix of booleans logical, whether it is sparse or not. Its class is in its first bytes."""
    if kind != "logical":
        return kind == "sparse"
    with path.open("rb") as file:
        alone = dict(scipy.io.matlab.varmats_from_mat(file))[name]
    header, element = alone.read(HEADER_BYTES), alone.read(2**12)
    word = struct.Struct("<I" if header.endswith(b"IM") else ">I")
    if word.unpack_from(element) == (COMPRESSED,):
        element = zlib.decompressobj().decompress(element[TAG_BYTES:], 3 * TAG_BYTES)
    return word.unpack_from(element, 2 * TAG_BYTES)[0] & 0xFF == SPARSE_CLASS


def _is_relation(name: str, shape: tuple[int, ...], kind: str) -> bool:
    """As CARE-GNN's `net_rur`, or HAN's `PAP`."""
    is_square = len(shape) == 2 and shape[0] == shape[1] > 1 and kind not in ("cell", "struct", "char")
    return is_square and name not in chain.from_iterable(NAMES.values())


def _matrices(name: str, entry: Any) -> list[tuple[str, Any]]:
    """A cell's matrices are numbered from 1, as in MATLAB."""
    if entry.dtype != object:
        return [(name, _checked(entry))]
    limits.require_at_most(entry.size, limits.MAX_RELATIONS, "relations")
    if not entry.size or any(each.dtype.kind not in "biuf" for each in entry.flat):
        raise InputError(f"The cell {quote(name)} must hold a matrix for each relation.")
    return [(f"{name}_{place}", _checked(each)) for place, each in enumerate(entry.ravel(order="F"), 1)]


def _typed(matrices: dict[str, Any], features: Any, labels: Any, options: Options, notes: list[str]) -> Graph:
    options.refuse("a .mat file of several relations", "allow_unknown_ids")
    (first, size), *others = ((name, matrix.shape[0]) for name, matrix in matrices.items())
    for name, other in others:
        if other != size:
            raise InputError(f"{quote(first)} links {size:,} nodes, but {quote(name)} links {other:,}. Leave one out.")
    relations = {(NODE_TYPE, name, NODE_TYPE): adjacency_edges(matrix)[1] for name, matrix in matrices.items()}
    nodes = NodeSet(size, None if features is None else dense_features(features, size))
    classes = None if labels is None else Classes(NODE_TYPE, *class_numbers(labels, size, notes))
    return assemble_typed({NODE_TYPE: nodes}, relations, classes, options, notes)


def _checked(matrix: Any) -> Any:
    if scipy.sparse.issparse(matrix):
        # SciPy trusts the indices unless asked.
        matrix.tocsc().check_format(full_check=True)
    return matrix


def _labels(matrix: Any) -> np.ndarray:
    """MATLAB stores them as a row or a column, mostly of doubles, and often counts from 1."""
    limits.require_at_most(min(matrix.shape), limits.MAX_CLASSES, "classes")
    values = matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
    return values.reshape(-1).astype(float) if 1 in values.shape else values
