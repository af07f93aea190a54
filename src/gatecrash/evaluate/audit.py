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
from gatecrash.core.progress import announce, track
from gatecrash.core.seeds import stream
from gatecrash.core.threat import Budget, Threat
from gatecrash.evaluate.conclude import conclude, rare_class_aim
from gatecrash.evaluate.gates import Gate, MinRecall, gates_on
from gatecrash.evaluate.judge import Judge, check_threshold
from gatecrash.evaluate.record import Setting
from gatecrash.evaluate.result import Result
from gatecrash.evaluate.run import Run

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
    threshold: float | None = None,
    rare_class: bool = True,
    min_accuracy: float | None = None,
    min_recall: MinRecall | None = None,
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
        threshold: With two classes, the probability of class 1 above which a node is taken for it.
        rare_class: On unbalanced classes, also attack to pass the rare class off as the common one.
        min_accuracy: A gate: `result.passed` is false if any valid injection brought accuracy below it.
        min_recall: The same for every class's recall or, as a mapping, for some classes'.
    """
    plan = AuditPlan.of(
        as_graph(graph),
        threat,
        goal,
        access,
        attacks,
        seed,
        threshold=threshold,
        rare_class=rare_class,
        min_accuracy=min_accuracy,
        min_recall=min_recall,
    )
    return plan.run(model)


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
    threshold: float | None
    rare_aim: Aim | None
    gates: tuple[Gate, ...]

    @classmethod
    def of(
        cls,
        graph: Graph,
        threat: Threat | None,
        goal: Goal | None,
        access: str | Sequence[str] | None,
        attacks: Attacks | None,
        seed: int,
        *,
        threshold: float | None = None,
        rare_class: bool = True,
        min_accuracy: float | None = None,
        min_recall: MinRecall | None = None,
    ) -> "AuditPlan":
        require_count("seed", seed, least=0)
        for name, value, kind in (("threat", threat, Threat), ("goal", goal, Goal)):
            if value is not None and not isinstance(value, kind):
                raise InputError(f"{name} must be a gatecrash.{kind.__name__}, not {type(value).__name__}.")
        named = name_attacks(DEFAULT_ATTACKS if attacks is None else attacks, ATTACKS)
        accesses = ACCESSES if access is None else (access,) if isinstance(access, str) else tuple(access)
        for name in accesses or ("",):
            require_choice("access", name, ACCESSES)
        check_threshold(threshold, graph)
        aim = (goal or Goal()).on(graph)
        budget = (threat or Threat()).on(graph, aim.targets)
        gates = gates_on(graph, aim, min_accuracy, min_recall)
        rare_aim = rare_class_aim(graph, aim) if rare_class else None

        notes: tuple[str, ...] = ()
        if Transfer.access in accesses and not len(public_labels(graph, aim)):
            why = "its surrogates need labelled training nodes that are not targets"
            if access is not None:
                raise InputError(f"Transfer access cannot run: {why}.")
            accesses, notes = (WhiteBox.access,), (f"Transfer access was not run: {why}.",)
        return cls(graph, budget, aim, tuple(dict.fromkeys(accesses)), named, seed, notes, threshold, rare_aim, gates)

    def run(self, model: nn.Module, command: tuple[str, ...] | None = None) -> Result:
        judge = Judge(model, self.graph, self.budget, self.aim, self.threshold)
        runs: list[Run] = []
        for access in self.accesses:
            problem = self._problem(access, judge, self.aim)
            runs += self._runs(problem, judge)
            if self.rare_aim is not None:
                rare_problem = self._problem(access, judge, self.rare_aim)
                # Both attackers know the same labels, so their surrogates need training only once.
                rare_problem.surrogates = problem.surrogates
                runs += self._runs(rare_problem, judge)
        return conclude(judge, Setting.of(judge, self.seed, command), runs, self.gates, self.notes)

    def _problem(self, access: str, judge: Judge, aim: Aim) -> Problem:
        if access == WhiteBox.access:
            return WhiteBox(judge.model, judge.white_box_graph, self.budget, aim, self.seed)
        # Every target's label stays hidden, even when only some of them are aimed at.
        public = judge.graph.with_labels_of(public_labels(self.graph, self.aim))
        return Transfer(public, self.budget, aim, self.seed)

    def _runs(self, problem: Problem, judge: Judge) -> list[Run]:
        return [self._run(name, problem, judge) for name in track(list(self.attacks), f"{problem.access} attacks")]

    def _run(self, name: str, problem: Problem, judge: Judge) -> Run:
        at_rare_class = problem.aim is self.rare_aim
        purpose = (problem.access, "rare class") if at_rare_class else (problem.access,)
        announce(f"Attacking with {name} ({', '.join(purpose)})")
        attack, started = self.attacks[name], time.perf_counter()
        injection = attack(problem, stream(self.seed, "attack", name, *purpose))
        seconds = round(time.perf_counter() - started, 3)
        return Run(
            name,
            problem.access,
            settings_of(attack),
            problem.way,
            seconds,
            judge(injection),
            injection,
            at_rare_class=at_rare_class,
        )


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
