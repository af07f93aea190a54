"""Planetoid's `ind.<name>.*` files (Yang et al. 2016), which are pickles."""

import codecs
import pickle
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.core.graph.graph import Graph
from gatecrash.data import file_limits
from gatecrash.data.array_files import COMPRESSED_PARTS, compressed, read_text
from gatecrash.data.assembly import assemble
from gatecrash.data.edges import Edges
from gatecrash.data.reading import Options, reading
from gatecrash.data.wording import count, listing, quote

VALIDATION_NODES = 500


class _Inert:
    """Takes the place of a NumPy or SciPy class and only keeps what it is given, so none of their code runs."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


SAFE_LIST = {
    **dict.fromkeys(("ndarray", "dtype", "_reconstruct", "csr_matrix"), _Inert),
    "defaultdict": defaultdict,
    "list": list,
    "encode": lambda text, _: codecs.latin_1_encode(text)[0],
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in SAFE_LIST:
            raise pickle.UnpicklingError(f"it asks for {quote(f'{module}.{name}')}, which is not on the safe list")
        return SAFE_LIST[name]


def read_planetoid_folder(folder: Path, options: Options) -> Graph:
    found = sorted(folder.glob("ind.*.graph"))
    if len(found) > 1:
        raise InputError(f"{folder.name} holds several graphs. Give one of {listing(path.name for path in found)}.")
    return read_planetoid(found[0], options)


def read_planetoid(path: Path, options: Options) -> Graph:
    """`path` is the `ind.<name>.graph` file. The split is the public one."""
    known_x, test_x, train_y, known_y, test_y = (
        _matrix(path.with_suffix(f".{part}")) for part in ("allx", "tx", "y", "ally", "ty")
    )
    test = read_text(path.with_suffix(".test.index"), np.int64).ravel()
    known, num_nodes = len(known_x), int(test.max()) + 1
    limits.check_feature_shape(num_nodes, known_x.shape[1])
    x, y = np.zeros((num_nodes, known_x.shape[1]), dtype=np.float32), np.zeros(num_nodes, dtype=np.int64)
    x[:known], x[test] = known_x, test_x
    y[:known], y[test] = known_y.argmax(1), test_y.argmax(1)

    notes = []
    if absent := num_nodes - known - len(test):
        notes.append(f"The files have no row for {count(absent, 'node')}, given zeros and class 0 as in PyG.")
    with reading(path):
        pairs = [(node, other) for node, others in _unpickle(path).items() for other in others]
        edges = Edges(*np.array(pairs, dtype=np.int64).reshape(-1, 2).T)
    train, val = np.split(np.arange(min(len(train_y) + VALIDATION_NODES, known)), [len(train_y)])
    graph = assemble(num_nodes, edges, x, y, options=options, notes=notes, split=(train, val, test))
    # PyG sorts these edges by target. The same order gives the same fingerprint as its `Planetoid` has.
    return replace(graph, edge_index=graph.edge_index[:, graph.edge_index[1].argsort(stable=True)])


def _unpickle(path: Path) -> Any:
    file_limits.check_parsed_size(path)
    with path.open("rb") as file:
        return _Unpickler(file, encoding="latin1").load()


def _matrix(path: Path) -> np.ndarray:
    with reading(path):
        stored = _unpickle(path)
        if not isinstance(stored.state, dict):
            return _array(stored)
        shape = stored.state["_shape"]
        limits.check_feature_shape(*shape)
        return compressed("csr", [_array(stored.state[part]) for part in COMPRESSED_PARTS], shape).toarray()


def _array(stored: _Inert) -> np.ndarray:
    _, shape, kind, column_major, content = stored.state
    dtype = np.dtype(kind.state[1] + kind.arguments[0])
    values = np.frombuffer(content.encode("latin1") if isinstance(content, str) else content, dtype=dtype)
    return values.reshape(shape, order="F" if column_major else "C").copy()
