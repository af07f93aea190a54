"""On a graph with types: which role the attacker takes, and whether several together do more.

A short search scouts each role, and the other rules of those that contend. The whole suite runs in the best role. The
second gets `coverage` and a restart if it contends, and all restarts and climbs if it then leads. The best roles then
share the edges, and are searched again beside each other if that contends. Edges that are left go to the best
injection's fake nodes, in each relation that they have room in.
"""

from dataclasses import replace
from functools import reduce

from gatecrash.core.threat.companions import RULES
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.role import Role
from gatecrash.core.threat.roles import extending, recast, roles_of
from gatecrash.core.threat.threat import Budget
from gatecrash.evaluate.audit import scope_search, suite
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.situation import Situation

SCOUT_SHARE = 0.15
"""The share of a restart's queries for each role."""
WORTH_OTHER_RULES, WORTH_MIXING, MIX_CONTENDING = 0.5, 0.3, 0.97
"""Shares of the best scout's harm."""
MOST_MIXED = 3


def search(s: Situation) -> list[Situation]:
    """Gives every scope that got restarts. The first is that of the role which did most in a short run."""
    budgets = roles_of(s.scope.budget, s.subject.aim.targets, s.runner.notes)
    if len(budgets) == 1 and not _role(budgets[0]).needs:
        return scope_search.search(replace(s, scope=Scope(s.scope.graph, budgets[0])))
    scouts = _ranked([_scouted(s, budget) for budget in budgets])
    least = WORTH_OTHER_RULES * _harm(scouts[0])
    scouts = _ranked([_under_best_rule(s, scout) if _harm(scout) >= least else scout for scout in scouts])

    searched = scope_search.search(replace(s, scope=scouts[0].scope))
    if s.asked.adapts and not searched[0].is_won:
        for scout in scouts[1:2]:
            if _harm(scout) >= suite.CONTENDING * _harm(scouts[0]) > 0:
                _challenge(s, scout.scope, searched)
        _mix(s, scouts, searched)
    _extend(s, scouts)
    return searched


def _extend(s: Situation, scouts: list[Situation]) -> None:
    """Edges that the best injection leaves go to its fake nodes, in each relation that reached a target."""
    for scout in scouts:
        runs = [entry.run for entry in s.runner.pool.entries if entry.subject is s.subject]
        best, role = min(runs, key=lambda run: s.subject.left(run.verdict)), _role(scout.scope.budget)
        is_useful = role.is_fake and s.subject.left(best.verdict) and any(run.verdict.reached for run in scout.pooled)
        if is_useful and (budget := extending(s.scope.budget, role, best.injection)) is not None:
            scope_search.run(
                suite.MORE_LINKS, replace(scout, scope=Scope(s.scope.graph, budget), asked=s.asked, wider=scout)
            )


def _scouted(s: Situation, budget: Budget) -> Situation:
    light = replace(s.asked, queries=max(round(SCOUT_SHARE * s.asked.queries), 1), adapts=False)
    scout = replace(s, scope=Scope(s.scope.graph, budget), asked=light, accesses=(s.strongest_access,))
    scope_search.run(suite.SCOUT, scout)
    return scout


def _under_best_rule(s: Situation, scout: Situation) -> Situation:
    role = _role(scout.scope.budget)
    others = (_recast(s, role, rule) for rule in RULES[1:] if role.needs)
    return _ranked([scout, *(_scouted(s, budget) for budget in others if budget is not None)])[0]


def _challenge(s: Situation, scope: Scope, searched: list[Situation]) -> Situation:
    """It joins those that were searched if it does more than all of them."""
    rival = replace(s, scope=scope, accesses=(s.strongest_access,), has_baselines=False)
    if scope_search.challenge(rival, max(map(_harm, searched))):
        searched.append(rival)
    return rival


def _mix(s: Situation, scouts: list[Situation], searched: list[Situation]) -> None:
    """The best few roles share the edges evenly. If that contends, each in turn is searched again beside the others.

    That ends with the first that gains nothing.
    """
    roles = [_role(each.scope.budget) for each in scouts if _harm(each) > WORTH_MIXING * _harm(scouts[0])]
    # Two roles of controlled nodes could together pass one node's limit on edges.
    roles = [role for role in roles if role.is_fake or role is next(each for each in roles if not each.is_fake)]
    mixes = [_shared(s, roles[:count]) for count in range(2, min(len(roles), MOST_MIXED) + 1)]
    harm, parts = max(mixes, key=lambda mix: mix[0], default=(0, {}))
    for role in reversed(parts) if len(parts) > 1 and harm >= MIX_CONTENDING * _harm(scouts[0]) else ():
        if (budget := _recast(s, role, others=[part for each, part in parts.items() if each is not role])) is not None:
            rival = _challenge(s, Scope(s.scope.graph, budget), searched)
            if _harm(rival) <= harm:
                break
            harm, parts[role] = _harm(rival), _part(rival)


def _shared(s: Situation, roles: list[Role]) -> tuple[float, dict[Role, Injection]]:
    harm, parts = 0.0, dict[Role, Injection]()
    for place, role in enumerate(roles):
        if (budget := _recast(s, role, share=1 / (len(roles) - place), others=list(parts.values()))) is not None:
            scout = _scouted(s, budget)
            harm, parts[role] = _harm(scout), _part(scout)
    return harm, parts


def _recast(
    s: Situation, role: Role, rule: str | None = None, share: float = 1.0, others: list[Injection] | None = None
) -> Budget | None:
    background = reduce(lambda first, second: first.joined(second, s.scope.graph), others) if others else None
    return recast(s.scope.budget, role, s.subject.aim.targets, rule, share, background)


def _part(s: Situation) -> Injection:
    """The best run's own nodes and edges, without its background."""
    made = s.runner.pool.as_made(max(s.pooled, key=s.harm))
    return s.runner.problem(s.leading, s.subject, s.scope).whole(made, with_background=False)


def _ranked(scouts: list[Situation]) -> list[Situation]:
    return sorted(scouts, key=lambda s: (-_harm(s), -max(run.verdict.reached for run in s.pooled)))


def _harm(s: Situation) -> float:
    return s.harm(*s.pooled)


def _role(budget: Budget) -> Role:
    assert budget.role is not None
    return budget.role
