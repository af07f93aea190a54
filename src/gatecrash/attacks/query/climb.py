"""An injection, the victim's scores under it, and the rule by which a change to it is kept."""

from typing import NamedTuple

import numpy as np
import torch

from gatecrash.attacks.query.forecast import directions_of
from gatecrash.attacks.query.scoring import Answer, Scoring
from gatecrash.core.arrays import Bools, Floats, Ints
from gatecrash.core.threat.injection import Injection

RANKING_TEMPERATURE = 0.05
ALIKE = 0.9
"""The cosine from which two directions count as one."""


class Found(NamedTuple):
    """The lower, the better."""

    failures: float
    loss: float
    injection: Injection


class Climb:
    """`directions` has the way that each fake node pushes logits. `best` is the best injection asked about."""

    def __init__(self, scoring: Scoring, injection: Injection, scores: Floats) -> None:
        self.scoring = scoring
        self.injection, self.scores = injection, scores
        self.best = self._found(injection, scores)
        self.directions = np.zeros((injection.num_nodes, scores.shape[1]))
        self.measure_directions()

    @classmethod
    def at(cls, scoring: Scoring, start: Injection) -> "Climb | None":
        """The start keeps its links to real nodes. Fake nodes that it left unused get the rows of the others."""
        fakes, partners = scoring.links(start)
        if not len(fakes):
            return None
        used, fakes = np.unique(fakes, return_inverse=True)
        # Stealth may have dropped the others for good reason.
        count = scoring.budget.nodes if scoring.budget.stealth is None else len(used)
        answer = scoring.answer(scoring.problem.injection(start.features[np.resize(used, count)], fakes, partners))
        if answer is None:
            return None
        climb = cls(scoring, *answer)
        climb.directions = climb.directions[np.arange(count) % len(used)]
        return climb

    @property
    def links(self) -> tuple[Ints, Ints]:
        fakes, partners = self.injection.edges.numpy()
        return fakes - self.scoring.problem.graph.num_nodes, partners

    def measure_directions(self) -> None:
        """A fake node that moves no target keeps the direction that it had."""
        near = self.scoring.nearness(*self.links, self.injection.num_nodes)
        found = directions_of(near, self.scores - self.scoring.clean)
        self.directions = np.where(found.any(1, keepdims=True), found, self.directions)

    def alike(self, fake: int) -> Bools:
        """Which fake nodes push as this one does."""
        return (self.directions @ self.directions[fake] > ALIKE) | (np.arange(len(self.directions)) == fake)

    def loss(self, temperature: float, scores: Floats | None = None) -> float:
        return float(self.scoring.margins.losses(self.scores if scores is None else scores, temperature).sum())

    def ask(self, proposal: Injection) -> Answer | None:
        answer = self.scoring.ask(proposal)
        if answer is not None and self.scoring.margins.failures(answer[1]) <= self.best.failures:
            self.best = min(self.best, self._found(*answer), key=rank)
        return answer

    def take(self, answer: Answer | None, temperature: float, slack: float = 0.0) -> bool:
        """Keep an answer that is no worse, give or take the slack. Equal ones lead off a plateau."""
        if answer is None or self.loss(temperature, answer[1]) > self.loss(temperature) + slack:
            return False
        self.injection, self.scores = answer
        return True

    def offer(self, proposal: Injection, temperature: float, parts: Ints | None = None) -> None:
        """Take the proposal, its helpful parts or nothing, in up to two queries.

        It differs only in rows and in its links' partners. `parts` numbers the groups of fake nodes that can change
        without the others; by default each is one. One answer covers every target, so each part is credited with
        the change at the targets near it.
        """
        if (answer := self.ask(proposal)) is None:
            return
        proposal = answer[0]
        parts = np.arange(proposal.num_nodes) if parts is None else parts
        credit = self.credit(answer, parts, temperature)
        answers = [answer]
        if (credit > 0).any() and (credit < 0).any():
            answers += filter(None, [self.ask(self._taking(proposal, (credit > 0)[parts]))])
        self.take(min(answers, key=lambda answer: self.loss(temperature, answer[1])), temperature)

    def credit(self, answer: Answer, parts: Ints, temperature: float) -> Floats:
        """Each target's saved loss, shared among the changed parts by how near they are to it."""
        (proposal, scores), margins = answer, self.scoring.margins
        saved = margins.losses(self.scores, temperature) - margins.losses(scores, temperature)
        (fakes, old), new = self.links, proposal.edges[1].numpy()
        moved = old != new
        changed = (proposal.features != self.injection.features).any(1).numpy()[fakes] | moved
        owners = parts[np.concatenate([fakes[changed], fakes[moved]])]
        near = self.scoring.nearness(owners, np.concatenate([old[changed], new[moved]]), len(parts))
        total = near.sum(0)
        return near @ np.divide(saved, total, out=np.zeros_like(total), where=total > 0)

    def _taking(self, proposal: Injection, chosen: Bools) -> Injection:
        features = torch.where(torch.from_numpy(chosen)[:, None], proposal.features, self.injection.features)
        if proposal.edges is self.injection.edges:
            return proposal.with_features(features)
        fakes, old = self.links
        return self.scoring.problem.injection(features, fakes, np.where(chosen[fakes], proposal.edges[1].numpy(), old))

    def _found(self, injection: Injection, scores: Floats) -> Found:
        return Found(self.scoring.margins.failures(scores), self.loss(RANKING_TEMPERATURE, scores), injection)


def rank(found: Found) -> tuple[float, float]:
    return found.failures, found.loss
