"""Doubts about a model whose answers show no skill, as one with the wrong weights or columns has none."""

from collections.abc import Callable, Iterator

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.data.wording import quote
from gatecrash.metrics.chance import beats_chance

LEAST_VARIETY = 0.05
"""The predictions outside the most predicted class, as a share of the labels outside it."""
LEAST_LIFT, SHARP = 0.05, 3
CHECK = "Check that its weights were loaded, and that the columns are in the order and on the scale of its training."


def of_predictions(graph: Graph, predict: Callable[[Ints], Ints]) -> Iterator[str]:
    labels, every = graph.y.numpy(), graph.scored_nodes
    groups: list[tuple[str, Callable[[], Ints]]] = [
        ("labelled test nodes", lambda: graph.test),
        ("labelled nodes", lambda: every[~np.isin(labels[every], graph.unused_classes)]),
    ]
    for words, members in groups:
        nodes = graph.labelled(members())
        if len(np.unique(labels[nodes])) > 1:
            yield from _against_labels(graph, predict(nodes), labels[nodes], f"{len(nodes):,} {words}")
            return
    if len(answers := np.unique(predict(every))) == 1:
        yield f"The model answers class {quote(graph.class_names[answers[0]])} for every node. {CHECK}"


def _against_labels(graph: Graph, predictions: Ints, labels: Ints, nodes: str) -> Iterator[str]:
    answers, sizes = (np.bincount(classes, minlength=graph.num_classes) for classes in (predictions, labels))
    shares, top = answers / len(labels), answers.argmax()
    if 1 - shares[top] < LEAST_VARIETY * (labels != top).mean():
        yield (
            f"The model answers class {quote(graph.class_names[top])} for {shares[top]:.1%} of the {nodes}, "
            f"though {(labels == top).mean():.1%} are of it. {CHECK}"
        )
        return
    # Answers that are dealt out at random give each class a recall of its share of the answers.
    recalls = np.bincount(labels[predictions == labels], minlength=len(sizes))[sizes > 0] / sizes[sizes > 0]
    shares = shares[sizes > 0]
    # A detector that flags few nodes, and mostly the right ones, has little lift and is no guesser.
    is_sharp = len(shares) == 2 and (recalls > SHARP * shares).any()
    if ((recalls - shares).mean() < LEAST_LIFT and not is_sharp) or not beats_chance(predictions, labels):
        yield (
            f"The model is not clearly better than chance on the {nodes}: the mean of the classes' recalls is "
            f"{recalls.mean():.1%}, and guessing gives {shares.mean():.1%}. {CHECK}"
        )
