"""What a link would do to the targets near it, learnt from the victim's answers."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from gatecrash.attacks.query.margins import soft_step
from gatecrash.attacks.query.scoring import Scoring
from gatecrash.core.arrays import Floats, Ints

ADDING, REMOVING = 0, 1
FIRST_DOUBT = 0.5
LEAST_DOUBT = 0.05
NOISE = 0.01
MOST_TARGETS_FITTED = 5000


class Changes(NamedTuple):
    """So many links more, or fewer if negative, to each anchor from fake nodes that lift each class."""

    anchors: Ints
    classes: Ints
    counts: Ints

    def joined(self, other: "Changes") -> "Changes":
        return Changes(*map(np.concatenate, zip(self, other, strict=True)))


class LinkForecast:
    """A link lifts its fake node's class at its anchor's targets, by an amount that is kept for each such pair.

    The amounts start as a fit to the degrees. Each answer then corrects those of the links that changed, the
    doubtful ones most. One more link and one fewer are kept apart, since means, maxima and attention saturate.
    """

    def __init__(self, scoring: Scoring, links: Changes, scores: Floats) -> None:
        self._scoring, self._reach, self._margins = scoring, scoring.reach, scoring.margins
        self.typical = self._fit(links, scores)
        self._lifts: dict[int, Floats] = {}
        self._doubts: dict[int, Floats] = {}
        self.learn(Changes(*links[:2], -links.counts), scores, scoring.clean)

    def after(self, scores: Floats, changes: Changes) -> Floats:
        change, pairs = self._reach.by_anchor.expand(changes.anchors)
        classes, counts, scores = changes.classes[change], changes.counts[change], scores.copy()
        np.add.at(
            scores, (self._reach.target[pairs], classes), counts * self._read(self._lifts, classes, counts, pairs)
        )
        return scores

    def savings(self, scores: Floats, changes: Changes, temperature: float, luck: Floats | None = None) -> Floats:
        """The loss that each change would save by itself. `luck` raises its lifts by so many of their doubts."""
        change, pairs = self._reach.by_anchor.expand(changes.anchors)
        targets, classes, counts = self._reach.target[pairs], changes.classes[change], changes.counts[change]
        lifts = self._read(self._lifts, classes, counts, pairs)
        if luck is not None:
            lifts = lifts + luck[change] * self._read(self._doubts, classes, counts, pairs) * self.typical[pairs]
        margins = self._margins.lifts(scores).margins(targets, classes, counts * lifts)
        saved = self._margins.losses(scores, temperature)[targets]
        saved -= self._margins.stakes[targets] * soft_step(margins, temperature)
        return np.bincount(change, saved, len(changes.anchors)).astype(float)

    def learn(self, changes: Changes, before: Floats, after: Floats) -> None:
        change, pairs = self._reach.by_anchor.expand(changes.anchors)
        targets, classes, counts = self._reach.target[pairs], changes.classes[change], changes.counts[change]
        errors = after - self.after(before, changes)
        errors = errors[targets, classes] - errors[targets, self._margins.opposed(before, targets, classes)]
        doubts = self._read(self._doubts, classes, counts, pairs)
        variances = (counts * doubts * self.typical[pairs]) ** 2
        shares = variances / (np.bincount(targets, variances)[targets] + NOISE**2)
        lifts = self._read(self._lifts, classes, counts, pairs) + shares * errors / counts
        self._write(self._lifts, classes, counts, pairs, lifts)
        self._write(self._doubts, classes, counts, pairs, (doubts * np.sqrt(1 - 0.8 * shares)).clip(min=LEAST_DOUBT))

    def keep(self, changes: Changes) -> None:
        """Once changes are made, what they did is what undoing them would undo."""
        change, pairs = self._reach.by_anchor.expand(changes.anchors)
        classes, counts = changes.classes[change], changes.counts[change]
        self._write(self._lifts, classes, -counts, pairs, self._read(self._lifts, classes, counts, pairs))
        self._write(self._doubts, classes, counts, pairs, np.full(len(pairs), FIRST_DOUBT))

    def age(self, share: float) -> None:
        """Rows change, so what was learnt grows doubtful again."""
        for doubts in self._doubts.values():
            doubts += share * (FIRST_DOUBT - doubts)

    def _read(self, tables: dict[int, Floats], classes: Ints, counts: Ints, pairs: Ints) -> Floats:
        values, sides = np.empty(len(pairs)), (counts < 0).astype(np.int64)
        for number in np.flatnonzero(np.bincount(classes)).tolist():
            if number not in self._lifts:
                self._lifts[number] = np.tile(self.typical, (2, 1))
                self._doubts[number] = np.full((2, len(self.typical)), FIRST_DOUBT)
            own = classes == number
            values[own] = tables[number][sides[own], pairs[own]]
        return values

    def _write(self, tables: dict[int, Floats], classes: Ints, counts: Ints, pairs: Ints, values: Floats) -> None:
        for number in np.flatnonzero(np.bincount(classes)).tolist():
            own = classes == number
            tables[number][np.where(counts[own] < 0, REMOVING, ADDING), pairs[own]] = values[own]

    def _fit(self, links: Changes, scores: Floats) -> Floats:
        """Each pair's lift, as the mix of its shapes that best explains what the present links do."""
        reach, typical = self._reach, self._scoring.typical_pushes
        link, pairs = reach.by_anchor.expand(links.anchors)
        targets, classes, counts = reach.target[pairs], links.classes[link], links.counts[link]
        pushes = np.zeros_like(scores)
        np.add.at(pushes, (targets, classes), counts * typical[pairs])
        rows, lifted = np.arange(len(scores)), pushes.argmax(1)
        opposed = self._margins.opposed(self._scoring.clean, rows, lifted)
        signs = counts * ((classes == lifted[targets]) * 1.0 - (classes == opposed[targets]))
        shapes = np.zeros((len(scores), reach.shapes.shape[1]))
        np.add.at(shapes, targets, signs[:, None] * reach.shapes[pairs])
        change, seen = scores - self._scoring.clean, np.flatnonzero(shapes.any(1))[:MOST_TARGETS_FITTED]
        if not len(seen):
            return typical
        fitted = (
            reach.shapes @ nnls(shapes[seen], (change[rows, lifted] - change[rows, opposed])[seen], maxiter=1000)[0]
        )
        return fitted + typical * (0.01 * fitted.sum() / typical.sum() + 1e-3)
