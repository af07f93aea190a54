"""The coverage attack: its settings and its schedule."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from gatecrash.attacks.access.problem import Problem, Transfer
from gatecrash.attacks.access.surrogates import require_surrogate
from gatecrash.attacks.coverage.focus import focused
from gatecrash.attacks.coverage.held_out import most_transferable
from gatecrash.attacks.coverage.planner import Planner
from gatecrash.attacks.coverage.relinking import Relinker
from gatecrash.attacks.ensemble import Ensemble, Tuned
from gatecrash.attacks.local import Annealing
from gatecrash.attacks.manner import PLAIN, Manner
from gatecrash.attacks.starts import completed
from gatecrash.attacks.steps import noisy_start
from gatecrash.core.errors import InputError, require_count
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection

GROWTH_ROUNDS = 8
SHARE_MOVED = 0.1
WORK_PER_STEP = 5e-4
STEP_SIZE = 0.2
AIMING_STEPS = 6
REFINING_PACES = (1.0, 0.25, 0.06)
USUAL_SURROGATES = ("gcn", "sage", "gcn-early", "sage-midway")
FURTHER_SURROGATES = ("gat-early", "gcn-adversarial-midway")
TRY_SHARE = 1 / 3


@dataclass(frozen=True)
class Coverage:
    """gatecrash's own attack. It spends each edge where it flips the most targets that still stand.

    It lowers Σ_t Σ_c softmax(z_t/τ)_c · P(c is t's true label), with a falling temperature τ. One wiring
    is chosen greedily from a measured forecast and another is grown along the link gradient. The better of the
    two is annealed for a short while.

    Args:
        surrogates: The kinds of model that are attacked together under `transfer`. By default it makes short tries
            with several sets, and goes on with the one that does most harm to held-out surrogates.
        rounds: Attempts at rewiring by the forecast. The annealing is longer with more of them.
        steps: Feature steps after each change of wiring.
        manner: How the features are made.
    """

    surrogates: tuple[str, ...] | None = None
    rounds: int = 12
    steps: int = 15
    manner: Manner = PLAIN

    def __post_init__(self) -> None:
        if isinstance(self.surrogates, str) or not self.kinds:
            raise InputError("surrogates must be a tuple of one or more kinds of model.")
        for kind in self.kinds:
            require_surrogate(kind)
        require_count("rounds", self.rounds, least=0)
        require_count("steps", self.steps)
        if not isinstance(self.manner, Manner):
            raise InputError(f"manner must be a gatecrash.attacks.Manner, not {self.manner!r}.")

    @property
    def kinds(self) -> tuple[str, ...]:
        """The surrogates, where there is no choice among sets."""
        return USUAL_SURROGATES if self.surrogates is None else self.surrogates

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection | None = None) -> Injection:
        """A start is tuned with ever smaller steps, and relinked. With no `rounds`, it only gets new features."""
        if start is None:
            return self._afresh(problem, rng)
        start = completed(problem, start, lambda rest: self._afresh(rest, rng))
        ensemble, _ = focused(problem, self.kinds, self.manner)
        if not self.rounds:
            return self.first_features(ensemble, start, 2 * self.steps).injection
        for pace in REFINING_PACES:
            paced = replace(ensemble, manner=replace(self.manner, pace=pace))
            start = self._tune(paced, start, 2 * ensemble.last_temperature, 3 * self.steps).injection
        return self._polish(ensemble, start, rng) if ensemble.affords_link_gradient else start

    def _afresh(self, problem: Problem, rng: np.random.Generator) -> Injection:
        budget = problem.budget
        ensemble, reach = focused(problem, self.kinds, self.manner)
        if self.surrogates is None and isinstance(problem, Transfer) and ensemble.affords_link_gradient:
            return self._best_try(problem, rng)
        start = budget.domain.project(noisy_start(budget.domain, budget.nodes, rng))
        can_forecast = len(reach.nodes) and not budget.domain.is_fixed
        if can_forecast and not ensemble.affords_link_gradient:
            return self._cover(ensemble, Planner(ensemble, reach, rng), start).injection

        found = [self._grow(ensemble, Relinker(ensemble, reach.nodes, rng), start)]
        if can_forecast:
            found.append(self._cover(ensemble, Planner(ensemble, reach, rng), start))
        best = min(found, key=lambda tuned: ensemble.total(tuned, ensemble.last_temperature))
        return self._polish(ensemble, best.injection, rng)

    def _best_try(self, problem: Transfer, rng: np.random.Generator) -> Injection:
        short = replace(self, surrogates=self.kinds, rounds=round(TRY_SHARE * self.rounds))
        sets = [self.kinds, *((*self.kinds, kind) for kind in FURTHER_SURROGATES), self.kinds]
        tries = [(kinds, replace(short, surrogates=kinds)(problem, rng)) for kinds in sets]
        if problem.realistic_rows is not None and not self.manner.realistic:
            # Steps from noise fill a row, and an adversarially trained model gives a full row no gradient.
            sparse = replace(short, manner=replace(self.manner, realistic=True))(problem, rng)
            tries.append((self.kinds, replace(short, rounds=0)(problem, rng, problem.admissible(sparse))))
        kinds, best = tries[most_transferable(problem, [injection for _, injection in tries])]
        ensemble, _ = focused(problem, kinds, self.manner)
        return self._polish(ensemble, self._tune(ensemble, best, ensemble.last_temperature, self.steps).injection, rng)

    def first_features(self, ensemble: Ensemble, injection: Injection, steps: int) -> Tuned:
        """Features for a new wiring."""
        return self._tune(
            ensemble, ensemble.manner.start(ensemble.problem, injection), ensemble.first_temperature, steps
        )

    def _cover(self, ensemble: Ensemble, planner: Planner, start: Tensor) -> Tuned:
        layout = planner.wire(ensemble.first_temperature, SHARE_MOVED)
        aimed = ensemble.push(planner.injection(layout, start), planner.intent(layout), AIMING_STEPS)
        best = self._tune(ensemble, aimed.injection, ensemble.first_temperature, 2 * self.steps)
        temperatures = np.geomspace(ensemble.first_temperature, ensemble.last_temperature, self.rounds)
        for temperature in track(temperatures.tolist(), "Rewiring"):
            moved = planner.rewire(layout, best.scores, temperature, SHARE_MOVED)
            tried = self._tune(ensemble, planner.injection(moved, best.injection.features), temperature, self.steps)
            if ensemble.total(tried, temperature) < ensemble.total(best, temperature):
                layout, best = moved, tried
        return best

    def _grow(self, ensemble: Ensemble, relinker: Relinker, start: Tensor) -> Tuned:
        problem, none = ensemble.problem, np.empty(0, dtype=np.int64)
        degrees = problem.budget.even_degrees(len(problem.budget.linkable))
        best = Tuned(problem.injection(start, none, none), ensemble.clean)
        caps = np.unique(np.ceil(np.linspace(1, degrees.max(), GROWTH_ROUNDS)))
        for cap in track(caps.tolist(), "Linking"):
            grown = relinker.grow(best.injection, degrees.clip(max=int(cap)), ensemble.first_temperature)
            if best.injection.num_edges:
                best = self._tune(ensemble, grown, ensemble.first_temperature, self.steps)
            else:
                best = self.first_features(ensemble, grown, self.steps)
        return best

    def _polish(self, ensemble: Ensemble, injection: Injection, rng: np.random.Generator) -> Injection:
        work = WORK_PER_STEP * self.rounds * self.steps * len(ensemble.engines)
        return Annealing(work, manner=self.manner).against(ensemble, rng, injection)

    def _tune(self, ensemble: Ensemble, injection: Injection, temperature: float, steps: int) -> Tuned:
        return ensemble.tune(injection, ensemble.loss(temperature), steps, STEP_SIZE)
