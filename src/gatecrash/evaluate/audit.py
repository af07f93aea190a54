"""One injection against all the targets, from each of several attacks."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from pydantic_core import to_jsonable_python
from torch import nn
from torch_geometric.data import Data

from gatecrash.attacks import ATTACKS, Attack, Problem
from gatecrash.attacks.problem import Transfer, WhiteBox, public_labels
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.goal import Aim, Goal
from gatecrash.core.graph import Graph, as_graph
from gatecrash.core.injection import Injection
from gatecrash.core.progress import announce, track
from gatecrash.core.seeds import stream
from gatecrash.core.threat import Budget, Threat
from gatecrash.evaluate.judge import Judge
from gatecrash.evaluate.record import Setting
from gatecrash.evaluate.result import Result, Run

ACCESSES = (WhiteBox.access, Transfer.access)
DEFAULT_ATTACKS = ("coverage", "r-nia", "pgd")

Attacks = str | Sequence[str | Attack] | Mapping[str, Attack]


def audit(
    model: nn.Module,
    graph: Graph | Data,
    threat: Threat | None = None,
    *,
    goal: Goal | None = None,
    access: str | Sequence[str] | None = None,
    attacks: Attacks | None = None,
    seed: int = 0,
) -> Result:
    """Attack the model with fake nodes, and report the lowest accuracy that one valid injection reached.

    Args:
        model: Any module called as `model(x, edge_index)`. It is copied, and left as it was.
        graph: The graph, exactly as the model is to be given it.
        threat: What the attacker may add. By default `Threat()`.
        goal: The targets, and the class that they should be taken for. By default the test nodes, and any.
        access: `white-box`, `transfer` or, by default, both.
        attacks: Names, attack objects, or a mapping from names to objects. By default a fixed strong set.
        seed: The same seed gives the same result.
    """
    return AuditPlan.of(as_graph(graph), threat, goal, access, attacks, seed).run(model)


@dataclass(frozen=True, eq=False)
class AuditPlan:
    """All of an audit but the model, checked, so that bad input is refused before a model is trained."""

    graph: Graph
    budget: Budget
    aim: Aim
    accesses: tuple[str, ...]
    attacks: dict[str, Attack]
    seed: int
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        graph: Graph,
        threat: Threat | None,
        goal: Goal | None,
        access: str | Sequence[str] | None,
        attacks: Attacks | None,
        seed: int,
    ) -> "AuditPlan":
        require_count("seed", seed, least=0)
        for name, value, kind in (("threat", threat, Threat), ("goal", goal, Goal)):
            if value is not None and not isinstance(value, kind):
                raise InputError(f"{name} must be a gatecrash.{kind.__name__}, not {type(value).__name__}.")
        named = name_attacks(DEFAULT_ATTACKS if attacks is None else attacks, ATTACKS)
        accesses = ACCESSES if access is None else (access,) if isinstance(access, str) else tuple(access)
        for name in accesses or ("",):
            require_choice("access", name, ACCESSES)
        aim, budget = (goal or Goal()).on(graph), (threat or Threat()).on(graph)

        notes: tuple[str, ...] = ()
        if Transfer.access in accesses and not len(public_labels(graph, aim)):
            why = "its surrogates need labelled training nodes that are not targets"
            if access is not None:
                raise InputError(f"Transfer access cannot run: {why}.")
            accesses, notes = (WhiteBox.access,), (f"Transfer access was not run: {why}.",)
        return cls(graph, budget, aim, tuple(dict.fromkeys(accesses)), named, seed, notes)

    def run(self, model: nn.Module) -> Result:
        judge = Judge(model, self.graph, self.budget, self.aim)
        runs = []
        for access in self.accesses:
            problem = self._problem(access, judge)
            runs += [self._run(name, problem, judge) for name in track(list(self.attacks), f"{access} attacks")]
        if max(run.verdict.success for run in runs) < judge.clean.success:
            # Adding nothing is within every budget, and here it did better than any attack.
            runs.append(Run("none", self.accesses[0], {}, None, 0.0, judge.clean, Injection.empty(self.graph)))

        setting = Setting.of(judge.model, self.graph, self.budget, self.aim, self.seed)
        return Result(setting, judge.clean, tuple(runs), self.notes, judge.model.builtin)

    def _problem(self, access: str, judge: Judge) -> Problem:
        if access == WhiteBox.access:
            return WhiteBox(judge.model, self.graph, self.budget, self.aim, self.seed)
        return Transfer(self.graph, self.budget, self.aim, self.seed)

    def _run(self, name: str, problem: Problem, judge: Judge) -> Run:
        announce(f"Attacking with {name} ({problem.access})")
        attack, started = self.attacks[name], time.perf_counter()
        injection = attack(problem, stream(self.seed, "attack", name, problem.access))
        seconds = round(time.perf_counter() - started, 3)
        return Run(name, problem.access, settings_of(attack), problem.way, seconds, judge(injection), injection)


def name_attacks(attacks: Attacks, known: Mapping[str, Attack]) -> dict[str, Attack]:
    named: dict[str, Attack] = dict(attacks) if isinstance(attacks, Mapping) else {}
    if not isinstance(attacks, Mapping):
        for attack in attacks if isinstance(attacks, Sequence) and not isinstance(attacks, str) else [attacks]:
            if isinstance(attack, str) or not callable(attack):
                require_choice("attack", attack, known)
                named[str(attack)] = known[str(attack)]
            else:
                name = getattr(attack, "__name__", type(attack).__name__)
                named[f"{name}-{len(named) + 1}" if name in named else name] = attack
    if not named:
        raise InputError("No attack was given.")
    return named


def settings_of(attack: object) -> dict[str, Any]:
    settings = {field.name: getattr(attack, field.name) for field in fields(attack)} if is_dataclass(attack) else {}
    return to_jsonable_python(settings, fallback=repr)
