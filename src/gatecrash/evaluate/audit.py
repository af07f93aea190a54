"""One injection against all the targets, from each of several attacks."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from itertools import compress
from typing import Any

import torch
from pydantic_core import to_jsonable_python
from torch import nn
from torch_geometric.data import Data

from gatecrash.attacks import ATTACKS, QUERY_ATTACKS, Problem, Query, QueryAttack
from gatecrash.attacks.problem import Transfer, WhiteBox, public_labels
from gatecrash.attacks.surrogates import Surrogates
from gatecrash.core.devices import using_device
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.goal import Aim, Goal
from gatecrash.core.graph import Graph, as_graph
from gatecrash.core.progress import announce, track
from gatecrash.core.scratch import release_pages
from gatecrash.core.seeds import stream
from gatecrash.core.threat import Budget, Threat
from gatecrash.evaluate.conclude import conclude, rare_class_aim
from gatecrash.evaluate.gates import Gate, MinRecall, gates_on
from gatecrash.evaluate.judge import Judge
from gatecrash.evaluate.record import Setting
from gatecrash.evaluate.result import Result
from gatecrash.evaluate.run import Run
from gatecrash.models.classifier import check_threshold, with_model_classes

ACCESSES = (WhiteBox.access, Transfer.access, Query.access)
DEFAULT_ATTACKS = ("coverage", "r-nia", "pgd")
TRANSFER_NEEDS = "its surrogates need labelled training nodes that are not targets"

AnyAttack = Callable[..., Any]
Attacks = str | Sequence[str | AnyAttack] | Mapping[str, AnyAttack]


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
    device: str | torch.device = "auto",
) -> Result:
    """Attack the model with fake nodes, and report the lowest accuracy that one valid injection reached.

    Args:
        model: Any module called as `model(x, edge_index)`. It is copied, and left as it was.
        graph: The graph, exactly as the model is to be given it.
        threat: What the attacker may add. By default `Threat()`.
        goal: The targets, and the class that they should be taken for. By default the test nodes, and any.
        access: Any of `white-box`, `transfer` and `query`. By default the first two or, for a model that gives no
            gradient, the last two.
        attacks: Names, attack objects, or a mapping from names to objects. By default a fixed strong set.
        seed: The same seed gives the same result on the CPU.
        threshold: With two classes, the probability of class 1 above which a node is taken for it.
        rare_class: On unbalanced classes, also attack to pass the rare class off as the common one.
        min_accuracy: A gate: `result.passed` is false if any valid injection brought accuracy below it.
        min_recall: The same for every class's recall or, as a mapping, for some classes'.
        device: Where feature steps and training run: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one.
    """
    with using_device(device):
        plan = AuditPlan.of(
            with_model_classes(as_graph(graph), model),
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
    accesses: tuple[str, ...] | None
    attacks: dict[str, AnyAttack] | None
    seed: int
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
        named = None if attacks is None else name_attacks(attacks, {**ATTACKS, **QUERY_ATTACKS})
        accesses = None if access is None else tuple(dict.fromkeys([access] if isinstance(access, str) else access))
        for name in () if accesses is None else accesses or ("",):
            require_choice("access", name, ACCESSES)
        check_threshold(threshold, graph)
        aim = (goal or Goal()).on(graph)
        budget = (threat or Threat()).on(graph, aim.targets)
        gates = gates_on(graph, aim, min_accuracy, min_recall)
        rare_aim = rare_class_aim(graph, aim) if rare_class else None

        plan = cls(graph, budget, aim, accesses, named, seed, threshold, rare_aim, gates)
        if accesses is not None and Transfer.access in accesses and not plan._can_transfer:
            raise InputError(f"Transfer access cannot run: {TRANSFER_NEEDS}.")
        if accesses is not None and Query.access not in accesses and plan._names_query_attack:
            raise InputError("The query attack needs query access.")
        return plan

    def run(self, model: nn.Module, command: tuple[str, ...] | None = None) -> Result:
        judge = Judge(model, self.graph, self.budget, self.aim, self.threshold)
        accesses, notes = (self.accesses, []) if self.accesses else self._default_accesses(judge)
        runs: list[Run] = []
        # Attackers who know the same labels need their surrogates trained only once.
        surrogates: dict[bool, Surrogates] = {}
        for access in sorted(accesses, key=ACCESSES.index):
            attacks = list(self._attacks_under(access).items())
            if not attacks:
                continue
            for aim in filter(None, (self.aim, self.rare_aim)):
                problem = self._problem(access, judge, aim, runs)
                problem.surrogates = surrogates.setdefault(access == WhiteBox.access, problem.surrogates)
                runs += [self._run(*attack, problem, judge) for attack in track(attacks, f"{access} attacks")]
                # Its engines' caches go before the next problem's are made.
                del problem
        return conclude(judge, Setting.of(judge, self.seed, command), runs, self.gates, [*judge.model.notes, *notes])

    @property
    def _can_transfer(self) -> bool:
        return len(public_labels(self.graph, self.aim.targets)) > 0

    @property
    def _names_query_attack(self) -> bool:
        return any(isinstance(attack, QueryAttack) for attack in (self.attacks or {}).values())

    def _default_accesses(self, judge: Judge) -> tuple[tuple[str, ...], list[str]]:
        has_gradient = judge.model.has_gradient
        runs = has_gradient, self._can_transfer, self._names_query_attack or not has_gradient
        notes = [] if self._can_transfer else [f"Transfer access was not run: {TRANSFER_NEEDS}."]
        return tuple(compress(ACCESSES, runs)), notes

    def _attacks_under(self, access: str) -> dict[str, AnyAttack]:
        if access == Query.access:
            chosen: dict[str, AnyAttack] = self.attacks or {**QUERY_ATTACKS}
            made_for_it: dict[str, AnyAttack] = {name: a for name, a in chosen.items() if isinstance(a, QueryAttack)}
            return chosen if self.accesses == (Query.access,) else made_for_it or chosen
        chosen = self.attacks or name_attacks(DEFAULT_ATTACKS, ATTACKS)
        return {name: attack for name, attack in chosen.items() if not isinstance(attack, QueryAttack)}

    def _problem(self, access: str, judge: Judge, aim: Aim, earlier: list[Run]) -> Problem:
        if access == WhiteBox.access:
            return WhiteBox(judge.model, judge.white_box_graph, self.budget, aim, self.seed)
        # Every target's label stays hidden, even when only some of them are aimed at.
        public = judge.graph.with_labels_of(public_labels(self.graph, self.aim.targets))
        if access == Transfer.access:
            return Transfer(public, self.budget, aim, self.seed)
        same_aim = (run for run in earlier if run.at_rare_class == (aim is self.rare_aim))
        starts = [run.injection for run in same_aim if run.access == Transfer.access]
        return Query(judge.model, public, self.budget, aim, self.seed, starts)

    def _run(self, name: str, attack: AnyAttack, problem: Problem, judge: Judge) -> Run:
        at_rare_class = problem.aim is self.rare_aim
        purpose = (problem.access, "rare class") if at_rare_class else (problem.access,)
        announce(f"Attacking with {name} ({', '.join(purpose)})")
        if isinstance(problem, Query):
            problem.queries = 1
        started = time.perf_counter()
        injection = attack(problem, stream(self.seed, "attack", name, *purpose))
        seconds = round(time.perf_counter() - started, 3)
        queries = problem.queries if isinstance(problem, Query) else None
        release_pages()
        verdict, settings = judge(injection), settings_of(attack)
        return Run(name, problem.access, settings, problem.way, seconds, verdict, injection, queries, at_rare_class)


def name_attacks(attacks: Attacks, known: Mapping[str, AnyAttack]) -> dict[str, AnyAttack]:
    named: dict[str, AnyAttack] = dict(attacks) if isinstance(attacks, Mapping) else {}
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
