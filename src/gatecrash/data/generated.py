"""Generated graphs with heavy-tailed degrees and labels that a model can learn."""

from collections.abc import Callable

import numpy as np
import torch

from gatecrash.core.arrays import Floats, Ints, distinct, group_pointers, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.data.edges import both_ways
from gatecrash.data.splits import stratified_split

DEGREE_TAIL = 2.0
SAME_CLASS_EDGES = 0.7
WORDS_PER_NODE = 16
WORDS_ON_TOPIC = 0.18
CLASS_SEPARATION = 1.5
VALIDATION_SHARE = 0.1
MOST_ROUNDS = 200

Drawer = Callable[[int], tuple[Ints, Ints]]


def generate(
    nodes: int = 3000,
    edges: int = 7500,
    features: int = 400,
    classes: int = 5,
    *,
    binary: bool = True,
    seed: int = 0,
    homophily: float = SAME_CLASS_EDGES,
    separation: float = CLASS_SEPARATION,
    train: float = 0.1,
    exact: bool = False,
) -> Graph:
    """A degree-corrected block model with about so many edges. A tenth of the nodes are for validation.

    Args:
        binary: Features are sparse binary words, or else dense Gaussian values.
        homophily: The share of edges that are drawn within a class. The others end anywhere.
        separation: How far a class's Gaussian centre lies from the origin, in standard deviations.
        train: The share of training nodes.
        exact: Draw again for self-loops and repeats, until there are just so many distinct edges.
    """
    if not (0 <= homophily <= 1 and 0 < train < 1 - VALIDATION_SHARE):
        raise InputError(f"homophily must be from 0 to 1 and train between 0 and 0.9, not {homophily} and {train}.")
    rng = stream(seed, "generated graph")
    labels = rng.permutation(nodes) % classes
    draw = _edge_drawer(labels, homophily, rng)
    source, target = _distinct_edges(draw, edges, nodes) if exact else draw(edges)
    x = _words(labels, features, rng) if binary else _gaussians(labels, features, separation, rng)
    return Graph(
        torch.from_numpy(x),
        both_ways(source, target, nodes),
        torch.from_numpy(labels),
        *stratified_split(labels, train=train, val=VALIDATION_SHARE, seed=seed),
        name="generated",
    )


def _edge_drawer(labels: Ints, homophily: float, rng: np.random.Generator) -> Drawer:
    by_class = np.argsort(labels, kind="stable")
    # Nodes lie along a line, class by class, each as long as its share of the edges.
    line = np.concatenate([[0], np.cumsum(1 + rng.pareto(DEGREE_TAIL, len(labels)))])
    class_starts = line[group_pointers(labels, labels.max() + 1)]

    def node_at(points: Floats) -> Ints:
        return by_class[np.searchsorted(line[1:-1], points, side="right")]

    def draw(count: int) -> tuple[Ints, Ints]:
        source = node_at(rng.uniform(0, line[-1], count))
        within = rng.random(count) < homophily
        start = np.where(within, class_starts[labels[source]], 0)
        stop = np.where(within, class_starts[labels[source] + 1], line[-1])
        return source, node_at(rng.uniform(start, stop))

    return draw


def _distinct_edges(draw: Drawer, count: int, nodes: int) -> tuple[Ints, Ints]:
    pairs = np.empty(0, dtype=np.int64)
    for _ in range(MOST_ROUNDS):
        drawn = (draw(block.stop - block.start) for block in row_blocks(count - len(pairs)))
        new = distinct(np.concatenate([(np.minimum(a, b) * nodes + np.maximum(a, b))[a != b] for a, b in drawn]))
        places = np.searchsorted(pairs, new)
        is_new = pairs.take(places, mode="clip") != new if len(pairs) else None
        pairs = new if is_new is None else np.insert(pairs, places[is_new], new[is_new])
        if len(pairs) == count:
            return np.divmod(pairs, nodes)
    raise InputError(f"{count:,} distinct edges are too many to draw among {nodes:,} nodes.")


def _words(labels: Ints, vocabulary: int, rng: np.random.Generator) -> Floats:
    shape = (len(labels), min(WORDS_PER_NODE, max(vocabulary // 4, 1)))
    topic_size = max(vocabulary // (labels.max() + 1), 1)
    on_topic = (labels[:, None] * topic_size + rng.integers(topic_size, size=shape)) % vocabulary
    words = np.where(rng.random(shape) < WORDS_ON_TOPIC, on_topic, rng.integers(vocabulary, size=shape))
    x = np.zeros((len(labels), vocabulary), dtype=np.float32)
    np.put_along_axis(x, words, 1, axis=1)
    return x


def _gaussians(labels: Ints, width: int, separation: float, rng: np.random.Generator) -> Floats:
    centres = rng.standard_normal((labels.max() + 1, width), dtype=np.float32)
    x = rng.standard_normal((len(labels), width), dtype=np.float32)
    x += (centres * separation / width**0.5)[labels]
    return x
