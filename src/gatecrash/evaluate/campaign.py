"""The attacks of one audit as they run: each is handed what its access allows, timed and judged."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from gatecrash.attacks import Problem, Query
from gatecrash.attacks.problem import Transfer, WhiteBox, public_labels
from gatecrash.attacks.query_problem import QueryWithLabels
from gatecrash.attacks.retuning import Retuning
from gatecrash.attacks.surrogates import Surrogates
from gatecrash.core.goal import Aim
from gatecrash.core.injection import Injection
from gatecrash.core.progress import announce
from gatecrash.core.scratch import release_pages
from gatecrash.core.seeds import stream
from gatecrash.evaluate.curve import Judged
from gatecrash.evaluate.judge import Judge
from gatecrash.evaluate.run import Run

AnyAttack = Callable[..., Any]


class Made(NamedTuple):
    injection: Injection
    engine: str | None
    seconds: float


@dataclass(eq=False)
class TransferWork:
    """What was made without any victim, and so serves for every model that is audited under one plan."""

    surrogates: Surrogates
    injections: dict[tuple[str, ...], Made] = field(default_factory=dict)


@dataclass(eq=False)
class Campaign:
    """`transfer` has a part for each number of classes that a model has given. `parts` are judged parts of runs."""

    judge: Judge
    seed: int
    transfer: dict[int, TransferWork]
    runs: list[Run] = field(default_factory=list)
    parts: Judged = field(default_factory=dict)

    def __post_init__(self) -> None:
        graph = self.judge.graph
        # Every target's label stays hidden, even when only some of them are aimed at.
        self._public = graph.with_labels_of(public_labels(graph, self.judge.aim.targets))
        self._work = self.transfer.setdefault(graph.num_classes, TransferWork(Surrogates(self._public, self.seed)))
        self._informed_surrogates = Surrogates(self.judge.white_box_graph, self.seed)
        self._imitations: dict[str, Any] = {}

    def aimed_at(self, aim: Aim, access: str | None = None) -> list[Run]:
        at_rare_class = aim is not self.judge.aim
        return [run for run in self.runs if run.at_rare_class == at_rare_class and access in (None, run.access)]

    def white_box(self, aim: Aim) -> WhiteBox:
        problem = WhiteBox(self.judge.model, self.judge.white_box_graph, self.judge.budget, aim, self.seed)
        problem.surrogates = self._informed_surrogates
        return problem

    def problem(self, access: str, aim: Aim) -> Problem:
        if access == WhiteBox.access:
            return self.white_box(aim)
        if access == Query.access:
            starts = [run.injection for run in self.aimed_at(aim, Transfer.access)]
            known = self.judge.model, self._public, self.judge.budget, aim, self.seed
            return Query(*known, starts, self._work.surrogates, self._imitations)
        problem = Transfer(self._public, self.judge.budget, aim, self.seed)
        problem.surrogates = self._work.surrogates
        return problem

    def white_box_queries(self, aim: Aim) -> QueryWithLabels:
        """A white-box attacker can do whatever the others can, so it starts from all that they found."""
        starts = [run.injection for run in self.aimed_at(aim)]
        known = self.judge.model, self.judge.white_box_graph, self.judge.budget, aim, self.seed
        return QueryWithLabels(*known, starts, imitations=self._imitations)

    def run(self, name: str, attack: AnyAttack, problem: Problem) -> Run:
        at_rare_class = problem.aim is not self.judge.aim
        purpose = (problem.access, "rare class") if at_rare_class else (problem.access,)
        kept = self._work.injections if isinstance(problem, Transfer) else {}
        if (name, *purpose) not in kept:
            announce(f"Attacking with {name} ({', '.join(purpose)})")
            if isinstance(problem, Query):
                problem.queries = 1
            started = time.perf_counter()
            injection = problem.admissible(attack(problem, stream(self.seed, "attack", name, *purpose)))
            kept[name, *purpose] = Made(injection, problem.way, round(time.perf_counter() - started, 3))
            release_pages()
        injection, way, seconds = kept[name, *purpose]
        queries = problem.queries if isinstance(problem, Query) else None
        verdict, settings = (
            self.judge(injection),
            settings_of(attack.attack if isinstance(attack, Retuning) else attack),
        )
        self.runs.append(Run(name, problem.access, settings, way, seconds, verdict, injection, queries, at_rare_class))
        return self.runs[-1]


def settings_of(attack: object) -> dict[str, Any]:
    settings = {field.name: getattr(attack, field.name) for field in fields(attack)} if is_dataclass(attack) else {}
    return to_jsonable_python(settings, fallback=repr)
