"""Greedy flips of the fake nodes' links and features, by the meta-gradient."""

from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.baselines.linear import ClassPairs, at_most
from gatecrash.attacks.baselines.meta.retraining import Retraining, SoftGraph
from gatecrash.attacks.links import targets_near
from gatecrash.attacks.losses import cross_entropy
from gatecrash.attacks.settings import check_settings
from gatecrash.attacks.starts import completed
from gatecrash.attacks.wiring import in_batches, nearest_partners
from gatecrash.core.arrays import Ints, distinct, rank_in_group, stable_order
from gatecrash.core.runtime.progress import track
from gatecrash.core.sparse import sparse_if_mostly_zeros
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.rows import take

MOST_TRAINING_NODES = 512
LEAST_POOL = 2048
PAIRS_PER_ROUND = 2**13
LINKING_SHARE_OF_ROUNDS = 0.7
# A block of features starts at this many rows' worth over all the rounds, and shrinks to nothing.
FLIPS_PER_ENTRY = 8


@dataclass(frozen=True)
class MetaAttack:
    """The gradient is taken through the training of a linear two-layer GCN, and the best entries are flipped.

    Args:
        batches: How many parts the fake nodes come in. Each is added, spends its budget and is frozen.
        rounds: Meta-gradients for each batch. Each flips one block of links and one of features.
        epochs: Steps of the training that is unrolled.
        surrogate: The kind of model that labels the targets under `transfer`.
    """

    batches: int = 1
    rounds: int = 40
    epochs: int = 100
    surrogate: str = "gcn"

    def __post_init__(self) -> None:
        check_settings(self, counts=["batches", "rounds", "epochs"])

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection | None = None) -> Injection:
        return completed(problem, start, lambda rest: self._afresh(rest, rng))

    def _afresh(self, problem: Problem, rng: np.random.Generator) -> Injection:
        budget, domain = problem.budget, problem.budget.domain
        pool = at_most(max(LEAST_POOL, 2 * budget.edges), nearest_partners(problem), rng)
        meta = MetaGradient(problem, self.surrogate, pool, self.epochs, rng)
        degrees = budget.even_degrees(len(pool))
        position = domain.clamp_(domain.lower.new_zeros(budget.nodes, len(domain.lower)))
        rows, gain = domain.project(position).clone(), torch.zeros_like(position)
        links = np.empty((2, 0), dtype=np.int64)

        batches = in_batches(degrees, self.batches)
        rounds = [(batch, *plan) for batch in batches for plan in enumerate(self._schedule(batch, degrees))]
        for batch, done, due in track(rounds, "Flipping entries"):
            candidates = _candidates(due, links, pool, rng)
            for_features, for_links = meta(rows[: batch[-1] + 1], links, candidates)
            links = np.concatenate([links, _best_links(candidates, for_links, due, links[1])], axis=1)
            gain[batch] -= for_features[batch]
            share = min(FLIPS_PER_ENTRY / self.rounds, 1) * (1 - done / self.rounds)
            position[batch] = _flipped(domain, position[batch], for_features[batch], ceil(share * position.shape[1]))
            rows[batch] = domain.project(position[batch], gain[batch])
        return problem.injection(rows, *links)

    def _schedule(self, batch: Ints, degrees: Ints) -> list[Ints]:
        """For each round, the fake nodes that get a link, once for each. The last rounds are left to the features."""
        slots = np.repeat(batch, degrees[batch])
        linking = max(int(LINKING_SHARE_OF_ROUNDS * self.rounds), 1)
        return np.array_split(slots[stable_order(rank_in_group(slots))], linking) + [slots[:0]] * (
            self.rounds - linking
        )


