"""Runs the suite for one subject, and says how far its search settled."""

from typing import NamedTuple

from gatecrash.evaluate.audit import role_search, scope_search, suite
from gatecrash.evaluate.audit.annealing import anneal, freedoms_of, is_nearing_a_gate
from gatecrash.evaluate.audit.curve import rungs
from gatecrash.evaluate.audit.ladder import Ladder
from gatecrash.evaluate.audit.scope_search import SIGNS
from gatecrash.evaluate.audit.situation import Situation
from gatecrash.results.audit import Convergence


class Searched(NamedTuple):
    convergence: Convergence
    notes: list[str]
    ladder: Ladder
    is_nearing_a_gate: bool


def attack(s: Situation) -> Searched:
    """How far the search settled, notes on what it showed, and the way on to smaller budgets. The runs are pooled."""
    # The figure rests on the restarts of the scope that did most.
    searched = (scope_search if s.scope.budget.shapes is None else role_search).search(s)
    whole, s = s, searched[0]
    leader = max(searched, key=lambda searched: s.harm(*searched.named("search")))
    if s.has_gate_within(leader.disagreement):
        for _ in range(leader.effort.most_restarts):
            scope_search.run(suite.RESTART, leader)
            if not s.has_gate_within(leader.disagreement):
                break
    annealed = anneal(whole, leader)
    last_gain = annealed or 0.0
    convergence = Convergence(
        aimed_at=s.subject.name,
        gradients=s.checks.gradients,
        restarts=tuple(s.subject.left(run.verdict) for run in leader.named("search")),
        disagreement=leader.disagreement,
        last_gain=last_gain,
        settled=s.tolerates(max(leader.disagreement, last_gain)),
        freedoms=() if annealed is None else freedoms_of(whole),
    )
    return Searched(convergence, _notes(s), Ladder(searched, whole.scope.budget), is_nearing_a_gate(whole, annealed))


def attack_smaller_budgets(ladder: Ladder) -> None:
    """Those of the curve, from the top, so that each starts from the one above."""
    for size in reversed(rungs(ladder.ceiling)):
        if ladder.left(ladder.best_within(size)):
            ladder.attack(size, ladder.lines[0], suite.CURVE_SHARE)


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
