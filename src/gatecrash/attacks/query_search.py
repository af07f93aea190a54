"""Keeps those parts of a proposed injection that the victim's answers show to help."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gatecrash.attacks.losses import failure_chances, soft_failures
from gatecrash.attacks.query_problem import TYPICAL_LEAD, Query
from gatecrash.core.arrays import Bools, Floats, Ints
from gatecrash.core.injection import Injection


class Search:
    """Holds an injection and the victim's `scores` under it.

    One answer covers every target, and a fake node moves only those near it. So a proposal changes many fake
    nodes at once, and each is credited with the change at the targets near it.
    """

    def __init__(self, problem: Query, injection: Injection, scores: Tensor) -> None:
        self.problem = problem
        self.injection, self.scores = injection, scores
        self.chances = failure_chances(problem.beliefs(), problem.aim.to)
        graph, targets = problem.graph, problem.aim.targets
        target, senders = graph.incoming.expand(targets)
        own = np.arange(len(targets))
        target, senders = np.concatenate([target, own]), np.concatenate([senders, targets])
        at_sender, at_target = (graph.incoming.degree(nodes) + 1.0 for nodes in (senders, targets[target]))
        pushes = np.where(senders == targets[target], at_sender**-0.5, 1 / at_sender * at_target**-0.5)
        self.influence = sparse.csr_array((pushes, (senders, target)), shape=(graph.num_nodes, len(targets)))

    @classmethod
    def at(cls, problem: Query, injection: Injection) -> "Search":
        injection = problem.admissible(injection)
        return cls(problem, injection, problem.ask(injection))

    @property
    def can_change(self) -> bool:
        """Whether there are edges, and each leads from a fake node to a real one."""
        fakes, partners = self.links(self.injection)
        return bool(len(fakes) and fakes.min() >= 0 and partners.max() < self.problem.graph.num_nodes)

    def failures(self) -> float:
        """For how many targets the attacker expects to have failed."""
        return float(self.chances.gather(1, self.scores.argmax(1, keepdim=True)).sum())

    def losses(self, scores: Tensor, temperature: float) -> Tensor:
        return soft_failures(scores, self.chances, TYPICAL_LEAD * temperature)

    def links(self, injection: Injection) -> tuple[Ints, Ints]:
        fakes, partners = injection.edges.numpy()
        return fakes - self.problem.graph.num_nodes, partners

    def offer(self, proposal: Injection, temperature: float) -> float:
        """Take the proposal, its helpful fake nodes or nothing, in up to two queries. Returns the loss saved.

        The proposal has as many edges as the injection, and each belongs to the same fake node as before.
        """
        proposal = self.problem.admissible(proposal)
        if proposal.num_nodes < self.injection.num_nodes:
            return 0.0
        before, scores = self.losses(self.scores, temperature), self.problem.ask(proposal)
        options = [(self.injection, self.scores), (proposal, scores)]
        credit = self._credit(proposal, (before - self.losses(scores, temperature)).numpy())
        if (credit > 0).any() and (credit < 0).any():
            part = self.problem.admissible(self._taking(proposal, credit > 0))
            if part.num_nodes == proposal.num_nodes:
                options.append((part, self.problem.ask(part)))
        totals = [float(self.losses(scores, temperature).sum()) for _, scores in options]
        self.injection, self.scores = options[int(np.argmin(totals))]
        return totals[0] - min(totals)

    def _credit(self, proposal: Injection, saved: Floats) -> Floats:
        """Each target's saved loss, shared among the changed fake nodes by how near they are to it."""
        (fakes, old), (_, new) = self.links(self.injection), self.links(proposal)
        retuned = (proposal.features != self.injection.features).any(1).numpy()
        moved = old != new
        changed = retuned[fakes] | moved
        ends = np.concatenate([fakes[changed], fakes[moved]]), np.concatenate([old[changed], new[moved]])
        links = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(len(retuned), self.influence.shape[0]))
        total = links.sum(0) @ self.influence
        return links @ (self.influence @ np.divide(saved, total, out=np.zeros_like(total), where=total > 0))

    def _taking(self, proposal: Injection, chosen: Bools) -> Injection:
        (fakes, old), (_, new) = self.links(self.injection), self.links(proposal)
        features = torch.where(torch.from_numpy(chosen)[:, None], proposal.features, self.injection.features)
        return self.problem.injection(features, fakes, np.where(chosen[fakes], new, old))