class MetaGradient:
    """The gradient of Σ ln p_y over the targets, on a model that is trained on the attacked graph."""

    def __init__(self, problem: Problem, surrogate: str, pool: Ints, epochs: int, rng: np.random.Generator) -> None:
        (engine,) = problem.engines([surrogate])
        positions = targets_near(problem.graph, engine.targets, pool)
        self._problem, self._targets, self._labels = (
            problem,
            engine.targets[positions],
            problem.labels(engine)[positions],
        )
        nodes = at_most(MOST_TRAINING_NODES, problem.surrogates.training_nodes, rng)
        self.retraining = Retraining(problem.graph, nodes, engine.clean.shape[1], epochs, rng)
        self._field = self._targets
        for _ in range(2):
            self._field = distinct(np.concatenate([self._field, problem.graph.incoming.expand(self._field)[1]]))
        self._field = distinct(np.concatenate([self._field, pool]))
        self._field_rows = sparse_if_mostly_zeros(problem.graph.rows(self._field))

    @torch.enable_grad()
    def __call__(self, rows: Tensor, links: Ints, candidates: Ints) -> tuple[Tensor, Tensor]:
        """In the features, and in the candidates' weights at zero. Links are columns of (fake node, partner)."""
        problem = self._problem
        rows, absent = rows.detach().requires_grad_(), rows.new_zeros(candidates.shape[1], requires_grad=True)
        ends = problem.injection(rows, *np.concatenate([links, candidates], axis=1)).edge_index.cpu().numpy()
        weights = torch.cat([rows.new_ones(links.shape[1]), absent]).repeat(1 if problem.budget.directed else 2)
        graph = SoftGraph(problem.graph, len(rows), ends, weights)
        trained = self.retraining(graph, rows)
        projected = self._field_rows @ trained
        scores = graph.propagated(
            self._targets, lambda nodes: take(projected, np.searchsorted(self._field, nodes)), rows @ trained
        )
        losses = cross_entropy(scores, self._labels, problem.aim.to)
        (for_features,) = torch.autograd.grad(losses.sum(), rows, retain_graph=len(absent) > 0)
        if not len(absent):
            return for_features, absent.detach()
        # The loss is steepest at the targets that are already won, which would draw every link.
        counted = ClassPairs.of(scores.detach(), self._labels, problem.aim.to).counted
        return for_features, torch.autograd.grad(losses[counted].sum(), absent)[0]


def _candidates(due: Ints, links: Ints, pool: Ints, rng: np.random.Generator) -> Ints:
    """The absent links between the fake nodes that are due for one and a block of the pool."""
    fakes = np.unique(due)
    enough = np.bincount(np.concatenate([links[0], due]), minlength=1).max()
    partners = at_most(max(PAIRS_PER_ROUND // max(len(fakes), 1), 2 * len(due), enough), pool, rng)
    pairs = np.stack([np.repeat(fakes, len(partners)), np.tile(partners, len(fakes))])
    stride = pool[-1] + 1
    return pairs[:, ~np.isin(pairs[0] * stride + pairs[1], links[0] * stride + links[1])]


def _best_links(candidates: Ints, slopes: Tensor, due: Ints, linked: Ints) -> Ints:
    """The steepest candidates. A partner is taken twice only if need be, since slopes pile links on a few nodes."""
    wanted = np.bincount(due).tolist()
    order = slopes.argsort(stable=True).tolist()
    fakes, partners = candidates.tolist()
    kept: set[int] = set()
    taken = set(linked.tolist())
    for may_repeat in (False, True):
        for index in order if len(kept) < len(due) else ():
            if wanted[fakes[index]] and index not in kept and (may_repeat or partners[index] not in taken):
                wanted[fakes[index]] -= 1
                kept.add(index)
                taken.add(partners[index])
    return candidates[:, sorted(kept)]


def _flipped(domain: Domain, position: Tensor, gradient: Tensor, count: int) -> Tensor:
    """In each row, the `count` entries that gain most by it move to the better end of their range."""
    ends = torch.where(gradient < 0, domain.upper, torch.where(gradient > 0, domain.lower, position))
    chosen = (gradient * (position - ends)).topk(count, dim=1, sorted=False).indices
    return position.scatter(1, chosen, ends.gather(1, chosen))
