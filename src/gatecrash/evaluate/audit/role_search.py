"""On a graph with types: which role the attacker takes, and whether several together do more.

A short search scouts each role. The whole suite runs in the best. The second gets `coverage` and a restart if it
contends, and all restarts if it then leads. The best roles then share the edges. All of that makes starts for the
annealing, which keeps to no role.
"""

from dataclasses import replace

from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.role import Role
from gatecrash.core.threat.roles import recast, roles_of
from gatecrash.core.threat.threat import Budget
from gatecrash.evaluate.audit import scope_search, suite
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.situation import Situation

SCOUT_SHARE = 0.15
"""The share of a restart's queries for each role."""
WORTH_MIXING = 0.3
"""A share of the best scout's harm."""
MOST_MIXED = 3


def search(s: Situation) -> list[Situation]:
    """Gives every scope that got restarts. The first is that of the role which did most in a short run."""
    budgets = roles_of(s.scope.budget, s.subject.aim.targets, s.runner.notes)
    if len(budgets) == 1 and not _role(budgets[0]).needs:
        return scope_search.search(replace(s, scope=Scope(s.scope.graph, budgets[0])))
    scouts = _ranked([_scouted(s, budget) for budget in budgets])
    searched = scope_search.search(replace(s, scope=scouts[0].scope))
    if s.asked.adapts and not searched[0].is_won:
        for scout in scouts[1:2]:
            if _harm(scout) >= suite.CONTENDING * _harm(scouts[0]) > 0:
                rival = replace(s, scope=scout.scope, accesses=(s.strongest_access,), has_baselines=False)
                searched += [rival] * scope_search.challenge(rival, max(map(_harm, searched)))
        _mix(s, scouts)
    return searched


def _scouted(s: Situation, budget: Budget) -> Situation:
    queries = max(round(SCOUT_SHARE * s.asked.queries), 1)
    light = replace(s.asked, queries=queries, adapts=False, work=SCOUT_SHARE * s.asked.work)
    scout = replace(s, scope=Scope(s.scope.graph, budget), asked=light, accesses=(s.strongest_access,))
    scope_search.run(suite.SCOUT, scout)
    return scout


def _mix(s: Situation, scouts: list[Situation]) -> None:
    """The best few roles share the edges evenly, each beside those before it."""
    roles = [_role(each.scope.budget) for each in scouts if _harm(each) > WORTH_MIXING * _harm(scouts[0])]
    # Two roles of controlled nodes could together pass one node's limit on edges.
    roles = [role for role in roles if role.is_fake or role is next(each for each in roles if not each.is_fake)]
    for count in range(2, min(len(roles), MOST_MIXED) + 1):
        made: Injection | None = None
        for place, role in enumerate(roles[:count]):
            if (budget := recast(s.scope.budget, role, s.subject.aim.targets, 1 / (count - place), made)) is not None:
                scout = _scouted(s, budget)
                made = max(scout.pooled, key=scout.harm).injection


def _ranked(scouts: list[Situation]) -> list[Situation]:
    return sorted(scouts, key=lambda s: (-_harm(s), -max(run.verdict.reached for run in s.pooled)))


def _harm(s: Situation) -> float:
    return s.harm(*s.pooled)


def _role(budget: Budget) -> Role:
    assert budget.role is not None
    return budget.role
