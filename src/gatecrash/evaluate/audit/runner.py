"""The attacks of one audit as they run: each is handed what its access allows, timed, judged and pooled."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch

from gatecrash.attacks import Problem, Query
from gatecrash.attacks.access.problem import Transfer, WhiteBox, public_labels
from gatecrash.attacks.access.query import QueryWithLabels
from gatecrash.attacks.access.surrogates import Surrogates
from gatecrash.attacks.query.search import Starts
from gatecrash.core.arrays import fingerprint
from gatecrash.core.runtime.deadline import Stopped, is_late, stop_if_late
from gatecrash.core.runtime.files import pack_tensors, read_tensors
from gatecrash.core.runtime.progress import announce
from gatecrash.core.runtime.scratch import release_pages
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.goal import Aim
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.received import spread
from gatecrash.core.threat.validation import validate
from gatecrash.defences.trust import forging
from gatecrash.engine import Engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.evaluate.audit.curve import Judged
from gatecrash.evaluate.audit.gates import Gate
from gatecrash.evaluate.audit.pool import Entry, Pool
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.subjects import Subject
from gatecrash.evaluate.journal import digest, graph_digest, model_digest, recalled
from gatecrash.evaluate.judge import Judge
from gatecrash.models.adapter.failures import blaming_model
from gatecrash.models.adapter.trial import trial_injection
from gatecrash.results.run import Run, settings_of

AnyAttack = Callable[..., Any]

RUN_FORMAT = 1
ORDINARY_ROWS = "ordinary rows"
"""The one stage whose rows depend on the victim under every access."""
WHITE_BOX_QUERIES = "white-box queries"
"""Not an access of its own: a white-box attacker who goes by the model's answers, and the gradients of imitations."""


class Made(NamedTuple):
    injection: Injection
    engine: str | None
    seconds: float
    queries: int | None
    notes: Sequence[str] = ()

    def pack(self) -> bytes:
        settings = {"directed": self.injection.directed, "made": self[1:]}
        return pack_tensors("run", RUN_FORMAT, self.injection.tensors, settings)

    @classmethod
    def read(cls, path: Path) -> Made:
        tensors, header = read_tensors(path, "run", RUN_FORMAT)
        return cls(Injection.of_tensors(tensors, header["directed"]), *header["made"])


@dataclass(eq=False)
class TransferWork:
    """What was made without any victim, and so serves for every model that is audited under one plan."""

    surrogates: Surrogates
    injections: dict[Hashable, Made] = field(default_factory=dict)


