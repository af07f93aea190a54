"""A graph in a MATLAB `.mat` file, under the names that fraud and anomaly data sets use."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.data import limits
from gatecrash.data.array_files import adjacency_edges
from gatecrash.data.assembly import assemble
from gatecrash.data.reading import Options
from gatecrash.data.wording import listing, quote

NAMES = {
    "edges": ("Network", "homo", "network", "adj", "A"),
    "features": ("Attributes", "features", "X"),
    "classes": ("Label", "label", "labels", "gnd", "Y"),
}


def read_mat(path: Path, options: Options) -> Graph:
    limits.check_parsed_size(path)
    try:
        entries = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(path)}
    except NotImplementedError as error:
        raise InputError(f"{path.name} is of version 7.3. In MATLAB, save it again with the option -v7.") from error
    found = {role: name for role, names in NAMES.items() if (name := next(filter(entries.get, names), None))}
    if "edges" not in found:
        raise InputError(f"{path.name} has no matrix under {listing(NAMES['edges'])}. It has {listing(entries)}.")
    for name in found.values():
        shape, kind = entries[name]
        if kind in ("cell", "struct"):
            raise InputError(f"{quote(name)} in {path.name} is a {kind}, such as several relations. Save one matrix.")
        if kind != "sparse":
            limits.require_at_most(int(np.prod(shape, dtype=float)), limits.MAX_FEATURE_VALUES, f"values in {name}")

    content = scipy.io.loadmat(path, variable_names=list(found.values()))
    matrices = {role: _checked(content[name]) for role, name in found.items()}
    num_nodes, edges = adjacency_edges(matrices["edges"])
    notes = [f"The {role} come from {quote(name)}." for role, name in found.items()]
    unread = [name for name in entries if name not in found.values()]
    notes += [f"Not read: {listing(unread)}."] * bool(unread)
    labels = _labels(matrices["classes"]) if "classes" in found else None
    return assemble(num_nodes, edges, matrices.get("features"), labels, options=options, notes=notes)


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
