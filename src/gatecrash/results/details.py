"""What happened node by node, under the user's ids: all that a report needs once the graph is gone."""

from typing import Literal

import numpy as np

from gatecrash.results.setting import Record


class Predictions(Record):
    """For each target. A margin is the logit of its label, or else its clean prediction, less the best other."""

    classes: tuple[int, ...]
    margins: tuple[float, ...]


class DrawnNode(Record):
    id: str
    kind: Literal["target", "real", "fake"]
    label: int = -1


class Neighbourhood(Record):
    """One flipped target, first, with some of its neighbours and of the fake nodes within two hops.

    `target` is its position among the targets, and `edges` hold positions in `nodes`.
    """

    target: int
    nodes: tuple[DrawnNode, ...]
    edges: tuple[tuple[int, int], ...]
    neighbours: int
    fakes: int


class InjectionDetails(Record):
    predictions: Predictions
    neighbourhood: Neighbourhood | None


class Details(Record):
    """`ids`, `labels` and `degrees` are the targets'. `injections` go with the result's findings."""

    ids: tuple[str, ...]
    labels: tuple[int, ...]
    degrees: tuple[int, ...]
    clean: Predictions
    injections: tuple[InjectionDetails, ...]
    partner_ids: dict[int, str]
    fake_prefix: str

    def without_ids(self) -> Details:
        """With made-up names, whose numbers say nothing about where a node stands in the user's files."""
        names = [f"target-{number + 1}" for number in np.random.default_rng().permutation(len(self.ids))]

        def renamed(around: Neighbourhood) -> Neighbourhood:
            words = {"target": names[around.target], "real": ""}
            nodes = tuple(node.model_copy(update={"id": words.get(node.kind, node.id)}) for node in around.nodes)
            return around.model_copy(update={"nodes": nodes})

        injections = tuple(
            each.model_copy(update={"neighbourhood": each.neighbourhood and renamed(each.neighbourhood)})
            for each in self.injections
        )
        return self.model_copy(update={"ids": tuple(names), "injections": injections, "partner_ids": {}})
