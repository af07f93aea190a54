"""An audit's arguments, checked, and the order in which it runs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, product
from typing import Any

import torch
from torch import nn

from gatecrash.attacks import ATTACKS, CONTROLLED_ATTACKS, QUERY_ATTACKS, OwnLinks, Query, QueryAttack, Search
from gatecrash.attacks.access.problem import Transfer, WhiteBox, public_labels
from gatecrash.attacks.constraints.stealth import check_can_hide
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.deadline import Stopped
from gatecrash.core.runtime.devices import using_device
from gatecrash.core.runtime.interruption import Partial, keeping_figures
from gatecrash.core.threads import threads_for
from gatecrash.core.threat.goal import Aim, Goal
from gatecrash.core.threat.roles import roles_of
from gatecrash.core.threat.threat import Budget, Threat
from gatecrash.defences.trust import IMMUNE, forging
from gatecrash.evaluate.audit import schedule, suite
from gatecrash.evaluate.audit.breaking import attack_with_fewer_nodes
from gatecrash.evaluate.audit.conclude import conclude, rare_class_aim
from gatecrash.evaluate.audit.effort import EFFORTS, Effort
from gatecrash.evaluate.audit.gates import Gate, MinRecall, gates_on
from gatecrash.evaluate.audit.ladder import Ladder
from gatecrash.evaluate.audit.order import STILL_GAINING, Outcome, Step, gated_first, run_suite
from gatecrash.evaluate.audit.result import Result
from gatecrash.evaluate.audit.runner import WHITE_BOX_QUERIES, AnyAttack, AttackRunner, TransferWork
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.situation import Situation
from gatecrash.evaluate.audit.stopping import Stop
from gatecrash.evaluate.audit.subjects import Subject, subjects_of
from gatecrash.evaluate.audit.trust import trust_scores
from gatecrash.evaluate.audit.unnoticed import hide
from gatecrash.evaluate.claims import Claims
from gatecrash.evaluate.judge import Judge
from gatecrash.models.adapter.classifier import Threshold, threshold_on, with_model_classes
from gatecrash.models.adapter.failures import blaming_model
from gatecrash.results.setting import Setting
from gatecrash.results.trust import TrustScores
from gatecrash.results.verdict import Verdict

ACCESSES = (WhiteBox.access, Transfer.access, Query.access)
TRANSFER_NEEDS = "its surrogates need labelled training nodes that are not targets"
OF_FAKES = (*{type(attack) for attack in (*ATTACKS.values(), *QUERY_ATTACKS.values())}, Search)

Attacks = str | Sequence[str | AnyAttack] | Mapping[str, AnyAttack]


def audit(
    model: nn.Module,
    graph: AnyGraph,
    threat: Threat | None = None,
    *,
    goal: Goal | None = None,
    access: str | Sequence[str] | None = None,
    attacks: Attacks | None = None,
    effort: str = "standard",
    seed: int = 0,
    threshold: Threshold = None,
    rare_class: bool = True,
    min_accuracy: float | None = None,
    min_recall: MinRecall | None = None,
    graph_free: bool = False,
    expected: Any = None,
    fail_fast: bool = False,
    time_limit: float | None = None,
    device: str | torch.device = "auto",
) -> Result:
    """Attack the model with fake nodes, and report the lowest accuracy that one valid injection reached.

    Args:
        model: Any module called as `model(x, edge_index)` or, with types, as PyG's typed models are.
            It is copied, and left as it was.
        graph: The graph, exactly as the model is to be given it.
        threat: What the attacker may add. By default `Threat()`.
        goal: The targets, and the class that they should be taken for. By default the test nodes, and any.
        access: Any of `white-box`, `transfer` and `query`. By default the first two and, for a model that gives no
            gradient, the third.
        attacks: Names, attack objects, or a mapping from names to objects. By default the suite, which adapts
            to the model.
        effort: How hard the suite searches: `quick`, `standard` or `thorough`.
        seed: The same seed gives the same result on the CPU.
        threshold: With two classes, the probability above which a node is taken for one: `{"banned": 0.3}`.
        rare_class: On unbalanced classes, also attack to pass the rare class off as the common one.
        min_accuracy: A gate: `result.passed` is false if any valid injection brought accuracy below it.
        min_recall: The same for every class's recall or, as a mapping, for some classes'.
        graph_free: Declares that the model uses no graph, on purpose. Otherwise one that ignores edges passes no gate.
        expected: The classes or scores that your own system gave: a row for each node, a mapping by id, or a file.
            If the clean pass disagrees, the audit stops and shows where.
        fail_fast: Stop as soon as a gate has failed.
        time_limit: The most seconds. It gives what was found by then, and passes no gate whose search is unfinished.
        device: Where feature steps and training run: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one.
    """
    stop = Stop(fail_fast, time_limit)
    with using_device(device):
        plan = AuditPlan.of(
            with_model_classes(as_graph(graph, getattr(goal, "node_type", None)), model),
            threat,
            goal,
            access,
            attacks,
            seed,
            effort=effort,
            threshold=threshold,
            rare_class=rare_class,
            min_accuracy=min_accuracy,
            min_recall=min_recall,
            graph_free=graph_free,
            expected=expected,
        )
        return plan.run(model, stop=stop)


@dataclass(frozen=True, eq=False)
class AuditPlan:
    """All of an audit but the model, checked, so that bad input is refused before a model is trained.

    Models that are audited under one plan share its transferred injections.
    """

    graph: Graph
    budget: Budget
    aim: Aim
    accesses: tuple[str, ...] | None
    attacks: dict[str, AnyAttack] | None
    seed: int
    threshold: float | None
    rare_aim: Aim | None
    gates: tuple[Gate, ...]
    effort: str
    claims: Claims
    _transfer: dict[int, TransferWork] = field(default_factory=dict, init=False, repr=False)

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
        effort: str = "standard",
        threshold: Threshold = None,
        rare_class: bool = True,
        min_accuracy: float | None = None,
        min_recall: MinRecall | None = None,
        graph_free: bool = False,
        expected: Any = None,
    ) -> AuditPlan:
        require_count("seed", seed, least=0)
        require_choice("effort", effort, EFFORTS)
        if attacks is not None and effort != "standard":
            raise InputError("effort sets how hard the default attacks search, so it cannot go with named attacks.")
        for name, value, kind in (("threat", threat, Threat), ("goal", goal, Goal)):
            if value is not None and not isinstance(value, kind):
                raise InputError(f"{name} must be a gatecrash.{kind.__name__}, not {type(value).__name__}.")
        named = None if attacks is None else name_attacks(attacks, {**ATTACKS, **QUERY_ATTACKS, **CONTROLLED_ATTACKS})
        accesses = None if access is None else tuple(dict.fromkeys([access] if isinstance(access, str) else access))
        for name in () if accesses is None else accesses or ("",):
            require_choice("access", name, ACCESSES)
        second = threshold_on(threshold, graph)
        aim = (goal or Goal()).on(graph)
        budget = (threat or Threat()).on(graph, aim.targets)
        check_can_hide(graph, budget)
        roles_of(budget, aim.targets)
        _check_attacks_fit(named or {}, budget)
        gates = gates_on(graph, aim, min_accuracy, min_recall)
        rare_aim = rare_class_aim(graph, aim) if rare_class else None
        claims = Claims.of(graph, graph_free, expected)

        plan = cls(graph, budget, aim, accesses, named, seed, second, rare_aim, gates, effort, claims)
        if accesses is not None and Transfer.access in accesses and not plan._can_transfer:
            raise InputError(f"Transfer access cannot run: {TRANSFER_NEEDS}.")
        if accesses is not None and Query.access not in accesses and plan._names_query_attack:
            raise InputError("The query attack needs query access.")
        return plan

    def run(self, model: nn.Module, command: tuple[str, ...] | None = None, stop: Stop | None = None) -> Result:
        stop, started = stop or Stop(), time.monotonic()
        stop.check(self.gates)
        with self.attacking(model) as runner:
            judge, trust = runner.judge, None
            with stop.watching(runner, self.gates, time.monotonic() - started):
                outcome = self.search(runner)
                try:
                    runner.stop_if_due()
                    if outcome.ladders:
                        self._attack_for_the_report(outcome.ladders)
                    trust = self.trust(judge)
                except Stopped as stopped:
                    if set(outcome.unfinished.values()) <= {STILL_GAINING}:
                        outcome.notes.append(
                            f"The audit stopped {stopped}, before the side attacks for its report were done."
                        )
            runs = runner.pool.runs or [runner.pool.judged.nothing((self.accesses or ACCESSES)[0])]
            setting, notes, engine = self.setting(judge, command), self.notes(runner, outcome), runner.victim_engine
            result = conclude(runner.pool.judged, setting, runs, self.gates, notes, engine, outcome.unfinished)
            return replace(result, convergence=outcome.convergence, trust=trust or self.trust(judge, attacks=False))

    def judge(self, model: nn.Module, claims: Claims | None = None) -> Judge:
        """`claims` replace the plan's, where it serves several models."""
        return Judge(model, self.graph, self.budget, self.aim, self.threshold, claims or self.claims)

    @contextmanager
    def attacking(self, model: nn.Module, claims: Claims | None = None) -> Iterator[AttackRunner]:
        with threads_for(self.graph), blaming_model():
            judge = self.judge(model, claims)
            runner = AttackRunner(judge, self.seed, self._transfer)
            with keeping_figures(judge.doubts, lambda: self._so_far(runner)):
                yield runner

    def leading_subject(self, graph: Graph) -> Subject:
        """The rare class's recall, if that is attacked, or else the goal's figure."""
        return subjects_of(graph, self.aim, self.rare_aim, ())[-1]

    def setting(self, judge: Judge, command: tuple[str, ...] | None) -> Setting:
        suited = {"suite": suite.VERSION, "effort": self.effort} if self.attacks is None else {}
        return judge.setting(self.seed, command, adaptive=self.attacks is None).model_copy(update=suited)

    def trust(self, judge: Judge, attacks: bool = True) -> TrustScores | None:
        if judge.model.senders is None:
            return None
        return trust_scores(judge, self.leading_subject(judge.graph), self.seed, attacks and self.attacks is None)

    def notes(self, runner: AttackRunner, outcome: Outcome) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*runner.judge.model.notes, *outcome.notes, *runner.notes]))

    def _so_far(self, runner: AttackRunner) -> Partial:
        def figures(verdict: Verdict) -> dict[str, float | None]:
            row = {"Accuracy": verdict.accuracy}
            if self.aim.to is not None or verdict.accuracy is None:
                row["Goal met"] = verdict.success
            if self.rare_aim is not None:
                row["Rare recall"] = verdict.recall[int(self.graph.y[self.rare_aim.targets[0]])]
            return row

        return {"no attack": figures(runner.judge.clean)} | {
            run.title: figures(run.verdict) for run in runner.pool.runs
        }

    def search(self, runner: AttackRunner, effort: Effort | None = None) -> Outcome:
        """Runs the attacks under the whole budget, into the runner's pool. An `effort` replaces the plan's."""
        judge, notes = runner.judge, list[str]()
        subjects = subjects_of(judge.graph, self.aim, self.rare_aim, self.gates)
        if self.attacks is None and not _is_immune(judge):
            budget, accesses = _worth_attacking(judge), self._accesses(judge, self.effort, notes)
            scope, effort = Scope(judge.graph, budget), effort or EFFORTS[self.effort]
            afresh = Scope(judge.graph, budget)

            def in_full(subject: Subject) -> Situation:
                return Situation(runner, subject, afresh, self._accesses(judge, "standard", notes), EFFORTS["standard"])

            situations = [Situation(runner, subject, scope, accesses, effort) for subject in subjects]
            outcome = run_suite(situations, in_full if self.effort == "quick" else None)
            return outcome._replace(notes=notes + outcome.notes)
        in_order = sorted(self._accesses(judge, self.effort, notes), key=ACCESSES.index)
        roles = [Scope(judge.graph, budget) for budget in roles_of(_worth_attacking(judge), self.aim.targets, notes)]
        if self.attacks is None:
            access = WhiteBox.access if judge.model.has_gradient else WHITE_BOX_QUERIES
            # The proof finishes every search, so a stop changes no figure.
            with suppress(Stopped):
                runner.run("random", ATTACKS["random"], access, subjects[0], roles[0])
            return Outcome((), [IMMUNE], [], {})
        steps = [
            Step(subject, partial(self._attack_as_told, runner, access, subject, scope))
            for access, subject, scope in product(in_order, subjects, [*roles, *filter(None, [roles[0].one_way()])])
        ]
        if len(self.budget.controlled) and all(isinstance(attack, OF_FAKES) for attack in self.attacks.values()):
            notes.append("The controlled nodes were not tested: the named attacks add only fake nodes. Add own-links.")
        # A named attack may be so weak that its run for another figure does most to a gated one.
        reasons = gated_first(steps, runner).values()
        return Outcome((), notes, [], {subject: reason for reason in reasons for subject in subjects})

    def _attack_for_the_report(self, ladders: list[Ladder]) -> None:
        """Those of the findings come first. A quick audit draws its curve from parts alone."""
        if EFFORTS[self.effort].adapts:
            for ladder in (ladders := ladders[: 1 + (self.rare_aim is not None)]):
                schedule.attack_smaller_budgets(ladder)
            attack_with_fewer_nodes(ladders[-1], self.gates)
            if (detector := ladders[-1].judge.detector.outliers) is not None:
                hide(ladders[-1], detector)

    @property
    def _can_transfer(self) -> bool:
        return len(public_labels(self.graph, self.aim.targets)) > 0

    @property
    def _names_query_attack(self) -> bool:
        return any(isinstance(attack, QueryAttack) for attack in (self.attacks or {}).values())

    def _accesses(self, judge: Judge, effort: str, notes: list[str]) -> tuple[str, ...]:
        if self.accesses or not EFFORTS[effort].adapts:
            return self.accesses or (WhiteBox.access,)
        has_gradient = judge.model.has_gradient
        runs = has_gradient or self.attacks is None, self._can_transfer, self._names_query_attack or not has_gradient
        notes += [] if self._can_transfer else [f"Transfer access was not run: {TRANSFER_NEEDS}."]
        return tuple(compress(ACCESSES, runs))

    def _attack_as_told(self, runner: AttackRunner, access: str, subject: Subject, scope: Scope) -> None:
        given = self.attacks or {}
        by_queries: dict[str, AnyAttack] = {
            name: attack for name, attack in given.items() if isinstance(attack, QueryAttack)
        }
        if access == Query.access:
            attacks = given if self.accesses == (Query.access,) else by_queries or given
        else:
            attacks = {name: attack for name, attack in given.items() if name not in by_queries}
        transferred = [
            entry.made
            for entry in runner.pool.entries
            if (entry.run.access, entry.subject, entry.scope) == (Transfer.access, subject, scope)
        ]
        for name, attack in attacks.items():
            if scope.budget.role is None or not isinstance(attack, OwnLinks if scope.budget.nodes else OF_FAKES):
                runner.run(name, attack, access, subject, scope, transferred if name in by_queries else None)


def _is_immune(judge: Judge) -> bool:
    return not len(judge.budget.controlled) and judge.is_proven


def _worth_attacking(judge: Judge) -> Budget:
    return forging(judge.model, judge.budget, lambda threat: threat.on(judge.graph, judge.aim.targets))


def _check_attacks_fit(attacks: Mapping[str, AnyAttack], budget: Budget) -> None:
    """An attack of the user's own may use either kind of node."""
    for name, attack in attacks.items():
        if isinstance(attack, OwnLinks) and not len(budget.controlled):
            raise InputError(
                f"{name} needs real nodes that the attacker controls: --controlled, or Threat(controlled=...)."
            )
        if isinstance(attack, OF_FAKES) and not budget.nodes:
            raise InputError(f"{name} needs fake nodes, and the threat has none. Controlled nodes attack by own-links.")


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
