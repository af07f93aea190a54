"""Generated graphs with heavy-tailed degrees and labels that a model can learn."""

import numpy as np
import torch

from gatecrash.core.arrays import Floats, Ints, group_pointers
from gatecrash.core.graph import Graph
from gatecrash.core.seeds import stream
from gatecrash.data.edges import both_ways
from gatecrash.data.splits import stratified_split

DEGREE_TAIL = 2.0
SAME_CLASS_EDGES = 0.7
WORDS_PER_NODE = 16
WORDS_ON_TOPIC = 0.18
CLASS_SEPARATION = 1.5


def generate(
    nodes: int = 3000, edges: int = 7500, features: int = 400, classes: int = 5, *, binary: bool = True, seed: int = 0
) -> Graph:
    """A degree-corrected block model with about so many edges, split 10% / 10% / 80%.

    Features are sparse binary words or, with `binary=False`, dense Gaussian values.
    """
    rng = stream(seed, "generated graph")
    labels = rng.permutation(nodes) % classes
    source, target = _edges(labels, edges, rng)
    x = (_words if binary else _gaussians)(labels, features, rng)
    return Graph(
        torch.from_numpy(x),
        both_ways(source, target, nodes),
        torch.from_numpy(labels),
        *stratified_split(labels, train=0.1, val=0.1, seed=seed),
        name="generated",
    )


def _edges(labels: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    by_class = np.argsort(labels, kind="stable")
    # Nodes lie along a line, class by class, each as long as its share of the edges.
    line = np.concatenate([[0], np.cumsum(1 + rng.pareto(DEGREE_TAIL, len(labels)))])
    class_starts = line[group_pointers(labels, labels.max() + 1)]

    def node_at(points: Floats) -> Ints:
        return by_class[np.searchsorted(line[1:-1], points, side="right")]

    source = node_at(rng.uniform(0, line[-1], count))
    within = rng.random(count) < SAME_CLASS_EDGES
    start = np.where(within, class_starts[labels[source]], 0)
    stop = np.where(within, class_starts[labels[source] + 1], line[-1])
    return source, node_at(rng.uniform(start, stop))


def _words(labels: Ints, vocabulary: int, rng: np.random.Generator) -> Floats:
    shape = (len(labels), min(WORDS_PER_NODE, max(vocabulary // 4, 1)))
    topic_size = max(vocabulary // (labels.max() + 1), 1)
    on_topic = (labels[:, None] * topic_size + rng.integers(topic_size, size=shape)) % vocabulary
    words = np.where(rng.random(shape) < WORDS_ON_TOPIC, on_topic, rng.integers(vocabulary, size=shape))
    x = np.zeros((len(labels), vocabulary), dtype=np.float32)
    np.put_along_axis(x, words, 1, axis=1)
    return x


def _gaussians(labels: Ints, width: int, rng: np.random.Generator) -> Floats:
    centres = rng.standard_normal((labels.max() + 1, width), dtype=np.float32)
    x = rng.standard_normal((len(labels), width), dtype=np.float32)
    x += (centres * CLASS_SEPARATION / width**0.5)[labels]
    return x
