"""Choosing among transferred injections by their harm to models that none of them was made against."""

from collections.abc import Sequence

import numpy as np
import torch

from gatecrash.attacks.access.problem import Transfer
from gatecrash.attacks.ensemble import Ensemble, Tuned
from gatecrash.core.threat.injection import Injection
from gatecrash.models.zoo.builtin import BuiltinModel

HELD_OUT = ("gcn", "gcn-early", "sage", "sage-early", "gat-early", "gcn-adversarial")


def most_transferable(problem: Transfer, injections: Sequence[Injection]) -> int:
    """The position of the one that leaves the fewest targets, as a geometric mean over the kinds.

    Halving what is left of any kind counts the same, so one that no injection moves much has little say.
    """
    left = [np.mean([_left(problem, model, injections) for model in kind], 0) for kind in problem.held_out(HELD_OUT)]
    return int(np.log1p(left).sum(0).argmin())


def _left(problem: Transfer, model: BuiltinModel, injections: Sequence[Injection]) -> list[float]:
    engine = problem.engine_for(model, problem.aim.targets)
    ensemble = Ensemble.of(problem, [engine])
    with torch.no_grad():
        scored = (Tuned(injection, engine.scores(injection)[None]) for injection in injections)
        return [ensemble.total(tuned, ensemble.last_temperature) for tuned in scored]
