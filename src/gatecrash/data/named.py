"""The graphs that can be loaded by name."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike

import numpy as np
import torch
from torch_geometric.io import read_planetoid_data

from gatecrash.core.errors import require_choice
from gatecrash.core.graph import Graph, Origin, as_graph
from gatecrash.data import sources
from gatecrash.data.download import Source, locate
from gatecrash.data.edges import both_ways
from gatecrash.data.generated import generate
from gatecrash.data.splits import stratified_split


def _planetoid(name: str, source: Source) -> Graph:
    folder = locate(source)
    with warnings.catch_warnings():
        # The files were pickled by old releases of NumPy and SciPy, which both remark on it.
        warnings.simplefilter("ignore")
        return as_graph(read_planetoid_data(str(folder), name))


def _polblogs() -> Graph:
    with np.load(locate(sources.POLBLOGS) / "polblogs.npz") as file:
        labels, pointers, target = file["labels"], file["adj_indptr"], file["adj_indices"]
    source = np.repeat(np.arange(len(labels)), np.diff(pointers))
    return Graph(
        torch.eye(len(labels)),
        both_ways(source, target, len(labels)),
        torch.from_numpy(labels),
        *stratified_split(labels, train=0.1, val=0.1),
    )


NAMED: dict[str, Callable[[], Graph]] = {
    "cora": lambda: _planetoid("cora", sources.CORA),
    "citeseer": lambda: _planetoid("citeseer", sources.CITESEER),
    "polblogs": _polblogs,
    "demo": generate,
}


def load(
    source: str | PathLike[str],
    *,
    id: str | None = None,
    label: str | None = None,
    ignore: Sequence[str] = (),
    directed: bool = False,
) -> Graph:
    """Load `cora`, `citeseer`, `polblogs`, or the generated graph `demo`, with both directions of each edge."""
    name = str(source)
    known = name.lower() if name.lower() in NAMED else name
    require_choice("graph", known, NAMED)
    return replace(NAMED[known](), name=known, origin=Origin(known))
