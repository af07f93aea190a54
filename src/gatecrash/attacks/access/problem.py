"""What an attack is handed: the budget, the goal, and no more knowledge than its access allows."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from gatecrash.attacks.access.edge_screening import EdgeScreening
from gatecrash.attacks.access.oracle import Oracle
from gatecrash.attacks.access.surrogates import SURROGATES, Surrogates, attention_hedges, suited_surrogate
from gatecrash.attacks.constraints.stealth import Anchors, Stealthy, hidden
from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.goal import Aim
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.received import spread
from gatecrash.core.threat.roles import roles_of
from gatecrash.core.threat.threat import Budget
from gatecrash.engine import Engine, build_engine
from gatecrash.engine.in_role import in_role
from gatecrash.engine.state.base import State
from gatecrash.engine.state.traced import TracedState, fits_a_state
from gatecrash.engine.traced import TracedEngine
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.zoo.builtin import BuiltinModel


class Problem(ABC):
    """`graph` carries only the labels that the attacker knows.

    `won` are the positions of targets that another part of the injection takes care of. `edge_choice` gives
    values to the links that an attack leaves without, on every engine and in `whole`.
    """

    access: ClassVar[str]
    _victim: Engine | None = None

    def __init__(self, graph: Graph, budget: Budget, aim: Aim, seed: int) -> None:
        self.graph = graph
        self.budget = budget
        self.aim = aim
        self.seed = seed
        self._surrogate_engines: dict[tuple[str, bool], list[Engine]] = {}
        self._in_roles: dict[Hashable, Engine] = {}
        self.focused: dict[Hashable, Any] = {}
        self.won: Ints = aim.targets[:0]
        self.edge_choice, self.screening_queries = budget.edge_default, 0

    def under(self, budget: Budget) -> Self:
        """The same problem with another budget. The two share their models and engines."""
        other = copy.copy(self)
        other.budget, other.focused = budget, {}
        for name in ("realistic_rows", "_anchors"):
            vars(other).pop(name, None)
        other.surrogates = self.surrogates
        return other

    def state_at(self, injection: Injection) -> State:
        """For scoring edits to it on the victim. Only an attacker who holds the model has one."""
        victim = self._victim_for_edits
        if type(victim) is TracedEngine and fits_a_state(victim):
            return TracedState(victim, injection, own_links=len(self.budget.controlled) > 0)
        return State(victim, injection)

    @property
    def _victim_for_edits(self) -> Engine:
        if self.access != WhiteBox.access or self._victim is None:
            raise InputError(f"This attack needs the model itself, which {self.access} access does not give.")
        return self._victim

    def screen_edge_values(self, within: Budget) -> None:
        """Choose the values that do most, if the access shows the victim's scores and the victim reads any."""
        victim = self._victim
        if victim is None or not victim.model.edge_fields or (rules := self.budget.edge_domain) is None:
            return
        screening = EdgeScreening(
            victim,
            rules,
            self.labels(victim),
            self.aim.to,
            stream(self.seed, "edge values"),
            lambda budget, injection: self.under(budget).admissible(injection),
        )
        self.edge_choice = screening.best(roles_of(within, self.aim.targets)) or self.edge_choice
        self.screening_queries = screening.queries

    @property
    def choice_for_victim(self) -> EdgeChoice | None:
        """The screened values or else the typical ones, if the victim reads any."""
        victim = self._victim_for_edits
        is_read = not isinstance(victim, TracedEngine) or any(each.reads_edge_values for each in victim.program.outputs)
        if not (is_read and victim.model.edge_fields) or self.budget.edge_rules is None:
            return None
        return self.edge_choice or self.budget.edge_rules.usual

    def whole(self, made: Injection, with_background: bool = True) -> Injection:
        """What the engines score for an attack's injection: with its role's further links, and with edge values."""
        if self.budget.role is None:
            return made.with_values(self.edge_choice, self.graph)
        return self.budget.role.realised(made, with_background, self.edge_choice)

    @abstractmethod
    def engines(self, surrogates: Sequence[str], hedged: bool = False) -> list[Engine]:
        """The models to attack: the victim if the access allows, else surrogates of these kinds.

        If `hedged`, a surrogate with attention is replaced by its `attention_hedges`.
        """

    @abstractmethod
    def labels(self, engine: Engine) -> Tensor:
        """For each target, the class to move it away from."""

    @abstractmethod
    def beliefs(self) -> Tensor:
        """For each target and class, how likely the attacker finds it that this is the true label."""

    @property
    @abstractmethod
    def way(self) -> str | None:
        """The engine's way for the attacked models, once there is one."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Why the victim's engine took no faster way."""
        return ()

    def oracle(self, targets: Ints) -> Oracle:
        """The victim's exact logits for a sorted subset of the targets."""
        raise InputError(f"This attack needs the model's outputs, which {self.access} access does not give.")

    def engine_for(self, model: nn.Module, targets: Ints) -> Engine:
        """A further engine, for a model that the attacker holds."""
        return in_role(build_engine(model, self.graph, targets).choosing(self.edge_choice), self.budget.role)

    def injection(self, features: Tensor, fakes: Ints, partners: Ints) -> Injection:
        """Link fake node `fakes[i]`, counted from 0, to `partners[i]`."""
        edges = np.stack([fakes + self.graph.num_nodes, partners])
        return Injection(features, torch.from_numpy(edges), self.budget.directed)

    def constrained(self, domain: Domain, injection: Injection) -> Domain:
        """The rows of the domain that the threat allows under this wiring. It serves one run of feature steps."""
        return domain if self.budget.stealth is None else Stealthy.of(domain, self._anchors, injection)

    def admissible(self, injection: Injection) -> Injection:
        """The injection, moved within the limits that depend on its wiring. Under stealth it may lose fake nodes."""
        injection = spread(injection, self.graph, self.budget)
        return injection if self.budget.stealth is None else hidden(injection, self._anchors)

    @cached_property
    def surrogates(self) -> Surrogates:
        return Surrogates(self.graph, self.seed)

    @cached_property
    def realistic_rows(self) -> Domain | None:
        """Those within a `box`, if the threat's limits leave any."""
        if self.budget.threat.features == "box":
            with suppress(InputError):
                return self.budget.rows.domain("realistic")
        return None

    @cached_property
    def _anchors(self) -> Anchors:
        return Anchors(self.graph, self.budget)

    def _surrogate(self, kind: str) -> BuiltinModel:
        return self.surrogates.train(kind)

    def _engines_of(self, kinds: Sequence[str], hedged: bool = False) -> list[Engine]:
        engines = []
        for kind in dict.fromkeys(map(self._kind_for, kinds)):
            key = kind, hedged and SURROGATES[kind].kind == "gat"
            if key not in self._surrogate_engines:
                models = attention_hedges(self._surrogate(kind)) if key[1] else [self._surrogate(kind)]
                self._surrogate_engines[key] = [build_engine(model, self.graph, self.aim.targets) for model in models]
            engines += self._surrogate_engines[key]
        return list(map(self._in_role, engines))

    def _kind_for(self, kind: str) -> str:
        return suited_surrogate(kind, self.graph)

    def _in_role(self, engine: Engine) -> Engine:
        if (key := (engine, self.budget.role, self.edge_choice)) not in self._in_roles:
            self._in_roles[key] = in_role(engine.choosing(self.edge_choice), self.budget.role)
        return self._in_roles[key]


