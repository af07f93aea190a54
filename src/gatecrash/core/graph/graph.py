"""The graph under audit."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from gatecrash.core.arrays import Ints, fingerprint, node_numbers
from gatecrash.core.errors import InputError
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.cache import GraphCache
from gatecrash.core.graph.checks import check_edge_count, checked_range, is_finite
from gatecrash.core.graph.feature_profile import FeatureProfile
from gatecrash.core.graph.packed_ids import PackedIds
from gatecrash.core.graph.structure import Structure

UNLABELLED = -1
SPLITS = ("train", "val", "test")
EDGE_FIELDS = ("edge_weight", "edge_attr")
MASKS = tuple(f"{split}_mask" for split in SPLITS)
DATA_FIELDS = ("x", "edge_index", "y", "num_nodes", *EDGE_FIELDS, *MASKS)

Derivation = tuple[str, int | None]
"""What a feature follows from, in words, and the other feature that those words are about, if any."""


def _no_nodes() -> Ints:
    return np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class Column:
    """One of the user's own columns, which fills `x[:, start:stop]`: one-hot if it has categories."""

    name: str
    start: int
    stop: int
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Origin:
    """The arguments of `gatecrash.load` that give a graph again."""

    source: str
    id: str | None = None
    label: str | None = None
    ignore: tuple[str, ...] = ()
    directed: bool = False
    protocol: str | None = None
    columns: tuple[str, ...] = ()
    allow_unknown_ids: bool = False
    keep_repeats: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Features, edges, labels and splits. Nothing in gatecrash changes one in place.

    `edge_index` is what the model is given: messages flow from row 0 to row 1. `y` is -1 where a node has
    no label. The splits hold sorted node numbers. `node_ids` and `class_names` are the user's own words,
    and `x` is in the user's own units. `notes` say what the reader found in the files and did about it.

    A copy made by `dataclasses.replace` shares whatever is known about the tensors that it keeps.
    `test_sets` are a benchmark's, by name. `prescaled` says that `x` is on its scale, which a model should keep.
    `other_inputs` names what the source holds besides, such as `edge_type`, which a model cannot be given.
    `derived_as_listed` has the features that follow from the edges as the source listed them.
    """

    x: Tensor
    edge_index: Tensor
    y: Tensor
    train: Ints = field(default_factory=_no_nodes)
    val: Ints = field(default_factory=_no_nodes)
    test: Ints = field(default_factory=_no_nodes)
    name: str = "graph"
    node_ids: tuple[str, ...] | PackedIds | None = None
    class_names: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    edge_weight: Tensor | None = None
    edge_attr: Tensor | None = None
    origin: Origin | None = None
    notes: tuple[str, ...] = ()
    test_sets: dict[str, Ints] = field(default_factory=dict)
    prescaled: bool = False
    other_inputs: tuple[str, ...] = ()
    derived_as_listed: dict[int, Derivation] = field(default_factory=dict)
    cache: GraphCache = field(default_factory=GraphCache, kw_only=True)
    reopening: "tuple[Callable[[], Graph], Graph] | None" = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        bases = {"feature range": [self.x], "feature profile": [self.x], "structure": [self.edge_index]}
        bases |= {name: [values] for name, values in self.edge_values.items()}
        cache = self.cache.about(**bases, fingerprint=self._content)
        object.__setattr__(self, "cache", cache)
        cache.get("feature range", lambda: checked_range(self.x))
        if self.structure.num_nodes != self.num_nodes:
            structure = Structure(self.edge_index, self.num_nodes)
            object.__setattr__(self, "cache", cache.knowing("structure", [self.edge_index], structure))
        for name, values in self.edge_values.items():
            check_edge_count(name, values, self.edge_index.shape[1])
            if not cache.get(name, partial(is_finite, values)):
                raise InputError(f"{name} holds NaN or an infinite value.")
        if self.y.shape != (self.num_nodes,):
            raise InputError(f"y must hold one class for each of {self.num_nodes:,} nodes, not {tuple(self.y.shape)}.")
        for split in SPLITS:
            object.__setattr__(self, split, node_numbers(getattr(self, split), self.num_nodes, split))
        classes = int(self.y.max()) + 1
        if classes > max(self.num_nodes, len(self.class_names)):
            raise InputError(f"y holds class {classes - 1:,}. Classes must be numbered from 0.")
        if not self.class_names:
            object.__setattr__(self, "class_names", tuple(map(str, range(classes))))
        elif classes > self.num_classes:
            raise InputError(f"y holds class {classes - 1}, but only {self.num_classes} classes are named.")

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A stored graph is pickled as the way to open it, with the fields that have been replaced since."""
        if self.reopening is None:
            return super().__reduce_ex__(protocol)
        reopen, opened = self.reopening
        given = {each.name: getattr(self, each.name) for each in fields(self) if not each.kw_only}
        return _reopened, (reopen, {k: value for k, value in given.items() if not _same(value, getattr(opened, k))})

    def __repr__(self) -> str:
        return (
            f"Graph({self.name!r}, nodes={self.num_nodes}, edges={self.num_edges}, "
            f"features={self.num_features}, classes={self.num_classes})"
        )

    @property
    def num_nodes(self) -> int:
        return self.x.shape[0]

    @property
    def num_features(self) -> int:
        return self.x.shape[1]

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def unused_classes(self) -> tuple[int, ...]:
        """Classes, such as "not known", that some nodes have but none in a split. No model has learnt them."""
        labels = self.y.numpy()
        if not len(self.labelled(self.train)):
            return ()
        sizes, in_splits = (
            np.bincount(some + 1, minlength=self.num_classes + 1)[1:]
            for some in (labels, np.concatenate([labels[getattr(self, split)] for split in SPLITS]))
        )
        unused = np.flatnonzero((sizes > 0) & (in_splits == 0))
        return tuple(unused.tolist()) if self.num_classes - len(unused) >= 2 else ()

    @property
    def used_classes(self) -> tuple[int, ...]:
        unused = self.unused_classes
        return tuple(number for number in range(self.num_classes) if number not in unused)

    @property
    def edge_values(self) -> dict[str, Tensor]:
        """`edge_weight` and `edge_attr`, as far as the graph has them."""
        return {name: getattr(self, name) for name in EDGE_FIELDS if getattr(self, name) is not None}

    @property
    def structure(self) -> Structure:
        return self.cache.get("structure", lambda: Structure(self.edge_index, self.num_nodes))

    @property
    def degrees(self) -> Ints:
        """How many distinct other nodes each node is linked to, in either direction."""
        return self.structure.degrees

    @property
    def num_edges(self) -> int:
        """Distinct linked pairs, whatever the direction, without self-loops."""
        return self.structure.num_edges

    @property
    def is_symmetric(self) -> bool:
        return self.structure.is_symmetric

    @property
    def incoming(self) -> Adjacency:
        """The nodes that send to each node, without self-loops."""
        return self.structure.incoming

    @property
    def outgoing(self) -> Adjacency:
        """The nodes that each node sends to, without self-loops."""
        return self.structure.outgoing

    @property
    def self_loops(self) -> Ints:
        """How many self-loops each node has."""
        return self.structure.self_loops

    @property
    def feature_range(self) -> tuple[float, float]:
        """The smallest and the largest entry of `x`."""
        return self.cache.get("feature range", lambda: checked_range(self.x))

    @property
    def feature_profile(self) -> FeatureProfile:
        return self.cache.get("feature profile", lambda: FeatureProfile.of(self.x))

    @property
    def fingerprint(self) -> str:
        """A digest of the features, edges, labels and edge values."""
        return self.cache.get("fingerprint", lambda: fingerprint(self._content))

    @property
    def is_stored(self) -> bool:
        """Whether `x` or `edge_index` is a store's file. It may then be larger than memory, and read-only."""
        opened = self.reopening and self.reopening[1]
        return opened is not None and (self.x is opened.x or self.edge_index is opened.edge_index)

    @property
    def _content(self) -> list[Tensor]:
        return [self.x, self.edge_index, self.y, *self.edge_values.values()]

    def pickled_as(self, reopen: "Callable[[], Graph]") -> "Graph":
        """The same graph, for which a pickle holds `reopen` in place of the arrays."""
        return replace(self, reopening=(reopen, self))

    def rows(self, nodes: Ints) -> Tensor:
        """The nodes' features."""
        return self.x.index_select(0, torch.from_numpy(nodes))

    def labelled(self, nodes: Ints) -> Ints:
        """Those of the nodes that have a label."""
        return nodes[self.y.numpy()[nodes] != UNLABELLED]

    def with_labels_of(self, nodes: Ints) -> "Graph":
        """The same graph with every other node's label removed."""
        y = torch.full_like(self.y, UNLABELLED)
        y[nodes] = self.y[nodes]
        return replace(self, y=y)

    def with_classes(self, count: int) -> "Graph":
        """A graph with few labels or none may name fewer classes than a model tells apart."""
        unnamed = range(self.num_classes, count)
        return replace(self, class_names=(*self.class_names, *map(str, unnamed))) if unnamed else self

    def to_data(self) -> Data:
        """The graph as a PyG `Data`, with `train_mask`, `val_mask` and `test_mask`."""
        data = Data(x=self.x.clone(), edge_index=self.edge_index.clone(), y=self.y.clone())
        data.update({name: values.clone() for name, values in self.edge_values.items()})
        for split in SPLITS:
            data[f"{split}_mask"] = torch.zeros(self.num_nodes, dtype=torch.bool)
            data[f"{split}_mask"][getattr(self, split)] = True
        return data


