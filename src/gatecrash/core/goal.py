"""What the attacker wants."""

from dataclasses import dataclass

from torch import Tensor

from gatecrash.core.arrays import Ints, Nodes, node_numbers
from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph import Graph


@dataclass(frozen=True)
class Goal:
    """The nodes to misclassify and, optionally, the class that they should be taken for.

    Args:
        targets: Node numbers or a mask. By default the labelled test nodes.
        to: A class's number or name. By default any wrong class will do.
    """

    targets: Nodes | None = None
    to: int | str | None = None

    def on(self, graph: Graph) -> "Aim":
        """Fill in the defaults from the graph, and refuse a goal that makes no sense there."""
        if self.targets is None:
            targets = graph.labelled(graph.test)
            if not len(targets):
                raise InputError(
                    "There are no targets: the graph has no labelled test nodes. "
                    "Give it `y` and a `test_mask`, or pass Goal(targets=...)."
                )
        else:
            targets = node_numbers(self.targets, graph.num_nodes, "targets")
            if not len(targets):
                raise InputError("There are no targets: the goal names no node.")
            unlabelled = targets[graph.y.numpy()[targets] < 0]
            if len(unlabelled):
                raise InputError(f"Target {unlabelled[0]} has no label, so its accuracy cannot be measured.")
        return Aim(targets, None if self.to is None else class_number(graph, self.to))


@dataclass(frozen=True, eq=False)
class Aim:
    """A goal as it applies to one graph."""

    targets: Ints
    to: int | None

    def met(self, predictions: Tensor, labels: Tensor) -> Tensor:
        """For each target, whether the attacker got what they wanted."""
        wrong = predictions != labels
        return wrong if self.to is None else wrong & (predictions == self.to)


def class_number(graph: Graph, label: int | str) -> int:
    if isinstance(label, str):
        require_choice("class", label, graph.class_names)
        return graph.class_names.index(label)
    if label not in range(graph.num_classes):
        raise InputError(f"Unknown class {label}. The graph's classes are 0 to {graph.num_classes - 1}.")
    return int(label)
