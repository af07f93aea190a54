"""The attack: a state for its start, and the loop on that."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.local.freedoms import Freedoms, with_every_fake, without_idle_fakes
from gatecrash.attacks.local.improve import improve
from gatecrash.attacks.local.moves import LINK_MOVES
from gatecrash.attacks.local.objective import WIDTH, Objective
from gatecrash.attacks.local.row_moves import RowMoves
from gatecrash.attacks.losses import failure_chances, soft_failures
from gatecrash.attacks.query.margins import Margins
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.state.base import State
from gatecrash.engine.state.traced import TracedState
from gatecrash.metrics.margins import typical_margin

WORK_PER_UNIT, WORK_PER_GRADIENT = 1e9, 1e7


@dataclass(frozen=True)
class Annealing:
    """It improves a start under a whole threat, with types or without, for an attacker who holds the model.

    Args:
        work: A unit is about a second of one core.
    """

    work: float = 10.0

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection) -> Injection:
        graph, budget, victim = problem.graph, problem.budget, problem.victim
        start, traced = with_every_fake(start, graph, budget), problem.traced_victim
        if not (freedoms := Freedoms.of(graph, budget, start)).linkings:
            return without_idle_fakes(start, graph)
        state = State(victim, start) if traced is None else TracedState(traced, start, len(budget.controlled) > 0)
        objective = Objective(Margins.of(problem.beliefs(), problem.aim), typical_margin(victim.clean))
        chances = failure_chances(problem.beliefs().to(victim.clean.dtype), problem.aim)

        def gradient() -> Tensor:
            state.work += WORK_PER_GRADIENT
            wired, temperature = victim.wire(state.injection), WIDTH * objective.unit
            return wired.gradient(
                state.injection.features,
                lambda scores: soft_failures(scores, chances[wired.reached], temperature).sum(),
            )[1].nan_to_num()

        rows = RowMoves(problem, gradient if victim.model.has_gradient else None).moves if start.num_nodes else {}
        found = improve(
            state, freedoms, objective, [*LINK_MOVES.values(), *rows.values()], self.work * WORK_PER_UNIT, rng
        )
        return without_idle_fakes(found, graph)
