"""The graph under audit."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from gatecrash.core.arrays import Ints, distinct, fingerprint, node_numbers
from gatecrash.core.errors import InputError
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.cache import GraphCache
from gatecrash.core.graph.checks import check_edge_count, checked_range, is_finite
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.feature_profile import FeatureProfile
from gatecrash.core.graph.flattening import EDGE_FIELDS
from gatecrash.core.graph.packed_ids import PackedIds
from gatecrash.core.graph.split_fields import MADE_UP, digest_of
from gatecrash.core.graph.structure import Structure
from gatecrash.core.graph.types import Types
from gatecrash.core.graph.unflattening import as_hetero, names_by_code, node_codes, relation_codes

UNLABELLED = -1
SPLITS = ("train", "val", "test")
MASKS = tuple(f"{split}_mask" for split in SPLITS)

Derivation = tuple[str, int | None]
"""What a feature follows from, in words, and the other feature that those words are about, if any."""


def no_nodes() -> Ints:
    return np.empty(0, dtype=np.int64)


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
    ends: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Features, edges, labels and splits. Nothing in gatecrash changes one in place.

    `edge_index` is what the model is given: messages flow from row 0 to row 1. `y` is -1 where a node has
    no label. The splits hold sorted node numbers. `node_ids` and `class_names` are the user's own words,
    and `x` is in the user's own units. `notes` say what the reader found in the files and did about it.

    A copy made by `dataclasses.replace` shares whatever is known about the tensors that it keeps.
    `test_sets` are a benchmark's, by name. `prescaled` says that `x` is on its scale, which a model should keep.
    `split_is_made_up` says that gatecrash chose the test nodes, so a model from elsewhere may have learnt them.
    `integer_features` says that the source's `x` was an integer tensor, which its model expects. `x` is floats anyway.
    In a `HeteroData` that is so of any type's `x`, and each node type's `is_whole` says which.
    `other_inputs` names what the source holds besides, such as `time`, which a model cannot be given.
    `derived_as_listed` has the features that follow from the edges as the source listed them.

    A graph with `types` has one numbering of all its nodes, and `edge_type` gives each edge's place among the
    relations. With several node types, each has its own columns there, and `columns` is empty. `edge_columns` name the
    columns of `edge_attr`, unless the graph has types: each relation then has its own.
    """

    x: Tensor
    edge_index: Tensor
    y: Tensor
    train: Ints = field(default_factory=no_nodes)
    val: Ints = field(default_factory=no_nodes)
    test: Ints = field(default_factory=no_nodes)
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
    types: Types | None = None
    edge_type: Tensor | None = None
    integer_features: bool = False
    split_is_made_up: bool = False
    edge_columns: tuple[Column, ...] = ()
    cache: GraphCache = field(default_factory=GraphCache, kw_only=True)
    reopening: tuple[Callable[[], Graph], Graph] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        bases = {name: [self.x] for name in ("feature range", "feature profile", "node type")}
        bases |= {"structure": [self.edge_index]}
        bases |= {"repeats": [self.edge_index, *([] if self.edge_type is None else [self.edge_type])]}
        bases |= {name: [values] for name, values in self.edge_values.items()}
        cache = self.cache.about(**bases, fingerprint=self._content)
        object.__setattr__(self, "cache", cache)
        cache.get("feature range", lambda: checked_range(self.x))
        if self.structure.num_nodes != self.num_nodes:
            structure = Structure(self.edge_index, self.num_nodes)
            object.__setattr__(self, "cache", cache.knowing("structure", [self.edge_index], structure))
        for name, values in self.edge_values.items():
            check_edge_count(name, values, self.num_listed)
            if not cache.get(name, partial(is_finite, values)):
                raise InputError(f"{name} holds NaN or an infinite value.")
        if self.types is not None:
            check_edge_count("edge_type", torch.empty(0) if self.edge_type is None else self.edge_type, self.num_listed)
            if self.num_features != self.types.type_columns.stop:
                raise InputError(f"x must have {self.types.type_columns.stop:,} columns to hold the graph's types.")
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
    def num_listed(self) -> int:
        """The edges in `edge_index`, in which a link that goes both ways is two."""
        return self.edge_index.shape[1]

    @property
    def has_schema(self) -> bool:
        """Whether it has several types of node or of edge."""
        return self.types is not None and not self.types.is_plain

    @property
    def node_type(self) -> Ints:
        """Each node's place among the types."""
        types = self.types
        return self.cache.get(
            "node type", lambda: types.of_rows(self.x).numpy() if types else np.zeros(self.num_nodes, dtype=np.int64)
        )

    @property
    def scored_nodes(self) -> Ints:
        """Those that a model classifies: the labelled type's, or all."""
        is_all = self.types is None or self.types.labelled is None
        return np.arange(self.num_nodes) if is_all else self.nodes_of(0)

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
    def repeated_links(self) -> int:
        """The edges, other than self-loops, that repeat an earlier one of their relation."""

        def count() -> int:
            source, target = self.edge_index.numpy()
            pairs = (source * self.num_nodes + target)[source != target]
            if self.edge_type is None:
                return len(pairs) - len(distinct(pairs))
            relation = self.edge_type.numpy()[source != target]
            return len(pairs) - sum(len(distinct(pairs[relation == number])) for number in distinct(relation))

        return self.structure.repeated_edges and self.cache.get("repeats", count)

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
        typed = [] if self.edge_type is None else [self.edge_type]
        return [self.x, self.edge_index, self.y, *self.edge_values.values(), *typed]

    def pickled_as(self, reopen: Callable[[], Graph]) -> Graph:
        """The same graph, for which a pickle holds `reopen` in place of the arrays."""
        return replace(self, reopening=(reopen, self))

    def rows(self, nodes: Ints) -> Tensor:
        """The nodes' features."""
        return self.x.index_select(0, torch.from_numpy(nodes))

    def nodes_of(self, node_type: str | int) -> Ints:
        """The numbers of a type's nodes, in the type's own order."""
        if isinstance(node_type, str) and self.types is None:
            raise InputError(f"The graph has no node types, so none is called {node_type!r}.")
        number = self.types.node_number(node_type) if self.types and isinstance(node_type, str) else node_type
        return np.flatnonzero(self.node_type == number)

    def require_no_schema(self, work: str) -> None:
        if self.has_schema:
            raise InputError(f"{work} needs a graph with one type of node and one relation.")

    def with_edges(self, chosen: Tensor) -> Graph:
        """Only the edges that a mask keeps, with their values."""
        values: dict[str, Any] = self.edge_values | ({} if self.edge_type is None else {"edge_type": self.edge_type})
        return replace(self, edge_index=self.edge_index[:, chosen], **{k: v[chosen] for k, v in values.items()})

    def labelled(self, nodes: Ints) -> Ints:
        """Those of the nodes that have a label."""
        return nodes[self.y.numpy()[nodes] != UNLABELLED]

    def with_labels_of(self, nodes: Ints) -> Graph:
        """The same graph with every other node's label removed."""
        y = torch.full_like(self.y, UNLABELLED)
        y[nodes] = self.y[nodes]
        return replace(self, y=y)

    def with_classes(self, count: int) -> Graph:
        """A graph with few labels or none may name fewer classes than a model tells apart."""
        unnamed = range(self.num_classes, count)
        return replace(self, class_names=(*self.class_names, *map(str, unnamed))) if unnamed else self

    def to_data(self) -> Any:
        """The graph as a PyG `Data` or `HeteroData`, with `train_mask`, `val_mask` and `test_mask`.

        If the split is made up, so is that of the graph which this data gives, until `made_up_split` is deleted from
        it or its test nodes are replaced.
        """
        x, edge_index, types = self.x.clone(), self.edge_index.clone(), self.types
        values = {name: values.clone() for name, values in self.edge_values.items()}
        if self.integer_features and not (types and types.is_hetero) and not x.frac().any():
            x = x.long()
        if types is None or self.edge_type is None:
            data = store = Data(x=x, edge_index=edge_index, **values)
        elif types.is_hetero:
            data = as_hetero(types, x, edge_index, self.edge_type, values)
            if types.labelled is None:
                return data
            store = data[types.labelled_name]
        else:
            codes = {"node_type": node_codes(types, x), "edge_type": relation_codes(types)[self.edge_type]}
            data = store = Data(x=x[:, : types.width], edge_index=edge_index, **values, **codes)
            for key, names in names_by_code(types).items():
                setattr(data, key, names)
        scored = torch.from_numpy(self.scored_nodes)
        store.y = self.y[scored]
        for split in SPLITS:
            store[f"{split}_mask"] = torch.isin(scored, torch.from_numpy(getattr(self, split)))
        if self.split_is_made_up:
            setattr(data, MADE_UP, digest_of(self.test))
        return data


def _same(value: object, other: object) -> bool:
    return value is other or (isinstance(value, np.ndarray) and np.array_equal(value, np.asarray(other)))


def _reopened(reopen: Callable[[], Graph], changes: dict[str, Any]) -> Graph:
    return replace(reopen(), **changes)
