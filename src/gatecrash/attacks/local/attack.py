"""The attack: a state for its start, and the loop on that."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.access.query import Query
from gatecrash.attacks.local.freedoms import Freedoms, with_every_fake, without_idle_fakes
from gatecrash.attacks.local.improve import improve
from gatecrash.attacks.local.moves import link_moves
from gatecrash.attacks.local.objective import WIDTH, Objective
from gatecrash.attacks.local.row_moves import RowMoves
from gatecrash.attacks.losses import failure_chances, soft_failures
from gatecrash.attacks.query.margins import Margins
from gatecrash.core.threat.injection import Injection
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
        graph, budget = problem.graph, problem.budget
        choice = problem.choice_for_victim
        valued = start.with_values(choice, graph) if choice else replace(start, edge_values=None)
        begun = with_every_fake(valued, graph, budget)
        if not (freedoms := Freedoms.of(graph, budget, begun, choice)).linkings:
            return start
        state = problem.state_at(begun)
        victim, whole_pass = state.engine, max(state.work, WORK_PER_GRADIENT)
        objective = Objective(Margins.of(problem.beliefs(), problem.aim), typical_margin(victim.clean))
        chances = failure_chances(problem.beliefs().to(victim.clean.dtype), problem.aim)

        def gradient() -> Tensor:
            state.work += whole_pass
            wired, temperature = victim.wire(state.injection), WIDTH * objective.unit
            return wired.gradient(
                state.injection.features,
                lambda scores: soft_failures(scores, chances[wired.reached], temperature).sum(),
            )[1].nan_to_num()

        rows = RowMoves(problem, gradient if victim.model.has_gradient else None).moves if start.num_nodes else {}
        moves = [*link_moves(freedoms), *rows.values()]
        found = without_idle_fakes(improve(state, freedoms, objective, moves, self.work * WORK_PER_UNIT, rng), graph)
        if isinstance(problem, Query):
            problem.queries += state.tried
        return found if graph.has_schema else replace(found, relations=None, names=None)
