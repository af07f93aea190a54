"""Steps that several single-node attacks share. They change a batch in place."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.constraints.likeness import HomophilyConstraint
from gatecrash.attacks.flip.problem import FlipProblem, Pairs
from gatecrash.attacks.steps import descend, noisy_start
from gatecrash.core.arrays import Bools, Ints
from gatecrash.engine import Batch
from gatecrash.engine.batch import NO_PARTNER
from gatecrash.engine.rows import RowSet

MOMENTUM = 0.7
LAST_STEP_SIZE = 0.03


def with_noisy_features(problem: FlipProblem, pairs: Pairs, rng: np.random.Generator) -> Batch:
    domain = problem.budget.domain
    if domain.is_fixed:
        return problem.unlinked(pairs)
    return problem.unlinked(pairs, domain.project(noisy_start(domain, len(pairs) * problem.budget.nodes, rng)))


def entry_points(problem: FlipProblem, nodes: Ints) -> Ints:
    """Each node itself or, if that is not linkable, its linkable neighbour of lowest degree; else -1."""
    entries = np.where(problem.may_link(nodes, nodes), nodes, NO_PARTNER)
    barred = np.flatnonzero(entries == NO_PARTNER)
    owner, neighbours = problem.graph.incoming.expand(nodes[barred])
    order = np.argsort(-problem.graph.incoming.degree(neighbours), kind="stable")
    order = order[problem.may_link(nodes[barred][owner[order]], neighbours[order])]
    entries[barred[owner[order]]] = neighbours[order]
    return entries


def closed_links(problem: FlipProblem, batch: Batch, candidates: RowSet) -> Bools:
    """The links that cannot be added, as (injection, fake node, candidate)."""
    allowed = problem.may_link(batch.targets[:, None], candidates.rows)
    closed = np.repeat(~allowed[:, None], batch.num_fakes, axis=1)
    index, place = np.nonzero(batch.partners != NO_PARTNER)
    fakes, columns = batch.fakes[index, place], candidates.locate(batch.partners[index, place])
    closed[index[columns >= 0], fakes[columns >= 0], columns[columns >= 0]] = True
    degrees = np.zeros(closed.shape[:2], dtype=np.int64)
    np.add.at(degrees, (index, fakes), 1)
    closed[degrees >= problem.budget.max_degree] = True
    return closed


def links_at(problem: FlipProblem, entries: Ints, candidates: RowSet) -> Ints:
    """From fake node · candidates + column, as in a flattened table, to fake node · N + partner. -1 stays."""
    fakes, columns = np.divmod(entries, len(candidates))
    return np.where(entries < 0, NO_PARTNER, fakes * problem.graph.num_nodes + candidates.rows[columns])


def best_of(problem: FlipProblem, batch: Batch, pairs: Pairs, place: int, links: Ints, valid: Bools) -> Ints:
    """For each injection, which of its candidate links at `place` leaves the smallest gap, scored exactly.

    A link is fake node · N + partner, or -1 for none. Gives -1 where no candidate is valid.
    """
    index, column = np.nonzero(valid)
    trials = batch.select(index)
    set_links(problem, trials, np.arange(len(index)), place, links[index, column])
    gaps = np.full(links.shape, np.inf)
    gaps[index, column] = pairs[index].gap(problem.query(trials)).numpy()
    return np.where(valid.any(1), links[np.arange(len(links)), gaps.argmin(1)], NO_PARTNER)


def set_links(problem: FlipProblem, batch: Batch, index: Ints, place: int, links: Ints) -> None:
    fakes, partners = np.divmod(links.clip(min=0), problem.graph.num_nodes)
    batch.fakes[index, place], batch.partners[index, place] = fakes, np.where(links < 0, NO_PARTNER, partners)


def feature_gradient(problem: FlipProblem, batch: Batch, losses: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """Each injection's loss, and the gradient in `batch.features`."""
    features = batch.features.detach().requires_grad_()
    with torch.enable_grad():
        values = losses(problem.engine.scores_apart(replace(batch, features=features)))
        if not values.requires_grad:
            return values, torch.zeros_like(features)
        return values.detach(), torch.autograd.grad(values.sum(), features, materialize_grads=True)[0]


def tune_features(
    problem: FlipProblem, batch: Batch, index: Ints, pairs: Pairs, steps: int, first_size: float, homophily: float = 0.0
) -> None:
    """Sign steps with momentum on the chosen injections, whose goals are `pairs`. Each keeps its own best rows.

    With `homophily`, a row keeps that cosine with each of its partners.
    """
    if problem.budget.domain.is_fixed or not len(index):
        return
    part = batch.select(index).compact()
    best, best_gaps = part.features.clone(), problem.clean.new_full((len(index),), torch.inf)

    def objective(_: int, features: Tensor) -> tuple[float, Tensor]:
        gaps, gradient = feature_gradient(problem, replace(part, features=features), pairs.gap)
        rows = part.feature_rows[(gaps < best_gaps).numpy()].ravel()
        best[rows] = features[rows]
        torch.minimum(gaps, best_gaps, out=best_gaps)
        return float(gaps.sum()), gradient

    sizes = np.geomspace(first_size, LAST_STEP_SIZE, steps).tolist()
    domain = problem.budget.domain
    if homophily:
        owner, place = np.nonzero(part.partners != NO_PARTNER)
        rows = part.feature_rows[owner, part.fakes[owner, place]]
        domain = HomophilyConstraint.of(domain, problem.graph, rows, part.partners[owner, place], homophily)
    descend(domain, part.features, objective, Tensor.sign_, sizes, momentum=MOMENTUM)
    batch.features[batch.feature_rows[index].ravel()] = best[part.feature_rows.ravel()]


def still_open(problem: FlipProblem, batch: Batch, index: Ints, pairs: Pairs) -> Ints:
    """Those of the chosen injections that have not won yet. `pairs` covers the whole batch."""
    return index[~problem.is_won(pairs[index], problem.query(batch.select(index)))]


def draw(allowed: Bools, rng: np.random.Generator) -> Ints:
    """One allowed column for each row, or -1."""
    lots = np.where(allowed, rng.random(allowed.shape, dtype=np.float32), -1)
    return np.where(allowed.any(1), lots.argmax(1), NO_PARTNER)
