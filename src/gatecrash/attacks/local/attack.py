"""The attack: a state for its start, and the loop on that."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gatecrash.attacks.access.problem import Problem, Transfer
from gatecrash.attacks.access.query import Query
from gatecrash.attacks.ensemble import Ensemble
from gatecrash.attacks.local.freedoms import Freedoms, with_every_fake, without_idle_fakes
from gatecrash.attacks.local.improve import improve
from gatecrash.attacks.local.moves import link_moves
from gatecrash.attacks.local.objective import ExpectedFailures, Objective
from gatecrash.attacks.local.row_moves import RowMoves
from gatecrash.attacks.local.slopes import Slopes
from gatecrash.attacks.local.states import Opened, as_made, by_queries, on_own_models, reads_edge_values
from gatecrash.attacks.manner import PLAIN, Manner
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine
from gatecrash.metrics.margins import margins

WORK_PER_EDGE, LEAST_EDGES, MOST_EDGES = 8e7, 50, 125
"""In a whole run. 10⁹ take about a second."""
WORK_PER_QUERY, SHARE_GUIDED = 1e7, 0.3
"""Under `query` access, an imitation guides the first queries. The victim itself scores the edits of the rest."""
MOST_SCORES = 2**17


@dataclass(frozen=True)
class Annealing:
    """It improves a start in every way that the threat allows.

    Args:
        work: A whole run takes about 4 to 10 seconds of one core, by the number of edges.
        surrogates: The kinds of model that stand for the victim, or guide the search, if the access needs any.
        manner: How rows are tuned.
        queries: Under `query` access, the most that it makes. They then set its length, in place of `work`.
    """

    work: float = 1.0
    surrogates: tuple[str, ...] = ("gcn", "sage")
    manner: Manner = PLAIN
    queries: int | None = None

    def __call__(self, problem: Problem, rng: np.random.Generator, start: Injection) -> Injection:
        return self.against(Ensemble.of(problem, problem.engines(self.surrogates)), rng, start)

    def against(self, guides: Ensemble, rng: np.random.Generator, start: Injection) -> Injection:
        """Under a role whose fake nodes need other links too, the start stays: only the whole threat has those."""
        problem, graph, budget = guides.problem, guides.problem.graph, guides.problem.budget
        if not self.work or ((role := budget.role) and (role.needs or role.support or role.background)):
            return start
        victim, rules, found = problem.held_victim or guides.engines[0], budget.edge_rules, problem.admissible(start)
        choice = (problem.edge_choice or rules.usual) if rules and reads_edge_values(victim) else None
        found = found if role is None else role.completed(found)
        found = found.with_values(choice, graph) if choice else replace(found, edge_values=None)
        found = with_every_fake(found, graph, budget)
        if not (freedoms := Freedoms.of(graph, budget, found, choice)).linkings:
            return start
        guides = _near_a_flip(replace(guides, manner=self.manner), victim, found)

        def improved(opened: Opened, work: float) -> Injection:
            state, kind = opened.state, ExpectedFailures if isinstance(problem, Transfer) else Objective
            rows = RowMoves(problem, slopes := Slopes(guides, state))
            moves, growth = link_moves(freedoms) + (rows.moves if found.num_nodes else []), None
            if guides.affords_link_gradient:
                moves, growth = [*moves, slopes.add_steepest], partial(rows.retuned, slopes.fill)
            return improve(
                state, freedoms, kind.of(guides.beliefs, problem.aim, opened.clean), moves, growth, work, rng
            )

        if problem.access != Query.access or self.queries is None:
            work = self.work * WORK_PER_EDGE * min(max(budget.edges, LEAST_EDGES), MOST_EDGES)
            found = improved(on_own_models(guides, found), work)
        else:
            guided, guide = int(SHARE_GUIDED * self.queries), guides.engines[int(rng.integers(len(guides.engines)))]
            for own, queries in ((guide, guided), (None, self.queries - guided)):
                if queries > 1:
                    opened = by_queries(guides, own, found, queries, WORK_PER_QUERY)
                    found = improved(opened, 2 * WORK_PER_QUERY * queries)
        return as_made(problem, without_idle_fakes(found, graph))


def _near_a_flip(guides: Ensemble, victim: Engine, injection: Injection) -> Ensemble:
    """Of very many targets: those that the injection flips, and as many again that are nearest to a flip."""
    if guides.beliefs.numel() <= MOST_SCORES:
        return guides
    after = (victim := victim.narrowed(guides.targets)).scores(injection)
    is_flipped = (after.argmax(1) != victim.clean.argmax(1)).numpy()
    count = max(2 * is_flipped.sum(), MOST_SCORES // after.shape[1])
    return guides.narrowed(np.sort(np.argsort(margins(after, after.argmax(1)).numpy() * ~is_flipped)[:count]))
