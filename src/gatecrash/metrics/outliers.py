"""How well a standard outlier detector finds the fake nodes.

Fake nodes are as rare among those that it is fitted on as in the graph. The real nodes to score are drawn apart from
those, so that neither kind is the more familiar.
"""

from dataclasses import dataclass

import numpy as np

from gatecrash.core.arrays import Floats, Ints, row_blocks
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.resemblance import Resemblance

FALSE_ALARMS = 0.05
COMPONENTS = 8
TREES = 64
MOST_NODES = 2000
LEAST_NODES = 40
MOST_VALUES = 2**22
MOST_NEIGHBOUR_VALUES = 2**27


@dataclass(frozen=True)
class Outliers:
    """The findings of scikit-learn's `IsolationForest`, fitted on the attacked graph without knowing which are fake.

    Attributes:
        roc_auc: The chance that a fake node looks stranger than a real one.
        caught: The share of fake nodes that look stranger than all but 5% of the real ones.
        real_nodes: How many real nodes were scored: all, or a sample.
    """

    roc_auc: float
    caught: float
    real_nodes: int


class OutlierDetector:
    def __init__(self, graph: Graph, resemblance: Resemblance) -> None:
        self._graph, self._resemblance = graph, resemblance

    def __call__(self, injection: Injection) -> Outliers | None:
        if not injection.num_nodes:
            return None
        from sklearn.metrics import roc_auc_score

        real, fake = self._strangeness(injection, injection.num_nodes)
        return Outliers(
            roc_auc=float(roc_auc_score(np.arange(len(real) + len(fake)) >= len(real), np.concatenate([real, fake]))),
            caught=float((_ranks(real, fake) > 1 - FALSE_ALARMS).mean()),
            real_nodes=len(real),
        )

    def ranks(self, injection: Injection, among: int | None = None) -> Floats:
        """For each fake node, the share of real ones that look less strange.

        With `among`, it is fitted as if there were only so many fake nodes.
        """
        return _ranks(*self._strangeness(injection, among or injection.num_nodes))

    def _strangeness(self, injection: Injection, among: int) -> tuple[Floats, Floats]:
        from sklearn.ensemble import IsolationForest

        graph, rng = self._graph, stream(0, "outliers")
        size = int(np.clip(MOST_VALUES // graph.num_features, LEAST_NODES, MOST_NODES))
        # A node that it was fitted on scores differently, so the real ones to score are drawn apart from those.
        seen, scored, fakes = _sample(graph, size, rng), _sample(graph, size, rng), rng.permutation(injection.num_nodes)
        real = np.concatenate([seen, np.setdiff1d(scored, seen)])
        # Fake nodes are as rare among those that it is fitted on as they are in the graph.
        fakes_seen = min(round(among * len(seen) / graph.num_nodes), len(fakes), size)
        fitted = np.concatenate([np.arange(len(seen)), len(real) + np.arange(fakes_seen)])

        rows = graph.rows(np.pad(real, (0, len(fakes))))
        rows[len(real) :] = injection.features[fakes]
        traits = _row_traits(rows.numpy(), fitted)
        del rows
        traits = np.column_stack([traits, _link_traits(graph, injection, self._resemblance, real, fakes)])
        forest = IsolationForest(n_estimators=TREES, random_state=0).fit(traits[fitted])
        strangeness = -forest.score_samples(np.delete(traits, np.flatnonzero(~np.isin(real, scored)), axis=0))
        return strangeness[: len(scored)], strangeness[len(scored) :][fakes.argsort()]


def _ranks(real: Floats, fake: Floats) -> Floats:
    return np.searchsorted(np.sort(real), fake) / len(real)


def _sample(graph: Graph, size: int, rng: np.random.Generator) -> Ints:
    """Real nodes: fewer than `size` if their neighbours' rows are too many to read."""
    nodes = rng.choice(graph.num_nodes, min(size, graph.num_nodes), replace=False)
    affordable = graph.incoming.degree(nodes).cumsum() * graph.num_features <= MOST_NEIGHBOUR_VALUES
    return nodes[: max(affordable.sum(), LEAST_NODES)]


def _row_traits(rows: Floats, fitted: Ints) -> Floats:
    """The first principal components, the length of what they leave out, and the number of non-zeros.

    It scales `rows` in place.
    """
    from sklearn.utils.extmath import randomized_svd

    non_zeros = np.count_nonzero(rows, axis=1)
    rows /= np.maximum(np.maximum(rows.max(0), -rows.min(0)), np.finfo(rows.dtype).tiny)
    rows -= rows[fitted].mean(0)
    spans = np.ptp(rows, axis=0)
    rows /= np.where(spans > 0, spans, 1)
    axes = randomized_svd(rows[fitted], COMPONENTS, n_iter=2, random_state=0)[2]
    components = rows @ axes.T
    left_out = [np.linalg.norm(rows[block] - components[block] @ axes, axis=1) for block in row_blocks(*rows.shape)]
    # With no more columns than components, what is left is rounding error.
    return np.column_stack([components, np.concatenate(left_out).round(3), non_zeros])


def _link_traits(graph: Graph, injection: Injection, resemblance: Resemblance, real: Ints, fakes: Ints) -> Floats:
    """The logarithm of the degree, and homophily."""
    ends, nodes = np.sort(injection.edges.numpy(), axis=None), np.concatenate([real, graph.num_nodes + fakes])
    degrees = np.searchsorted(ends, nodes, side="right") - np.searchsorted(ends, nodes)
    degrees[: len(real)] += graph.incoming.degree(real)
    homophily = np.concatenate([resemblance.homophily(injection, real), resemblance.homophily(injection)[fakes]])
    return np.column_stack([np.log1p(degrees), np.nan_to_num(homophily)])
