"""The suite's last stage: from the best of the pool, a search over all that the threat allows."""

from dataclasses import replace
from itertools import compress

import numpy as np

from gatecrash.attacks import Search
from gatecrash.attacks.access.problem import Transfer, WhiteBox
from gatecrash.attacks.local import Annealing
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget
from gatecrash.evaluate.audit.runner import WHITE_BOX_QUERIES
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.situation import KNOWS, Situation
from gatecrash.evaluate.audit.suite import best_manner
from gatecrash.results.run import Run
from gatecrash.results.size import Size

LATER_LENGTH = 3
"""How many times longer the runs after the first are. One long run gains more than several short ones."""
GAINS_FROM_A_GATE, MORE_NEAR_A_GATE = 3, 2
"""A gate is near if so many times the last gain would break it. The search then makes so many times the runs."""
SMALLER_SHARE = 0.15
"""Of the work, for a smaller budget whose search had a whole restart's queries."""


def anneal(s: Situation, leader: Situation) -> float | None:
    """Again while it gains. Gives the share of the targets that the last run won, or None if none was needed."""
    gain, runs, access = None, s.runner.pool.runs, leader.leading
    if access == Transfer.access and (restarts := leader.named("search")):
        # Without the victim's answers, nothing says which start is best, or whether to go on.
        attack, scope = Annealing(s.asked.work, s.coverage.kinds), Scope(s.scope.graph, s.scope.budget)
        s.runner.run("annealing 1", attack, access, s.subject, scope, restarts[0].injection)
        return 0.0
    for turn in range(1, MORE_NEAR_A_GATE * s.asked.most_annealings * (access != Transfer.access) + 1):
        if turn > s.asked.most_annealings and not is_nearing_a_gate(s, gain):
            break
        if not (before := min(s.subject.left(run.verdict) for run in runs)):
            break
        scope = Scope(s.scope.graph, s.scope.budget)
        runs.append(_annealed(f"annealing {turn}", leader, scope, runs, 1 if turn == 1 else LATER_LENGTH))
        left = s.subject.left(runs[-1].verdict)
        gain = max(before - left, 0) if left else 0
        # The short first run seldom leaves one of many local optima, or a plateau that has no gradient.
        if not gain and not (turn == 1 and (leader.disagreement or leader.leading == WHITE_BOX_QUERIES)):
            break
    return gain


def is_nearing_a_gate(s: Situation, gain: float | None) -> bool:
    """Never in a quick search, which passes no gate by itself."""
    return s.asked.adapts and s.has_gate_within(GAINS_FROM_A_GATE * (gain or 0))


def anneal_within(size: Size, whole: Budget, s: Situation, runs: list[Run], share: float) -> Run:
    """From the best of the runs, the last of which was just made for that size. Only their accounts act."""
    accounts, graph = whole.controlled, s.scope.graph
    if size.accounts < Size.allowed_by(whole).accounts:
        start = _start(s, runs)
        accounts = np.unique(start.edges.numpy()[0, start.joins_real_nodes(graph)])
    scope = Scope(graph, replace(whole, nodes=size.nodes, edges=size.edges, controlled=accounts), s.scope.changes[-1:])
    name = f"{runs[-1].attack.partition(' [')[0]}, annealed"
    return _annealed(name, s, scope, runs, SMALLER_SHARE * share)


def _annealed(name: str, s: Situation, scope: Scope, runs: list[Run], share: float = 1) -> Run:
    """The scope must be its own, since no other attack can go on from all of its injections."""
    work, queries = round(share * s.asked.work, 4), round(share * s.effort.queries)
    attack = Search(queries, manner=best_manner(s), screens=False, work=work)
    # Only a white-box attacker has the labels to rank the runs.
    known = [run.injection for run in runs if KNOWS[run.access] <= KNOWS[s.strongest_access]]
    starts = [_start(s, runs)] if s.strongest_access == WhiteBox.access else known
    return s.runner.run(name, attack, s.leading, s.subject, scope, starts)


def freedoms_of(s: Situation) -> tuple[str, ...]:
    shapes = (budget := s.scope.budget).shapes
    domains = [budget.domain] if shapes is None else [fake.domain for fake in shapes.fakes.values()]
    fakes_meet = shapes is None or any(shapes.fakes.keys() >= set(shapes.types.links[link]) for link in shapes.usable)
    is_open = {
        "partners": True,
        "degrees": budget.nodes + len(budget.controlled) > 1,
        "rows": budget.nodes and not all(domain.is_fixed for domain in domains),
        "relations": shapes is not None and len(shapes.usable) > 1,
        "links between fake nodes": budget.nodes > 1 and fakes_meet,
        "repeated links": budget.allows_repeats,
        "edge values": budget.edge_domain and s.runner.pool.runs[-1].injection.edge_values,
        "controlled nodes' links": len(budget.controlled),
    }
    return tuple(compress(is_open, is_open.values()))


def _start(s: Situation, runs: list[Run]) -> Injection:
    """The latest of the best. If it has no fake node, the best that has some lends its rows."""
    ranked = sorted(runs, key=lambda run: -s.subject.left(run.verdict))[::-1]
    rows = next((run for run in ranked if run.injection.num_nodes), ranked[0]).injection.features
    return replace(ranked[0].injection, features=rows)
