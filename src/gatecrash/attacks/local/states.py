"""The state that an attacker's access allows."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.oracle import Oracle
from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.ensemble import Ensemble
from gatecrash.core.errors import InvalidInjectionError
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine
from gatecrash.engine.in_role import RoleEngine
from gatecrash.engine.state.base import State, work_of_a_pass
from gatecrash.engine.state.combined import GuidedState, JointState
from gatecrash.engine.state.packed import PackedState
from gatecrash.engine.state.traced import TracedState
from gatecrash.engine.traced import TracedEngine

PASSES_PER_REPAIR = 10


class Opened(NamedTuple):
    """With the clean logits of each model that it scores."""

    state: State
    clean: list[Tensor]


def on_own_models(guides: Ensemble, start: Injection) -> Opened:
    """On the victim if the attacker holds it, and else on all the guides."""
    problem, victim = guides.problem, guides.problem.held_victim
    engines = guides.engines if victim is None else [victim.narrowed(guides.targets)]
    states, clean = [_on_engine(problem, engine, start) for engine in engines], [engine.clean for engine in engines]
    state = states[0] if len(states) == 1 else JointState(states)
    if problem.budget.stealth is not None:
        cost = PASSES_PER_REPAIR * work_of_a_pass(state.engine)
        state = GuidedState(state, _Asking(problem, list(map(Oracle, engines)), np.inf), cost)
    return Opened(state, clean)


def by_queries(guides: Ensemble, guide: Engine | None, start: Injection, queries: int, cost: float) -> Opened:
    """With a guide only commits are queries, and without one all edits are. Each counts as that `cost` in work."""
    problem = guides.problem
    ask = _Asking(problem, [oracle := problem.oracle(guides.targets)], queries)
    if guide is None:
        return Opened(PackedState(guides.engines[0], start, ask, cost), [oracle.clean])
    return Opened(GuidedState(_on_engine(problem, guide, start), ask, cost, oracle.clean), [oracle.clean])


def reads_edge_values(engine: Engine) -> bool:
    engine = engine.inner if isinstance(engine, RoleEngine) else engine
    is_read = not isinstance(engine, TracedEngine) or any(each.reads_edge_values for each in engine.program.outputs)
    return is_read and bool(engine.model.edge_fields)


def as_made(problem: Problem, injection: Injection) -> Injection:
    """Only under a whole typed threat does an attack name relations."""
    return injection if problem.budget.shapes else replace(injection, relations=None, names=None)


def _on_engine(problem: Problem, engine: Engine, injection: Injection) -> State:
    engine = engine.inner if isinstance(engine, RoleEngine) else engine
    if type(engine) is TracedEngine:
        return TracedState(engine, injection, own_links=len(problem.budget.controlled) > 0)
    return PackedState(engine, injection)


class _Asking:
    """It mends rows as stealth wants, and refuses what would lose a part, break the threat or be one too many."""

    def __init__(self, problem: Problem, oracles: list[Oracle], queries: float) -> None:
        self._problem, self._oracles, self._left = problem, oracles, queries

    def __call__(self, injection: Injection) -> tuple[Injection, Tensor] | None:
        allowed = self._problem.admissible(injection)
        if self._left > 0 and allowed.edges.equal(injection.edges) and allowed.num_nodes == injection.num_nodes:
            with suppress(InvalidInjectionError):
                scores = torch.cat([oracle(as_made(self._problem, allowed)) for oracle in self._oracles])
                self._left -= 1
                return allowed, scores
        return None
