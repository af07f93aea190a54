"""On a large graph: the pool of anchors and targets that are worth planning with.

A budget can flip only a few of a large graph's targets. One pass over the targets' edges finds the anchors that
promise most, and all later work costs what that pool costs.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.coverage.pushes import measure_pushes
from gatecrash.attacks.ensemble import MOST_FIELD_EDGES, Ensemble
from gatecrash.attacks.losses import margin
from gatecrash.attacks.manner import Manner
from gatecrash.attacks.reach import Reach, closed_neighbourhoods, push_shapes
from gatecrash.core.arrays import Floats, Ints, row_blocks
from gatecrash.core.graph.in_edges import pieces
from gatecrash.core.runtime.seeds import stream

MOST_FORECAST_VALUES = 2**23
"""Pairs of an anchor and a target, times classes."""
ANCHORS_PER_EDGE = 3
LEAST_ANCHORS = 2000
PAIRS_MEASURED = 50_000
PAIRS_PER_PIECE = 2**18


def focused(problem: Problem, surrogates: Sequence[str], manner: Manner) -> tuple[Ensemble, Reach]:
    """`focus` on the attacked models, done once for a problem."""
    engines = problem.engines(surrogates, hedged=True)
    if (key := (manner, *engines)) not in problem.focused:
        ensemble = replace(Ensemble.of(problem, engines), manner=manner)
        problem.focused[key] = focus(ensemble, stream(problem.seed, "focus"))
    return problem.focused[key]


def focus(ensemble: Ensemble, rng: np.random.Generator) -> tuple[Ensemble, Reach]:
    """The ensemble against the targets to plan for, and the anchors that reach them. A small problem keeps all."""
    graph, budget = ensemble.problem.graph, ensemble.problem.budget
    most_pairs = MOST_FORECAST_VALUES // ensemble.beliefs.shape[1]
    if (graph.incoming.degree(ensemble.targets) + 1).sum() <= most_pairs:
        return ensemble, Reach.of(graph, ensemble.targets, budget.linkable, budget.role)

    ensemble = _nearest_to_linkable(ensemble)
    pairs = graph.incoming.degree(ensemble.targets) + 1
    leads, stakes = _leads_and_stakes(ensemble)
    sample = ensemble.narrowed(_within(rng.permutation(len(pairs)), pairs, PAIRS_MEASURED))
    sample_reach = Reach.of(graph, sample.targets, budget.linkable, budget.role)
    if budget.domain.is_fixed or not len(sample_reach.nodes):
        ensemble = ensemble.narrowed(_easiest(ensemble, leads, stakes))
        return ensemble, Reach.of(graph, ensemble.targets, budget.linkable, budget.role)

    mixes = measure_pushes(sample, sample_reach, rng).mixes / (ensemble.units.numpy() * ensemble.first_temperature)
    promise = _Promise(ensemble, leads, stakes, mixes)
    anchors = promise.best_anchors(max(ANCHORS_PER_EDGE * budget.edges, LEAST_ANCHORS))
    ensemble = ensemble.narrowed(promise.best_targets(anchors, most_pairs))
    return ensemble, Reach.of(graph, ensemble.targets, anchors, budget.role)


class _Promise:
    """What a lone edge to an anchor would save at a target: stake · (σ(lead) − σ(lead − push)), for each model."""

    def __init__(self, ensemble: Ensemble, leads: Floats, stakes: Floats, mixes: Floats) -> None:
        self._graph, self._linkable = ensemble.problem.graph, ensemble.problem.budget.linkable
        self._targets, self._role = ensemble.targets, ensemble.problem.budget.role
        self._leads, self._stakes, self._mixes = leads, stakes, mixes

    def best_anchors(self, count: int) -> Ints:
        """The models take turns to choose, so that one that is easy to fool does not choose alone."""
        totals = np.zeros((len(self._leads.T), self._graph.num_nodes))
        for piece in pieces(self._graph.incoming.degree(self._targets) + 1, PAIRS_PER_PIECE):
            target, anchors = closed_neighbourhoods(self._graph, self._targets[piece])
            for total, gains in zip(totals, self._gains(anchors, piece.start + target).T, strict=True):
                np.add.at(total, anchors, gains)
        in_turns = np.stack([np.argsort(-total[self._linkable], kind="stable")[:count] for total in totals], 1).ravel()
        first_turns = np.sort(np.unique(in_turns, return_index=True)[1])
        return np.sort(self._linkable[in_turns[first_turns[:count]]])

    def best_targets(self, anchors: Ints, most_pairs: int) -> Ints:
        """Positions of the targets that the anchors reach, as many as fit, and first those with most to gain."""
        positions = np.full(self._graph.num_nodes, -1)
        positions[self._targets] = np.arange(len(self._targets))
        pairs, gains = np.zeros((2, len(self._targets)))
        for piece in pieces(self._graph.outgoing.degree(anchors) + 1, PAIRS_PER_PIECE):
            anchor, receivers = self._graph.outgoing.expand(anchors[piece])
            senders = np.concatenate([anchors[piece][anchor], anchors[piece]])
            target = positions[np.concatenate([receivers, anchors[piece]])]
            senders, target = senders[target >= 0], target[target >= 0]
            np.add.at(pairs, target, 1.0)
            np.add.at(gains, target, self._gains(senders, target).sum(1))
        reached = np.flatnonzero(pairs)
        return _within(reached[np.argsort(-gains[reached] / pairs[reached], kind="stable")], pairs, most_pairs)

    def _gains(self, anchors: Ints, positions: Ints) -> Floats:
        pushes, leads = (
            push_shapes(self._graph, anchors, self._targets[positions], self._role) @ self._mixes,
            self._leads[positions],
        )
        return self._stakes[positions] * (expit(leads) - expit(leads - pushes))


def _nearest_to_linkable(ensemble: Ensemble) -> Ensemble:
    """The targets within one hop of a linkable node or, if there are none, within the fewest hops."""
    graph, rim = ensemble.problem.graph, ensemble.problem.budget.linkable
    is_near = np.zeros(graph.num_nodes, dtype=bool)
    is_near[rim] = True
    while len(rim) and not is_near[ensemble.targets].all():
        was_near = is_near.copy()
        for piece in pieces(graph.outgoing.degree(rim), PAIRS_PER_PIECE):
            is_near[graph.outgoing.expand(rim[piece])[1]] = True
        if len(positions := np.flatnonzero(is_near[ensemble.targets])):
            return ensemble.narrowed(positions)
        rim = np.flatnonzero(is_near & ~was_near)
    return ensemble


def _leads_and_stakes(ensemble: Ensemble) -> tuple[Floats, Floats]:
    """As (target, model): how far the goal is, in temperatures, and the chance that it is not met already."""
    leads, stakes = np.empty((2, len(ensemble.targets), len(ensemble.engines)), dtype=np.float32)
    for rows in row_blocks(*ensemble.beliefs.shape):
        for model, engine in enumerate(ensemble.engines):
            predicted = engine.clean[rows].argmax(1)
            lead = margin(engine.clean[rows], predicted, ensemble.problem.aim.to)
            leads[rows, model] = lead / (ensemble.units[model] * ensemble.first_temperature)
            stakes[rows, model] = ensemble.chances[rows].gather(1, predicted[:, None])[:, 0]
    return leads, stakes


def _easiest(ensemble: Ensemble, leads: Floats, stakes: Floats) -> Ints:
    """With no push to measure: the targets nearest to a flip, as many as a link gradient can serve."""
    incoming = ensemble.problem.graph.incoming
    degrees = incoming.degree(ensemble.targets) + 1
    ease = (stakes / (1 + leads.clip(min=0))).mean(1) / degrees
    order = np.argsort(-ease, kind="stable")[: max(ANCHORS_PER_EDGE * ensemble.problem.budget.edges, LEAST_ANCHORS)]
    target, senders = incoming.expand(ensemble.targets[order])
    return _within(order, np.bincount(order[target], incoming.degree(senders), len(degrees)), MOST_FIELD_EDGES)


def _within(order: Ints, costs: np.ndarray, limit: int) -> Ints:
    """The first items of the order whose costs fit the limit, and at least one, sorted."""
    return np.sort(order[: max(int(np.searchsorted(costs[order].cumsum(), limit, side="right")), 1)])