def as_graph(graph: "Graph | Data") -> Graph:
    """A `Graph` over the same values: nothing is symmetrised or normalised."""
    if isinstance(graph, Graph):
        return graph
    if isinstance(graph, HeteroData):
        raise InputError(
            "Expected a Data, not HeteroData: a threat does not say which types its fake nodes and edges have. "
            "Audit a model of one node type, such as one trained on data.to_homogeneous()."
        )
    if not isinstance(graph, Data):
        raise InputError(f"Expected a gatecrash Graph or a PyG Data, not {type(graph).__name__}.")
    for key in ("x", "edge_index"):
        if not isinstance(getattr(graph, key), Tensor):
            raise InputError(f"The Data has no `{key}` tensor.")
    x = graph.x.detach().cpu().to_dense()
    if x.dtype != torch.float64:
        x = x.float()
    if graph.edge_index.is_floating_point():
        raise InputError(f"edge_index must hold whole numbers, not {graph.edge_index.dtype}.")
    train, val, test = (_split(graph, mask, len(x)) for mask in MASKS)
    edge_index, y = graph.edge_index.detach().cpu().long(), _labels(graph.y, len(x))
    weight, attr = (torch.as_tensor(graph[key]).detach().cpu() if key in graph else None for key in EDGE_FIELDS)
    others = tuple(key for key, value in graph if key not in DATA_FIELDS and not isinstance(value, str | int | float))
    return Graph(x, edge_index, y, train, val, test, edge_weight=weight, edge_attr=attr, other_inputs=others)


def _split(data: Data, key: str, num_nodes: int) -> Ints:
    if key not in data:
        return _no_nodes()
    mask = torch.as_tensor(data[key])
    if mask.dim() == 2 and len(mask) == num_nodes and mask.shape[1]:
        # A column for each of several splits.
        mask = mask[:, 0] != 0
    return node_numbers(mask.bool() if mask.dtype == torch.uint8 else mask, num_nodes, key)


def _labels(y: Tensor | None, num_nodes: int) -> Tensor:
    if y is None:
        return torch.full((num_nodes,), UNLABELLED)
    y = torch.as_tensor(y).detach().cpu()
    if y.dim() == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.is_floating_point():
        y = y.nan_to_num(nan=UNLABELLED)
        if (y != y.round()).any():
            raise InputError("y holds fractions. gatecrash audits classifiers, so y must hold class numbers.")
    return y.long().clamp(min=UNLABELLED)


def _same(value: object, other: object) -> bool:
    return value is other or (isinstance(value, np.ndarray) and np.array_equal(value, np.asarray(other)))


def _reopened(reopen: Callable[[], Graph], changes: dict[str, Any]) -> Graph:
    return replace(reopen(), **changes)