class WhiteBox(Problem):
    """The victim's weights and every true label: the worst case."""

    access = "white-box"
    _victim: Engine

    def __init__(self, victim: Classifier, graph: Graph, budget: Budget, aim: Aim, seed: int) -> None:
        super().__init__(graph, budget, aim, seed)
        if not victim.has_gradient:
            raise InputError("The model gives no gradient, so white-box access cannot run. Use transfer or query.")
        self._victim = build_engine(victim, graph, aim.targets)

    def engines(self, surrogates: Sequence[str], hedged: bool = False) -> list[Engine]:
        return [self._in_role(self._victim)]

    def oracle(self, targets: Ints) -> Oracle:
        return Oracle(self._in_role(self._victim).narrowed(targets))

    def labels(self, engine: Engine) -> Tensor:
        return self.graph.y[self.aim.targets]

    def beliefs(self) -> Tensor:
        clean = self._victim.clean
        return one_hot(self.labels(self._victim), clean.shape[1]).to(clean.dtype)

    @property
    def way(self) -> str:
        return self._victim.way

    @property
    def notes(self) -> tuple[str, ...]:
        return self._victim.notes


class Transfer(Problem):
    """The graph and the training and validation labels: neither the victim nor any target's label.

    With `only`, that model is the one surrogate, whichever kinds an attack asks for. Studies compare attacks so.
    """

    access = "transfer"

    def __init__(self, graph: Graph, budget: Budget, aim: Aim, seed: int, only: BuiltinModel | None = None) -> None:
        super().__init__(graph.with_labels_of(public_labels(graph, aim.targets)), budget, aim, seed)
        self._only = only

    def engines(self, surrogates: Sequence[str], hedged: bool = False) -> list[Engine]:
        kinds = surrogates if self._only is None else [self._only.architecture.kind]
        return self._engines_of(kinds, hedged)

    def held_out(self, kinds: Sequence[str]) -> list[list[BuiltinModel]]:
        """For each kind, models that `engines` never gives. With `only`, there is just that model to go by."""
        if self._only is not None:
            return [[self._only]]
        return [self.surrogates.held_out(kind) for kind in dict.fromkeys(map(self._kind_for, kinds))]

    def _kind_for(self, kind: str) -> str:
        return super()._kind_for(kind) if self._only is None else kind

    def _surrogate(self, kind: str) -> BuiltinModel:
        if self._only is not None and kind == self._only.architecture.kind:
            return self._only
        return super()._surrogate(kind)

    def labels(self, engine: Engine) -> Tensor:
        return engine.clean.argmax(1)

    def beliefs(self) -> Tensor:
        return self._beliefs

    @cached_property
    def _beliefs(self) -> Tensor:
        if self._only is not None:
            return self.engines([])[0].clean.softmax(1)
        return self.surrogates.label_beliefs(self.aim.targets)

    @property
    def way(self) -> str | None:
        return next((engines[0].way for engines in self._surrogate_engines.values()), None)


def public_labels(graph: Graph, targets: Ints) -> Ints:
    """The nodes whose labels a transfer attacker has. With no training split, all but the test nodes."""
    if len(graph.train):
        known = np.union1d(graph.train, graph.val)
    else:
        known = np.setdiff1d(np.arange(graph.num_nodes), graph.test)
    return graph.labelled(np.setdiff1d(known, targets))


Attack = Callable[[Problem, np.random.Generator], Injection]
"""By convention a frozen dataclass of settings. Those of the library also take `start`, an injection to go on from."""
