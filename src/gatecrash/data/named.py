"""The graphs that can be loaded by name, and `load`, which also takes paths and Python objects."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import scipy.sparse
from torch_geometric.data import Data, HeteroData

from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.core.graph.graph import Graph, Origin
from gatecrash.core.runtime.progress import announce
from gatecrash.data import sources
from gatecrash.data.array_files import adjacency_edges
from gatecrash.data.assembly import assemble
from gatecrash.data.column_order import ColumnOrder, in_order, names_of, wanted_columns
from gatecrash.data.download import Source, located
from gatecrash.data.generated import generate
from gatecrash.data.grb import under_protocol
from gatecrash.data.layouts.networks import from_networkx
from gatecrash.data.layouts.pyg import as_stored
from gatecrash.data.paths import read_path
from gatecrash.data.reading import Options
from gatecrash.data.splits import with_split
from gatecrash.data.store.manifest import is_store
from gatecrash.data.store.opening import open_store
from gatecrash.data.wording import losses


def _published(source: Source, entry: str = "") -> Graph:
    with located(source) as folder:
        graph = read_path(folder / entry, Options())
    if source.is_verified:
        return graph
    return replace(graph, notes=(*graph.notes, "No checksum is known for these files, so they were not verified."))


def _polblogs() -> Graph:
    """Unweighted and split 10% / 10% / 80%, as papers on attacks use it."""
    graph = _published(sources.POLBLOGS, "polblogs.npz")
    notes = (*graph.notes, "The file weights a link by how often it was made. The weights were left out.")
    return with_split(replace(graph, edge_weight=None, notes=notes), train=0.1, val=0.1)


NAMED: dict[str, Callable[[], Graph]] = {
    "cora": lambda: _published(sources.CORA, "ind.cora.graph"),
    "citeseer": lambda: _published(sources.CITESEER, "ind.citeseer.graph"),
    "pubmed": lambda: _published(sources.PUBMED, "ind.pubmed.graph"),
    "polblogs": _polblogs,
    "flickr": lambda: _published(sources.FLICKR),
    "ogbn-products": lambda: _published(sources.OGBN_PRODUCTS, "products.zip"),
    "demo": generate,
}


def load(
    source: str | os.PathLike[str] | Any,
    *,
    id: str | None = None,
    label: str | None = None,
    ignore: Sequence[str] = (),
    directed: bool = False,
    columns: ColumnOrder | None = None,
    allow_unknown_ids: bool = False,
    keep_repeats: bool = False,
    ends: str | Sequence[str] = (),
    features: Any = None,
    labels: Any = None,
    protocol: str | None = None,
) -> Graph:
    """Load a named graph, a file, a folder, a store, a NetworkX graph, a SciPy adjacency matrix or a PyG `Data`.

    `id`, `label` and `ignore` name columns of a node table, or attributes of nodes; `label=""` says that there are no
    classes. Edges go both ways unless `directed`, but a `Data` stays as it is. `features` and `labels` give the rows
    and classes of a matrix's nodes. The graph's `notes` say what was done to the input. `protocol` is `grb`,
    `grb-easy`, `grb-medium` or `grb-hard`, for GRB's feature scaling and split.

    `columns` is the order that your model expects: names, another graph's `columns`, or an earlier result's folder.
    `allow_unknown_ids` drops any number of edges to ids that no node has. `keep_repeats` keeps repeated edges and
    self-loops. `ends` names the edge table's columns of sources and targets, as `("payer", "payee")`. Further pairs
    follow it, for further tables.

    A typed graph comes from a table for each type, HGB's layout, a `.mat` of several relations or a `HeteroData`.
    There, `label` and `ignore` also take `TYPE.COLUMN`.
    """
    ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore or ())
    wanted = wanted_columns(columns or ())
    options = Options(id, label, ignored, directed, allow_unknown_ids, keep_repeats, names_of(wanted), _end_names(ends))
    graph = _load(source, options, features, labels)
    limits.require_at_most(graph.num_classes, limits.MAX_CLASSES, "classes")
    graph = in_order(graph, wanted) if wanted else graph
    return graph if protocol is None else under_protocol(graph, protocol)


def _end_names(ends: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(ends.split(",") if isinstance(ends, str) else ends or ())
    if len(names) % 2 or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f"--ends takes the names of two columns, as SOURCE,TARGET, not {ends!r}.")
    return tuple(name.strip() for name in names)


def announce_losses(graph: Graph) -> None:
    """Say what a user's files hold and the graph does not."""
    for note in () if graph.origin is not None and graph.origin.source in NAMED else losses(graph.notes):
        announce(note)


def _load(source: Any, options: Options, features: Any, labels: Any) -> Graph:
    if scipy.sparse.issparse(source):
        options.refuse_columns("a matrix")
        num_nodes, edges = adjacency_edges(source)
        return with_split(assemble(num_nodes, edges, features, labels, options=options, notes=()))
    if features is not None or labels is not None:
        raise InputError("features and labels go with a SciPy matrix. Elsewhere, name the column of classes by label.")
    if isinstance(source, nx.Graph):
        return with_split(from_networkx(source, options))
    if isinstance(source, Data | HeteroData):
        return with_split(as_stored(source, options))
    if isinstance(source, Graph):
        options.refuse_columns("a Graph")
        return with_split(source)
    if isinstance(source, str) and source.lower() in NAMED:
        return _load_named(source.lower(), options)
    if isinstance(source, str | os.PathLike):
        return _load_path(os.fspath(source), options)
    raise InputError(
        f"Cannot load a {type(source).__name__}. Give a name, a path, a NetworkX graph, a SciPy matrix or a PyG Data."
    )


def _load_named(name: str, options: Options) -> Graph:
    if options.given:
        raise InputError(f"The named graph {name} takes no {options.given}. For your own, give ./{name}.")
    graph = NAMED[name]()
    shadowed = (
        [f"This is the named graph. For the {name} in this folder, give ./{name}."] if Path(name).exists() else []
    )
    return replace(graph, name=name, origin=Origin(name), notes=(*graph.notes, *shadowed))


def _load_path(text: str, options: Options) -> Graph:
    path = Path(os.path.abspath(os.path.expanduser(text)))
    if not text or not os.path.exists(path):
        raise InputError(f"Unknown graph {text!r}. Give a file or a folder that exists, or one of: {', '.join(NAMED)}.")
    name = f"./{path.name}" if path.name.lower() in NAMED else path.name
    if is_store(path):
        if options.given:
            raise InputError(f"The store {path.name} takes no {options.given}. Options for reading go to `convert`.")
        return open_store(path, name)
    return replace(with_split(read_path(path, options)), name=name, origin=Origin(str(path), **vars(options)))
