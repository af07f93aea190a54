"""Runs the suite for one subject: the openings, restarts until they agree, narrower threats, and a last climb."""

from dataclasses import replace

from gatecrash.evaluate.audit import suite
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.situation import Situation
from gatecrash.evaluate.record import Convergence

SETTLED_TARGETS = 2
SETTLED_SHARE = 0.01
SIGNS = {"zero": "they are zero", "misleading": "they point the wrong way"}


def attack(s: Situation) -> tuple[Convergence, list[str]]:
    """How far the search settled, and notes on what it showed. The runs are in the pool."""
    searched = [s, *_search(s)]
    for gate in s.subject.gates:
        limit = len(_leader(searched).named("search")) + s.effort.most_restarts
        while 0 <= gate.check(s.pooled).worst - gate.least < _spread(leader := _leader(searched)):
            if len(leader.named("search")) >= limit:
                break
            _run(suite.RESTART, leader)
            _run(suite.RESTART, leader)
            _run(suite.CLIMB, leader)
    leader = _leader(searched)
    convergence = Convergence(
        aimed_at=s.subject.name,
        gradients=s.checks.gradients,
        restarts=tuple(s.subject.left(run.verdict) for run in leader.named("search")),
        disagreement=_spread(leader),
        settled=_is_settled(leader),
    )
    return convergence, _notes(s)


def _search(s: Situation) -> list[Situation]:
    """Gives the narrower threats that got the whole suite too."""
    for stage in suite.OPENINGS:
        _run(stage, s)
    while not s.is_won and (done := len(s.named("search"))) < s.effort.most_restarts:
        if done >= s.effort.restarts and _is_settled(s):
            break
        _run(suite.RESTART, s)

    searched = []
    for scope in filter(None, (s.scope.one_way(), s.scope.with_features("realistic"), s.scope.with_features("copies"))):
        is_reported = scope.changes[-1] == "copies" and s.scope.changes in ((), ("one-way",))
        if s.runner.pool.within(scope) or (s.is_won and not is_reported):
            continue
        best, harm = s.harm(*s.pooled), _scouted(s, scope)
        if 0 < harm >= suite.CONTENDING * best and not s.is_won and (s.asked.adapts or "one-way" in scope.changes[-1:]):
            narrower = replace(s, scope=scope, accesses=(s.strongest_access,))
            searched += [narrower, *_search(narrower)]
    # Past some number, more edges only dilute each other. The ladder goes down while half of them do as well.
    rung = s.scope.halved() if s.asked.adapts else None
    while rung is not None and not s.is_won:
        best = s.harm(*s.pooled)
        rung = rung.halved() if 0 < _scouted(s, rung) >= suite.CONTENDING * best else None
    _run(suite.CLIMB, s)
    return searched


def _scouted(s: Situation, scope: Scope) -> float:
    scout = replace(s, scope=scope, wider=s)
    _run(suite.SCOUT, scout)
    return s.harm(*scout.named("scout"))


def _run(stage: suite.Stage, s: Situation) -> None:
    access = s.leading if stage.access == suite.LEADING else stage.access
    if access.removesuffix(" queries") in s.accesses and stage.when(s):
        start = stage.start(s)
        for name, made in stage.attacks(s).items():
            s.runner.run(name, made, access, s.subject, s.scope, start)


def _leader(searched: list[Situation]) -> Situation:
    """The one whose own runs did most. Its restarts are those that the figure rests on."""
    return max(searched, key=lambda s: s.harm(*s.named("search")))


def _spread(s: Situation) -> float:
    """Between the best few restarts. With no target left, there is nothing to disagree about."""
    best = sorted(s.subject.left(run.verdict) for run in s.named("search"))[: Convergence.COMPARED]
    return best[-1] - best[0] if best and not s.is_won else 0.0


def _is_settled(s: Situation) -> bool:
    return _spread(s) <= max(SETTLED_TARGETS / len(s.subject.aim.targets), SETTLED_SHARE) + 1e-9


def _notes(s: Situation) -> list[str]:
    notes, gradients = [], s.checks.gradients
    if gradients == "overshot":
        notes.append("Outliers stretch the features' range past where gradients hold, so queries were used too.")
    elif gradients in SIGNS:
        notes.append(f"The model's gradients were useless: {SIGNS[gradients]}. It was attacked by queries instead.")
    elif s.lost_to_transfer:
        notes.append(
            "The model's gradients may be masked: an attack without them did more harm. Queries were used too."
        )
    if s.resists:
        notes.append("The model resists unusual fake nodes, so the audit also made ones that resemble real nodes.")
    return notes
