"""Arrays from NumPy, SciPy, JSON and plain-text files. Nothing here unpickles."""

import gzip
import json
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.core.runtime.progress import announce
from gatecrash.data import file_limits
from gatecrash.data.edges import Edges
from gatecrash.data.reading import reading
from gatecrash.data.spill import collect, spill_folder

COMPRESSED_PARTS = ("data", "indices", "indptr")
CHARACTERS_PER_PART = 2**22


@contextmanager
def open_npz(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    """An entry is read when it is asked for, so a pickled one that is not needed does no harm."""
    with reading(path):
        if not zipfile.is_zipfile(path):
            raise InputError(f"{path.name} is not an .npz archive, or is cut short.")
        file_limits.check_zip(path)
        with np.load(path, allow_pickle=False) as file:
            yield file


def read_npy(path: Path) -> np.ndarray:
    with reading(path):
        # Mapping checks the shape in the header against the file, before any memory is spent.
        mapped = np.lib.format.open_memmap(path, mode="r")
        file_limits.require_in_memory(mapped.size, limits.MAX_FEATURE_VALUES, f"values in {path.name}")
        return np.asarray(mapped) if spill_folder() else np.array(mapped)


def read_json(path: Path) -> Any:
    with reading(path):
        file_limits.check_parsed_size(path)
        return json.loads(path.read_bytes())


def read_text(path: Path, dtype: type, separator: str | None = None) -> np.ndarray:
    """A matrix of numbers without a header."""
    with reading(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "loadtxt: input contained no data")
        if path.suffix == ".gz":
            file_limits.check_gzip(path)
        if spill_folder() is None:
            return np.loadtxt(path, dtype=dtype, delimiter=separator, ndmin=2, encoding="utf-8-sig")
        announce(f"Reading {path.name}")
        return collect(_text_parts(path, dtype, separator))


def _text_parts(path: Path, dtype: type, separator: str | None) -> Iterator[np.ndarray]:
    rows, width = 0, 0
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        while lines := file.readlines(CHARACTERS_PER_PART):
            try:
                part: np.ndarray = np.loadtxt(lines, dtype=dtype, delimiter=separator, ndmin=2)
            except ValueError as error:
                raise ValueError(f"after its first {rows:,} rows, {error}" if rows else error) from error
            if not len(part):
                continue
            if rows and part.shape[1] != width:
                raise ValueError(f"the number of columns changes from {width} to {part.shape[1]} at row {rows + 1:,}")
            rows, width = rows + len(part), part.shape[1]
            yield part
    if not rows:
        yield np.empty((0, 1), dtype=dtype)


def read_sparse(file: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    """The matrix under the keys `data`, `indices`, `indptr` and `shape`, or as `scipy.sparse.save_npz` writes it."""
    shape = tuple(file[f"{prefix}shape"].tolist())
    limits.require_at_most(max(shape), limits.MAX_NODES, "rows or columns in a sparse matrix")
    kind = file[f"{prefix}format"].astype(str).item() if f"{prefix}format" in file else "csr"
    if kind == "coo":
        places = tuple(file["coords"]) if "coords" in file else (file["row"], file["col"])
        return scipy.sparse.coo_array((file["data"], places), shape=shape)
    if kind not in ("csr", "csc"):
        raise InputError(f"Sparse matrices are read as csr, csc or coo, not {kind!r}.")
    return compressed(kind, [file[prefix + part] for part in COMPRESSED_PARTS], shape)


def compressed(kind: str, parts: list[np.ndarray], shape: Any) -> Any:
    matrix = getattr(scipy.sparse, f"{kind}_array")(tuple(parts), shape)
    # SciPy trusts the indices unless asked, and would write outside its arrays.
    matrix.check_format(full_check=True)
    return matrix


def adjacency_edges(matrix: Any) -> tuple[int, Edges]:
    """The number of nodes, and an edge from i to j for each non-zero (i, j). Values other than 1 are weights."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"An adjacency matrix must be square, not of shape {matrix.shape}.")
    limits.require_at_most(matrix.shape[0], limits.MAX_NODES, "nodes")
    entries = scipy.sparse.coo_array(matrix, copy=True)
    if not getattr(matrix, "has_canonical_format", True):
        entries.sum_duplicates()
    entries.eliminate_zeros()
    weight = None if (entries.data == 1).all() else entries.data.astype(np.float32)
    return matrix.shape[0], Edges(entries.row.astype(np.int64), entries.col.astype(np.int64), weight)


def edge_pairs(pairs: np.ndarray, what: str, *, along_rows: bool = False) -> tuple[Ints, Ints]:
    """Sources and targets from an E x 2 or a 2 x E array. `along_rows` settles a 2 x 2 one as PyG's layout."""
    if not pairs.size:
        return np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int64)
    if pairs.ndim != 2 or 2 not in pairs.shape or (pairs.dtype.kind not in "iu" and (pairs % 1 != 0).any()):
        raise InputError(f"{what} must hold pairs of node numbers, not {pairs.dtype} values of shape {pairs.shape}.")
    if pairs.shape[1] == 2 and not (along_rows and len(pairs) == 2):
        pairs = pairs.T
    source, target = pairs.astype(np.int64, copy=False)
    return source, target
