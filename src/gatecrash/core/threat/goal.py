"""What the attacker wants."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph.graph import SPLITS, UNLABELLED, Graph
from gatecrash.core.graph.selection import Selection, select

TARGET_SPLITS = (*SPLITS, "unlabelled", "all")


@dataclass(frozen=True)
class Goal:
    """The nodes to misclassify and, optionally, the class that they should be taken for.

    The targets are the nodes that meet all of `targets`, `split` and `of_class`. With neither of the first two,
    they come from the labelled test nodes. A target without a label counts as fooled once its prediction changes.

    Args:
        targets: Node numbers, a mask, or the user's own ids as strings.
        to: A class's number or name. By default any wrong class will do.
        of_class: The targets' true class, by number or name.
        split: `train`, `val`, `test`, `unlabelled` or `all`.
        node_type: The targets' type. A `HeteroData` needs it unless just one type has labels. Its `targets` are that
            type's own numbers.
    """

    targets: Selection | None = None
    to: int | str | None = None
    of_class: int | str | None = None
    split: str | None = None
    node_type: str | None = None

    def __post_init__(self) -> None:
        if self.split is not None:
            require_choice("split", self.split, TARGET_SPLITS)

    def on(self, graph: Graph) -> Aim:
        """Fill in the defaults from the graph, and refuse a goal that makes no sense there."""
        targets, labels = self._candidates(graph), graph.y.numpy()
        if self.targets is not None:
            require_scored(graph, targets)
        if graph.types is not None or self.node_type is not None:
            targets = np.intersect1d(targets, self._of_type(graph), assume_unique=True)
        if self.of_class is not None:
            targets = targets[labels[targets] == class_number(graph, self.of_class)]
        if not len(targets):
            raise InputError("There are no targets: no node meets the goal's ids, split and class.")
        to = None if self.to is None else class_number(graph, self.to)
        if to is not None and self.of_class is not None and to == class_number(graph, self.of_class):
            raise InputError(
                f"The targets are of class {graph.class_names[to]!r}, so it is no error to take them for it."
            )
        if to in graph.unused_classes:
            raise InputError(f"Class {graph.class_names[to]!r} is in no split, so no model has learnt to answer it.")
        return Aim(targets, to, graph.unused_classes)

    def _of_type(self, graph: Graph) -> Ints:
        if self.node_type is None:
            return graph.scored_nodes
        require_scored(graph, nodes := graph.nodes_of(self.node_type))
        return nodes

    def _candidates(self, graph: Graph) -> Ints:
        if self.targets is not None:
            listed = select(graph, self.targets, "targets")
            return listed if self.split is None else np.intersect1d(listed, _split(graph, self.split))
        if self.split is not None:
            return _split(graph, self.split)
        if not len(graph.test):
            raise InputError(
                "There are no targets: the graph has no test nodes. Give it a `test_mask`, or pass Goal(targets=...)."
            )
        labelled = graph.labelled(graph.test)
        return labelled if len(labelled) else graph.test


@dataclass(frozen=True, eq=False)
class Aim:
    """A goal as it applies to one graph. An attack gains nothing by passing a target off as a `barred` class."""

    targets: Ints
    to: int | None
    barred: tuple[int, ...] = ()

    def met(self, predictions: Tensor, labels: Tensor) -> Tensor:
        """For each target, whether the attacker got what they wanted."""
        wrong = predictions != labels
        return wrong if self.to is None else wrong & (predictions == self.to)


def require_scored(graph: Graph, nodes: Ints) -> None:
    if (types := graph.types) is None or not types.is_hetero:
        return
    if types.labelled is None:
        raise InputError("No node type has labels, so name the one that the model classifies: Goal(node_type=...).")
    if len(others := nodes[graph.node_type[nodes] != types.labelled]):
        theirs, ours = (types.nodes[number].name for number in (graph.node_type[others[0]], types.labelled))
        raise InputError(f"Node {others[0]} is of type {theirs!r}, but the nodes that are classified are {ours!r}.")


def class_number(graph: Graph, label: int | str) -> int:
    if isinstance(label, str):
        require_choice("class", label, graph.class_names)
        return graph.class_names.index(label)
    if label not in range(graph.num_classes):
        raise InputError(f"Unknown class {label}. The graph's classes are 0 to {graph.num_classes - 1}.")
    return int(label)


def _split(graph: Graph, name: str) -> Ints:
    if name in SPLITS:
        return getattr(graph, name)
    return np.arange(graph.num_nodes) if name == "all" else np.flatnonzero(graph.y.numpy() == UNLABELLED)