class AttackRunner:
    """`transfer` has a part for each number of classes that a model has given. It stops once one of the
    `stopping_gates` has failed."""

    def __init__(self, judge: Judge, seed: int, transfer: dict[int, TransferWork]) -> None:
        self.judge, self.seed, self.pool = judge, seed, Pool(Judged(judge))
        graph = judge.graph
        # Every target's label stays hidden, even when only some of them are aimed at.
        self._public = graph.with_labels_of(public_labels(graph, judge.aim.targets))
        self._work = transfer.setdefault(graph.num_classes, TransferWork(Surrogates(self._public, seed)))
        self._informed_surrogates = Surrogates(judge.white_box_graph, seed)
        self.notes: list[str] = []
        self.stopping_gates: Sequence[Gate] = ()
        self._imitations: dict[str, Any] = {}
        self._problems: dict[tuple[str, Subject], dict[Scope | None, Problem]] = {}

    def stop_if_due(self) -> None:
        if self.stopping_gates:
            runs = [self.pool.judged.nothing(WhiteBox.access), *self.pool.runs]
            if self.judge.doubts or not all(gate.check(runs).passed for gate in self.stopping_gates):
                raise Stopped("as soon as a gate had failed")
        stop_if_late()

    def problem(self, access: str, subject: Subject, scope: Scope) -> Problem:
        """Engines hold caches the size of the graph, so only those of one subject are kept."""
        if (access, subject) not in self._problems:
            self._problems = {key: kept for key, kept in self._problems.items() if key[1] is subject}
            problem = self._new_problem(access, subject.aim)
            model, graph, targets = self.judge.model, self.judge.graph, self.judge.aim.targets
            if model.edge_fields:
                problem.screen_edge_values(forging(model, self.judge.budget, lambda threat: threat.on(graph, targets)))
            self._problems[access, subject] = {None: problem}
        kept = self._problems[access, subject]
        if scope not in kept:
            kept[scope] = kept[None].under(scope.budget)
        return kept[scope]

    def run(
        self, stage: str, attack: AnyAttack, access: str, subject: Subject, scope: Scope, start: Starts = None
    ) -> Run:
        """A scope draws the same numbers as an audit of that threat alone would."""
        name, told = scope.name(stage), access.removesuffix(" queries")
        title = f"{name} ({', '.join(filter(None, (told, subject.name)))})"

        role = scope.budget.role
        setting = () if role is None else (scope.budget.edges, role.background and role.background.pack())

        def make() -> Made:
            announce(f"Attacking with {title}")
            problem = self.problem(access, subject, scope)
            if isinstance(problem, Query):
                problem.queries = 1 + problem.screening_queries
            rng = stream(self.seed, "attack", stage, told, *["rare class"] * subject.is_rare_class)
            started = time.perf_counter()
            injection = problem.admissible(attack(problem, rng, start=start) if start else attack(problem, rng))
            seconds = round(time.perf_counter() - started, 3)
            release_pages()
            queries = problem.queries if isinstance(problem, Query) else None
            return Made(injection, problem.way, seconds, queries, problem.notes)

        def identity() -> str:
            starts = [start] if isinstance(start, Injection) else start or ()
            return digest(self._digest, title, *setting, access, settings_of(attack), *(each.pack() for each in starts))

        kept = self._work.injections if access == Transfer.access and stage != ORDINARY_ROWS else {}
        with blaming_model(title):
            if (found := kept.get(key := (name, subject.name, repr(settings_of(attack)), *setting))) is None:
                found = recalled(identity, make, Made.pack, Made.read)
                if not is_late():
                    kept[key] = found
            made, way, seconds, queries, notes = found
            # The journal keeps no names of types.
            made = made if made.relations is None else made.on(self.judge.graph)
            self.notes += notes
            if scope.changes:
                validate(made, self.judge.graph, scope.budget)
            whole = self.whole(made, access, subject, scope)
            # The links that a role adds may pile up on one partner.
            whole = whole if role is None else spread(whole, self.judge.graph, self.judge.budget)
            injection, verdict = self.pool.judged(whole)
        labels = subject.is_rare_class, subject.name, scope.budget.threat.features if scope.changes else None
        run = Run(name, told, settings_of(attack), way, seconds, verdict, injection, queries, *labels)
        self.pool.entries.append(Entry(run, stage, subject, scope, injection if whole is made else made))
        self.stop_if_due()
        return run

    def whole(self, made: Injection, access: str, subject: Subject, scope: Scope) -> Injection:
        """With what the role adds, and the edge values. A resumed audit builds no engine where there are none."""
        if self.judge.graph.edge_values:
            return self.problem(access, subject, scope).whole(made)
        return made if scope.budget.role is None else scope.budget.role.realised(made)

    @property
    def victim_engine(self) -> Engine | None:
        """If one is at hand."""
        problems = (kept[None] for kept in self._problems.values())
        return next((each.engines(())[0] for each in problems if isinstance(each, WhiteBox)), None)

    @cached_property
    def _digest(self) -> str:
        judge = self.judge
        # A transform may read a file or a setting that shows only once there are new nodes.
        trial = trial_injection(judge.graph, judge.model.open_types, judge.aim.targets)
        with torch.no_grad():
            tried = real_scores(judge.model, judge.graph, trial, rows=judge.graph.scored_nodes)
        model = model_digest(judge.model.whole), fingerprint([judge.clean_scores, tried])
        goal = judge.aim.targets.tobytes(), judge.aim.to
        return digest(graph_digest(judge.graph), *model, judge.budget.threat, *goal, self.seed)

    def _new_problem(self, access: str, aim: Aim) -> Problem:
        model, graph, budget = self.judge.model, self.judge.white_box_graph, self.judge.budget
        if access == WHITE_BOX_QUERIES:
            return QueryWithLabels(model, graph, budget, aim, self.seed, imitations=self._imitations)
        if access == Query.access:
            return Query(model, self._public, budget, aim, self.seed, self._work.surrogates, self._imitations)
        if access == WhiteBox.access:
            problem: Problem = WhiteBox(model, graph, budget, aim, self.seed)
            problem.surrogates = self._informed_surrogates
        else:
            problem = Transfer(self._public, budget, aim, self.seed)
            problem.surrogates = self._work.surrogates
        return problem
