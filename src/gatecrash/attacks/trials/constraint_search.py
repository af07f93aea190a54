"""Finds the constraints on fake rows that get them past a model's defences."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from gatecrash.attacks.constraints.likeness import homophily_levels
from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.ensemble import Tuned
from gatecrash.attacks.manner import Manner
from gatecrash.attacks.trials.trial import Trial
from gatecrash.core.runtime.progress import track

STEPS = 20
REFINEMENTS = 2
PACES = (1.0, 0.25, 0.06, 0.015)
NOTICEABLE_LEAD = 1.005
CLEAR_LEAD = 1.03
RUNNER_UP = 0.5


@dataclass(frozen=True)
class ConstraintSearch:
    """Tunes the trial's rows as the attack would, in one manner after another.

    If `is_brief`, it goes on only where the closest likeness or small steps pay, and tunes only those two.
    """

    trial: Trial
    attack: Coverage
    is_brief: bool = False

    def better_manners(self) -> list[Manner]:
        """Those that do clearly more harm than the attack's own."""
        harm = cache(self._harm)
        enough = max(CLEAR_LEAD * harm(self.attack.manner), 0)
        probes = Manner(copies=True, pace=PACES[2]), Manner(homophily_levels(self.trial.problem.graph)[-1])
        if self.is_brief and not any(harm(probe) > enough for probe in probes):
            return []
        found = [best := self._search(self.attack.manner, harm)]
        if harm(best) > enough and self._tries_sparse and not best.realistic:
            # Sparse rows may lead to another wiring, which a trial cannot show. A box must not look safer than they do.
            sparse = self._search(Manner(realistic=True), harm)
            found += [sparse] * (harm(sparse) > RUNNER_UP * harm(best))
        found = [manner for manner in found if harm(manner) > enough]
        # A short trial favours long steps.
        return [replace(manner, pace=round(manner.pace / 3, 3)) if manner.pace < 1 else manner for manner in found]

    @property
    def _tries_sparse(self) -> bool:
        return not self.is_brief and self.trial.problem.realistic_rows is not None

    def _search(self, start: Manner, harm: Callable[[Manner], float]) -> Manner:
        """The manner that does most harm, found by changing one part at a time."""

        def best_of(present: Manner, changes: list[dict[str, Any]]) -> Manner:
            tried = [replace(present, **change) for change in changes]
            best = max(track(tried, "Trying other kinds of fake node"), key=harm)
            return best if harm(best) > max(NOTICEABLE_LEAD * harm(present), 0) else present

        levels = [0.0, *homophily_levels(self.trial.problem.graph)]
        styles: list[dict[str, Any]] = [{"copies": True, "pace": pace} for pace in PACES]
        styles += [{"realistic": True}] * self._tries_sparse
        manner = best_of(start, [{"homophily": level} for level in levels])
        manner = best_of(best_of(manner, styles), [{"homophily": level} for level in levels])
        # A filter has one threshold, and the best level lies just above it.
        for _ in range(REFINEMENTS if manner.homophily and not self.is_brief else 0):
            place = levels.index(manner.homophily)
            between = {round((manner.homophily + level) / 2, 3) for level in levels[max(place - 1, 0) : place + 2]}
            levels = sorted({*levels, *between})
            manner = best_of(manner, [{"homophily": level} for level in sorted(between)])
        return manner

    def _harm(self, manner: Manner) -> float:
        ensemble = replace(self.trial.ensemble, manner=manner)
        before = Tuned(self.trial.injection, ensemble.clean)
        after = self.attack.first_features(ensemble, self.trial.injection, STEPS)
        return ensemble.total(before, ensemble.first_temperature) - ensemble.total(after, ensemble.first_temperature)
