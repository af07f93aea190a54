"""The suite's last stage: from the best of the pool, a search over all that the threat allows."""

from dataclasses import replace
from itertools import compress

from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.local import Annealing
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.state.base import holds_a_state
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.situation import Situation

QUERIES_PER_UNIT, EDGES_PER_UNIT = 1000, 50
LEAST_UNITS, MOST_UNITS = 3, 10


def anneal(s: Situation, access: str) -> float | None:
    """Again while it gains. Gives the share of the targets that the last run won, or None if none could run."""
    budget, pool = s.scope.budget, s.runner.pool
    if s.strongest_access != WhiteBox.access or budget.stealth is not None or not holds_a_state(s.scope.graph):
        return None
    units = min(max(budget.edges / EDGES_PER_UNIT, LEAST_UNITS), MOST_UNITS)
    attack = Annealing(round(units * s.asked.queries / QUERIES_PER_UNIT, 3))
    # No other attack can go on from all of its injections, so they are kept out of the scopes that those draw on.
    scope, gain = Scope(s.scope.graph, budget), None
    for turn in range(1, s.asked.most_annealings + 1):
        if not (before := min(s.subject.left(run.verdict) for run in pool.runs)):
            break
        run = s.runner.run(f"annealing {turn}", attack, access, s.subject, scope, _start(s))
        left = s.subject.left(run.verdict)
        if not s.is_noticeable(gain := max(before - left, 0) if left else 0):
            break
    return gain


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
        "edge values": s.runner.judge.model.edge_fields and budget.edge_domain,
        "controlled nodes' links": len(budget.controlled),
    }
    return tuple(compress(is_open, is_open.values()))


def _start(s: Situation) -> Injection:
    """The latest of the best. If it has no fake node, the best that has some lends its rows."""
    ranked = sorted(s.runner.pool.runs, key=lambda run: -s.subject.left(run.verdict))[::-1]
    rows = next((run for run in ranked if run.injection.num_nodes), ranked[0]).injection.features
    return replace(ranked[0].injection, features=rows)
