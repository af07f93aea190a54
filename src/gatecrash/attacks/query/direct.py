"""Links straight to the targets, shared out by what tuned rows achieve there.

A robust model discounts a row that is far from its partner's. A push then hardly travels past the partner and does not
add up over links, so a forecast or a link gradient misleads, and a link shows its worth only once its row is tuned.
"""

from dataclasses import dataclass

import numpy as np

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.constraints.likeness import real_links
from gatecrash.attacks.coverage.attack import STEP_SIZE
from gatecrash.attacks.coverage.focus import focused
from gatecrash.attacks.ensemble import Ensemble, Tuned
from gatecrash.attacks.links import among
from gatecrash.attacks.manner import PLAIN, Manner
from gatecrash.attacks.margins import Margins
from gatecrash.attacks.steps import noisy_start
from gatecrash.core.arrays import Floats, Ints, rank_in_group
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection

TEMPERATURE = 0.2
FIRST_SHARE_MOVED, LAST_SHARE_MOVED = 0.15, 0.02
MOST_MOVED = 1000
PULL_BACK = 0.15
SPARE_WEIGHT = 0.5
CROWDING = 1.0
NOISE = 0.2
LEAST_COST, LEAST_PUSH = 0.05, 0.2
"""In units of the model's typical margin."""


@dataclass(frozen=True)
class Direct:
    """Gives the cheapest targets a link each, and then moves links to the targets that tuned rows nearly flip.

    It needs `white-box` access.

    Args:
        rounds: How often links are moved.
        steps: Feature steps after each move.
        manner: How the features are made.
    """

    rounds: int = 24
    steps: int = 15
    manner: Manner = PLAIN

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Injection:
        ensemble, _ = focused(problem, (), self.manner)
        allocation, loss = _Allocation(ensemble, rng), ensemble.loss(TEMPERATURE)
        if not (start := allocation.first()).num_edges:
            return start
        best = last = ensemble.tune(self.manner.start(problem, start), loss, 3 * self.steps, STEP_SIZE)
        for share in track(np.linspace(FIRST_SHARE_MOVED, LAST_SHARE_MOVED, self.rounds).tolist(), "Sharing out links"):
            if ensemble.is_beaten(best):
                break
            moved = allocation.moved(last, share)
            # A gradient that passes through no distance leads a row ever further out, until it is ignored.
            rows = moved.features.lerp(self.manner.start(problem, moved).features, PULL_BACK)
            last = ensemble.tune(moved.with_features(rows), loss, self.steps, STEP_SIZE)
            best = min(best, last, key=allocation.failures)
        return best.injection


class _Allocation:
    """Links are pairs of a fake node, counted from 0, and a position among the targets."""

    def __init__(self, ensemble: Ensemble, rng: np.random.Generator) -> None:
        self._problem, self._budget, self._rng = ensemble.problem, ensemble.problem.budget, rng
        self._targets, self._unit = ensemble.targets, float(ensemble.units[0])
        self._margins = Margins.of(ensemble.beliefs, self._problem.aim)
        self._clean = ensemble.clean[0].double().numpy() / self._unit
        self._is_open = among(self._targets, self._budget.linkable) & self._margins.standing(self._clean)
        self._inertia = np.sqrt(self._problem.graph.incoming.degree(self._targets) + 1)
        self._lost = np.zeros(len(self._targets))

    def first(self) -> Injection:
        """A fake node's partners have the same class and the same runner-up, so that one row suits them all."""
        budget, leads = self._budget, self._margins.leads(self._clean)
        rivals = np.where(self._margins.wins, leads, np.inf).argmin(1)
        cheapest = np.flatnonzero(self._is_open)
        cheapest = cheapest[np.argsort(self._costs(self._clean)[cheapest] * self._noise(len(cheapest)))]
        fakes = np.repeat(np.arange(budget.nodes), budget.even_degrees(len(cheapest)))
        fakes = np.sort(fakes[np.argsort(rank_in_group(fakes))[: len(cheapest) * budget.links_per_partner]])
        places = np.resize(cheapest, len(fakes))
        keys = leads[places, rivals[places]], self._clean[places].argmax(1), rivals[places], rank_in_group(places)
        fakes, places = np.unique([fakes, places[np.lexsort(keys)]], axis=1)
        rows = budget.domain.project(noisy_start(budget.domain, budget.nodes, self._rng))
        return self._problem.injection(rows, fakes, self._targets[places])

    def moved(self, tuned: Tuned, share: float) -> Injection:
        """Links leave the targets that are far from a flip or have one to spare, and go to those that are nearest."""
        budget, scores = self._budget, self._scores(tuned)
        margins, costs, stands = self._margins(scores), self._costs(scores), self._margins.standing(scores)
        fakes, partners = real_links(self._problem.graph, tuned.injection)
        places: Ints = np.searchsorted(self._targets, partners)
        pushes = np.zeros((budget.nodes, scores.shape[1]))
        np.add.at(pushes, fakes, (scores - self._clean)[places])
        pushes -= pushes.mean(1, keepdims=True)
        pushes /= np.linalg.norm(pushes, axis=1, keepdims=True).clip(min=1e-9)

        order = self._rng.permutation(len(places))
        fakes, places = fakes[order], places[order]
        spare = (rank_in_group(places) == 1) * -margins[places] * SPARE_WEIGHT * self._rng.random(len(places))
        waste = np.where(stands[places], costs[places], spare)
        out = np.argsort(-waste)[: min(int(share * len(places)) + 1, MOST_MOVED, np.count_nonzero(waste > 0))]
        # Without this, the same few targets would take the links back in every round.
        self._lost[places[out]] += 1
        fakes, places = np.delete(fakes, out), np.delete(places, out)

        has_room = np.bincount(places, minlength=len(scores)) < budget.links_per_partner
        wanted = np.flatnonzero(self._is_open & stands & has_room)
        wanted = wanted[np.argsort((costs * (1 + self._lost))[wanted] * self._noise(len(wanted)))]
        wanted = wanted[: min(budget.edges - len(places), MOST_MOVED)]
        loads, owners = np.bincount(fakes, minlength=budget.nodes), np.full(len(wanted), -1)
        for link, place in enumerate(wanted):
            reach = max(margins[place], LEAST_PUSH)
            left = self._margins(scores[place] + reach * pushes, np.full(budget.nodes, place)) / reach
            left += CROWDING * loads * budget.nodes / budget.edges
            left[fakes[places == place]] = left[loads >= budget.links_per_fake] = np.inf
            if left[owner := left.argmin()] < np.inf:
                owners[link], loads[owner] = owner, loads[owner] + 1
        fakes, places = np.append(fakes, owners[owners >= 0]), np.append(places, wanted[owners >= 0])
        return self._problem.injection(tuned.injection.features, fakes, self._targets[places])

    def failures(self, tuned: Tuned) -> float:
        return self._margins.failures(self._scores(tuned))

    def _scores(self, tuned: Tuned) -> Floats:
        return tuned.scores[0].double().numpy() / self._unit

    def _costs(self, scores: Floats) -> Floats:
        """A target with more neighbours is harder to move."""
        return (self._margins(scores).clip(min=0) + LEAST_COST) * self._inertia

    def _noise(self, count: int) -> Floats:
        return self._rng.lognormal(0, NOISE, count)
