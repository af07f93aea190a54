"""What a link would do to the targets near it, learnt from the victim's answers."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from gatecrash.attacks.query.margins import soft_step
from gatecrash.attacks.query.scoring import Scoring
from gatecrash.core.arrays import Floats, Ints

FIRST_DOUBT = 0.5
LEAST_DOUBT = 0.05
NOISE = 0.01
MOST_TARGETS_FITTED = 5000
UNMIXING_STEPS = 3


class Changes(NamedTuple):
    """So many links more, or fewer if negative, to each anchor, from fake nodes that push in each direction."""

    anchors: Ints
    counts: Ints
    directions: Floats

    def joined(self, other: "Changes") -> "Changes":
        anchors, counts = np.append(self.anchors, other.anchors), np.append(self.counts, other.counts)
        return Changes(anchors, counts, np.concatenate([self.directions, other.directions]))


class LinkForecast:
    """A link moves the logits of its anchor's targets in its fake node's direction, by a lift for each such pair.

    The lifts start as a fit to the degrees. Each answer then corrects those of the links that changed, the doubtful
    ones most. One more link and one fewer are kept apart, since means, maxima and attention saturate.
    """

    def __init__(self, scoring: Scoring, links: tuple[Ints, Ints], directions: Floats, scores: Floats) -> None:
        self._scoring, self._reach, self._margins = scoring, scoring.reach, scoring.margins
        present = changes_of(scoring, links[1], directions[links[0]], 1)
        self.typical = self._fit(present, scores)
        self._lifts, self._doubts = np.tile(self.typical, (2, 1)), np.full((2, len(self.typical)), FIRST_DOUBT)
        self.learn(present._replace(counts=-present.counts), scores, scoring.clean)

    def after(self, scores: Floats, changes: Changes) -> Floats:
        change, targets, places = self._expand(changes)
        scores = scores.copy()
        np.add.at(scores, targets, (changes.counts[change] * self._lifts[places])[:, None] * changes.directions[change])
        return scores

    def savings(self, scores: Floats, changes: Changes, temperature: float, luck: Floats) -> Floats:
        """The loss that each change would save by itself. `luck` raises its lifts by so many of their doubts."""
        (change, targets, places), margins = self._expand(changes), self._margins
        lifts = self._lifts[places] + luck[change] * self._doubts[places] * self.typical[places[1]]
        before = scores[targets]
        after = before + (changes.counts[change] * lifts)[:, None] * changes.directions[change]
        old, new = (soft_step(margins(each, targets), temperature) for each in (before, after))
        return np.bincount(change, margins.stakes[targets] * (old - new), len(changes.anchors)).astype(float)

    def learn(self, changes: Changes, before: Floats, after: Floats) -> None:
        change, targets, places = self._expand(changes)
        counts, directions, doubts = changes.counts[change], changes.directions[change], self._doubts[places]
        errors = ((after - self.after(before, changes))[targets] * directions).sum(1)
        variances = (counts * doubts * self.typical[places[1]]) ** 2
        shares = variances / (np.bincount(targets, variances)[targets] + NOISE**2)
        np.add.at(self._lifts, places, shares * errors / counts)
        self._doubts[places] = (doubts * np.sqrt(1 - 0.8 * shares)).clip(min=LEAST_DOUBT)

    def keep(self, changes: Changes) -> None:
        """Once changes are made, what they did is what undoing them would undo."""
        _, _, (sides, pairs) = self._expand(changes)
        self._lifts[1 - sides, pairs], self._doubts[sides, pairs] = self._lifts[sides, pairs], FIRST_DOUBT

    def age(self, share: float) -> None:
        """Rows change, so what was learnt grows doubtful again."""
        self._doubts += share * (FIRST_DOUBT - self._doubts)

    def _expand(self, changes: Changes) -> tuple[Ints, Ints, tuple[Ints, Ints]]:
        """For each pair of a changed anchor and a target: the change, the target, and its place in the tables."""
        change, pairs = self._reach.by_anchor.expand(changes.anchors)
        return change, self._reach.target[pairs], ((changes.counts[change] < 0).astype(np.int64), pairs)

    def _fit(self, links: Changes, scores: Floats) -> Floats:
        """Each pair's lift, as the mix of its shapes that best explains what the present links do."""
        reach, typical = self._reach, self._scoring.typical_pushes
        link, pairs = reach.by_anchor.expand(links.anchors)
        targets, pushes = reach.target[pairs], links.counts[link, None] * links.directions[link]
        expected = np.zeros_like(scores)
        np.add.at(expected, targets, typical[pairs, None] * pushes)
        expected = unit(expected)
        shapes = np.zeros((len(scores), reach.shapes.shape[1]))
        np.add.at(shapes, targets, (pushes * expected[targets]).sum(1, keepdims=True) * reach.shapes[pairs])
        if not len(seen := np.flatnonzero(shapes.any(1))[:MOST_TARGETS_FITTED]):
            return typical
        observed = ((scores - self._scoring.clean) * expected).sum(1)
        fitted = reach.shapes @ nnls(shapes[seen], observed[seen], maxiter=1000)[0]
        return fitted + typical * (0.01 * fitted.sum() / typical.sum() + 1e-3)


def changes_of(scoring: Scoring, partners: Ints, directions: Floats, sign: int) -> Changes:
    """One for each link that reaches a target."""
    anchors = scoring.anchors(partners)
    return Changes(anchors[anchors >= 0], np.full((anchors >= 0).sum(), sign), directions[anchors >= 0])


def directions_of(near: sparse.csr_array, moved: Floats) -> Floats:
    """The way that each fake node pushes the logits, from how the targets near it have `moved`. Zero if none has."""
    found, scales = np.zeros((near.shape[0], moved.shape[1])), (near @ near.sum(0)).clip(min=1e-12)
    for _ in range(UNMIXING_STEPS):
        found += near @ (moved - near.T @ found) / scales[:, None]
    return unit(found)


def unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
