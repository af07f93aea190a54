"""Do a model and a graph mean the same by each column and class? A mismatch gives figures that only look right."""

from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from gatecrash.core.errors import InputError
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import TypeNames

LEAST_LABELS = 20
CLEARLY_RIGHT, CLEARLY_BETTER = 0.6, 0.25


@dataclass(frozen=True)
class Schema:
    """The columns and classes of the table that a built-in model was trained on. Empty for other graphs.

    `prescaled` says whether the features had GRB's scaling. It is None for a graph from memory, which may have had.
    """

    columns: tuple[Column, ...] = ()
    class_names: tuple[str, ...] = ()
    prescaled: bool | None = None
    types: TypeNames | None = None

    @classmethod
    def of(cls, graph: Graph) -> Schema:
        class_names = graph.class_names if graph.columns and (graph.y >= 0).any() else ()
        return cls(
            tuple(replace(column, gaps="") for column in graph.columns),
            class_names,
            graph.prescaled if graph.prescaled or graph.origin else None,
            graph.types.names if graph.types and graph.has_schema else None,
        )

    def check(self, graph: Graph) -> None:
        given = Schema.of(graph)
        if {self.prescaled, given.prescaled} == {True, False}:
            trained, loaded = ("under", "without") if self.prescaled else ("without", "under")
            raise InputError(
                f"The model was trained {trained} GRB's protocol and the graph was loaded {loaded} it, so their "
                "features differ in scale. Give both the same --protocol."
            )
        if self.types not in (None, given.types):
            assert self.types is not None
            nodes, relations = ", ".join(self.types.nodes), ", ".join(map(":".join, self.types.relations))
            raise InputError(f"The model was trained on other types, or in another order: {nodes}; {relations}.")
        for ours, theirs in zip_longest(self.columns, given.columns) if self.columns and given.columns else ():
            if _meaning(ours) != _meaning(theirs):
                raise InputError(f"The model was trained with {_meaning(ours)} where the graph has {_meaning(theirs)}.")
        is_numbered = given.class_names == tuple(map(str, range(len(given.class_names))))
        if self.class_names and not is_numbered and self.class_names[: len(given.class_names)] != given.class_names:
            raise InputError(
                f"The model was trained on the classes {list(self.class_names)}, "
                f"but the graph has {list(given.class_names)}."
            )


def check_class_order(scores: Tensor, graph: Graph) -> None:
    """Classes that are words get numbers in alphabetical order, which a user's own model may not share."""
    nodes, classes = graph.labelled(np.arange(graph.num_nodes)), graph.num_classes
    if len(nodes) < LEAST_LABELS or scores.shape[1] != classes or all(map(str.isdecimal, graph.class_names)):
        return
    confusion = np.zeros((classes, classes))
    np.add.at(confusion, (scores[nodes].argmax(1).numpy(), graph.y[nodes].numpy()), 1)
    recalls = confusion / confusion.sum(0).clip(min=1)
    outputs, meant = linear_sum_assignment(recalls, maximize=True)
    if recalls[outputs, meant].mean() > max(CLEARLY_RIGHT, recalls.diagonal().mean() + CLEARLY_BETTER):
        order = ", ".join(f"{output} for {graph.class_names[label]!r}" for output, label in enumerate(meant))
        raise InputError(
            f"The model seems to number the classes otherwise than the graph does: {order}. "
            "Give the graph those numbers as its labels."
        )


def _meaning(column: Column | None) -> str:
    if column is None:
        return "no further column"
    width = f" of {column.stop - column.start} values" if column.stop - column.start > 1 else ""
    return f"the column {column.name.lower()!r}" + (f" of {list(column.categories)}" if column.categories else width)
