"""Runs the suite under one plain budget: openings, restarts until they agree, and narrower threats."""

from dataclasses import replace

from gatecrash.evaluate.audit import suite
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.situation import Situation

SIGNS = {"zero": "they are zero", "misleading": "they point the wrong way"}


def search(s: Situation) -> list[Situation]:
    """Gives every scope that got restarts, this one first."""
    return [*(_with_fakes(s) if s.scope.budget.nodes else []), *_search_own_links(s)]


def challenge(s: Situation, harm: float) -> bool:
    """`coverage` and one restart. Only if those do more than that harm do the other restarts follow."""
    for stage in (*suite.OPENINGS[: bool(s.scope.budget.nodes)], suite.RESTART):
        run(stage, s)
    if is_ahead := s.harm(*s.pooled) > harm:
        _restart(s)
    return is_ahead


def _with_fakes(s: Situation) -> list[Situation]:
    """Gives every scope that got the whole suite: this one, and the narrower ones that contended."""
    for stage in suite.OPENINGS:
        run(stage, s)
    _restart(s)

    searched = [s]
    narrower = [s.scope.with_features(features) for features in ("realistic", "copies") if s.asked.adapts]
    for scope in filter(None, (s.scope.one_way(), *narrower)):
        is_copies = scope.changes[-1] == "copies"
        is_done = any(entry.subject is s.subject for entry in s.runner.pool.within(scope))
        if is_done or (s.is_won and not is_copies):
            continue
        if scope.changes[-1] == "realistic" and (s.resists or s.checks.gradients in SIGNS):
            # The freedom of a box may only lead a search astray here, so the narrower audit runs in full.
            searched += _with_fakes(replace(s, scope=scope))
        elif _contends(s, scope, suite.COPIES_CONTENDING if is_copies else suite.CONTENDING):
            searched += _with_fakes(replace(s, scope=scope, accesses=(s.strongest_access,), has_baselines=False))
    # Past some number, more edges only dilute each other. The ladder goes down while half of them do about as well.
    rung = s.scope.halved() if s.asked.adapts and not s.is_won else None
    while rung is not None and _contends(s, rung, suite.CONTENDING, allowance=1):
        rung = rung.halved()
    return searched


def _search_own_links(s: Situation) -> list[Situation]:
    """In each direction that the threat allows."""
    scopes = [scope.with_own_links() for scope in (s.scope, s.scope.one_way()) if scope is not None]
    searched = [s if scope is s.scope else replace(s, scope=scope, wider=s) for scope in scopes if scope is not None]
    for each in searched:
        run(suite.OWN_LINKS, each)
        _restart(each)
    return searched


def _restart(s: Situation) -> None:
    while not s.is_won and (done := len(s.named("search"))) < s.effort.most_restarts:
        if done >= s.effort.restarts and s.tolerates(s.disagreement):
            break
        run(suite.RESTART, s)


def _contends(s: Situation, scope: Scope, share: float, allowance: int = 0) -> bool:
    """Scouts the scope, and says whether it deserves more. It may fall short by `allowance` targets."""
    best, scout = s.harm(*s.pooled), replace(s, scope=scope, wider=s)
    run(suite.SCOUT, scout)
    (found,) = scout.named("scout")
    return found.verdict.reached > 0 and s.harm(found) + allowance >= share * best and not s.is_won


def run(stage: suite.Stage, s: Situation) -> None:
    access = s.leading if stage.access == suite.LEADING else stage.access
    if access.removesuffix(" queries") in s.accesses and stage.when(s):
        start = stage.start(s)
        for name, made in stage.attacks(s).items():
            s.runner.run(name, made, access, s.subject, s.scope, start)
