"""One independent attack on each of many single nodes."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from gatecrash.attacks.access.edge_screening import EdgeScreening
from gatecrash.attacks.access.problem import public_labels
from gatecrash.attacks.access.surrogates import Surrogates
from gatecrash.attacks.flip import FLIP_ATTACKS, FlipAttack, FlipProblem, GFaker, Policy
from gatecrash.attacks.flip.g_faker import check_threat, other_pairs
from gatecrash.attacks.flip.problem import ANY_CLASS, Pairs
from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.core.graph.selection import Selection, ids_of, node_numbers_of, select
from gatecrash.core.runtime.progress import announce, track
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threads import threads_for
from gatecrash.core.threat.goal import class_number, require_scored
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.roles import roles_of
from gatecrash.core.threat.threat import Budget, Threat
from gatecrash.defences.trust import IMMUNE, forging, leaks
from gatecrash.engine import Engine, build_engine
from gatecrash.engine.in_role import in_role
from gatecrash.engine.whole import WholeGraphEngine
from gatecrash.evaluate.audit.plan import name_attacks
from gatecrash.evaluate.claims import Claims
from gatecrash.evaluate.flip.judge import FlipJudge
from gatecrash.evaluate.flip.record import FlipRun
from gatecrash.evaluate.flip.result import Flips
from gatecrash.models.adapter.classifier import Threshold, as_classifier, threshold_on, with_model_classes
from gatecrash.models.adapter.function import PredictFunction, QueriedFunction, as_module
from gatecrash.results.run import settings_of

FLIP_ACCESSES = ("white-box", "transfer", "query")
DEFAULT_FLIP_ATTACK = "local-search"
DEFAULT_EDGES = 11

Victim = nn.Module | PredictFunction
type Classes = int | str | Sequence[int | str | None] | np.ndarray | torch.Tensor | None


def flip(
    model: Victim,
    graph: AnyGraph,
    nodes: Selection | int | str | None = None,
    to: Classes = None,
    *,
    attack: str | FlipAttack = DEFAULT_FLIP_ATTACK,
    threat: Threat | None = None,
    access: str | None = None,
    of_class: int | str | None = None,
    threshold: Threshold = None,
    graph_free: bool = False,
    seed: int = 0,
) -> Flips:
    """For each node on its own, look for the cheapest injection that changes the model's prediction.

    Args:
        model: A module, or a plain function of `x` and `edge_index` that returns probabilities or classes.
        graph: The graph, exactly as the model is to be given it.
        nodes: Node numbers or ids, which may repeat. By default the test nodes that the model has right.
        to: The wanted class, or one for each node. By default any other.
        attack: A name or an attack object.
        threat: What each attack may add. By default one `realistic` fake node with 11 edges.
        access: `white-box`, `transfer` or `query`. By default the most that the model and the attack allow.
        of_class: Only those of the nodes that have this true class.
        threshold: As for `audit`.
        graph_free: As for `audit`.
        seed: The same seed gives the same result.
    """
    graph = as_graph(graph)
    graph = with_model_classes(graph, as_module(model, graph.num_classes))
    return FlipPlan.of(graph, nodes, to, attack, threat, access, threshold, seed, of_class, graph_free).run(model)


def train_policy(
    model: Victim,
    graph: AnyGraph,
    nodes: Selection | None = None,
    to: Classes = None,
    *,
    attack: GFaker | None = None,
    threat: Threat | None = None,
    seed: int = 0,
) -> Policy:
    """Train g-Faker on pairs of `nodes` and `to`, or by default on the nodes outside the test split."""
    attack, threat = attack or GFaker(), threat or Threat(features="zero")
    graph = as_graph(graph)
    plan = FlipPlan.of(graph, graph.scored_nodes if nodes is None else nodes, to, attack, threat, None, None, seed)
    return plan.train_policy(model, spared=graph.test if nodes is None else None)


@dataclass(frozen=True, eq=False)
class FlipPlan:
    """All of a run but the model, checked, so that bad input is refused before a model is trained."""

    graph: Graph
    budget: Budget
    nodes: Ints
    to: Ints
    is_every_test_node: bool
    name: str
    attack: FlipAttack
    access: str | None
    threshold: float | None
    seed: int
    claims: Claims

    @classmethod
    def of(
        cls,
        graph: Graph,
        nodes: Selection | int | str | None,
        to: Classes,
        attack: str | FlipAttack,
        threat: Threat | None,
        access: str | None,
        threshold: Threshold,
        seed: int,
        of_class: int | str | None = None,
        graph_free: bool = False,
    ) -> FlipPlan:
        require_count("seed", seed, least=0)
        ((name, chosen),) = name_attacks([attack], FLIP_ATTACKS).items()
        if access is not None:
            require_choice("access", access, FLIP_ACCESSES)
            if access not in (usable := getattr(chosen, "accesses", FLIP_ACCESSES)):
                raise InputError(f"{name} cannot run under {access} access. It needs {' or '.join(usable)}.")
        second = threshold_on(threshold, graph)
        numbers = graph.test if nodes is None else _numbers_in_order(graph, nodes)
        if not len(numbers):
            raise InputError("There are no nodes to flip. Name some, or give the graph test nodes.")
        budget = _budget(graph, (threat or Threat()).with_direction())
        require_scored(graph, numbers)
        roles = _roles(budget, numbers, chosen)
        if isinstance(chosen, GFaker):
            check_threat(roles[0])
            name = "g-faker"
        wanted = _wanted_classes(graph, to, len(numbers))
        if of_class is not None:
            if not (is_of_class := graph.y.numpy()[numbers] == class_number(graph, of_class)).any():
                raise InputError(f"None of the nodes to flip is of class {of_class!r}.")
            numbers, wanted = numbers[is_of_class], wanted[is_of_class]
        claims = Claims.of(graph, graph_free)
        return cls(graph, budget, numbers, wanted, nodes is None, name, chosen, access, second, seed, claims)

    def run(self, model: Victim) -> Flips:
        with threads_for(self.graph):
            return self._run(model)

    def _run(self, model: Victim) -> Flips:
        judge = self._judge(model)
        if judge.model.senders is None or leaks(judge.model, self.graph, self.budget.threat, np.unique(self.nodes)):
            return self._flips(judge)
        flips = replace(self, name="random-all", attack=FLIP_ATTACKS["random-all"])._flips(judge)
        return replace(flips, notes=(IMMUNE, *flips.notes))

    def _flips(self, judge: FlipJudge) -> Flips:
        pairs = self._pairs(judge)
        problem, *_ = problems = self._problems(judge, pairs)
        started = time.perf_counter()
        found = [self._attempts(each, is_ranked=len(problems) > 1) for each in problems]
        seconds = round(time.perf_counter() - started, 3)

        injections = [min(attempts, key=lambda attempt: attempt[0])[1] for attempts in zip(*found, strict=True)]
        goals = zip(pairs.nodes.tolist(), pairs.current.tolist(), pairs.to.tolist(), injections, strict=True)
        flips = [judge(n, c, None if to == ANY_CLASS else to, i) for n, c, to, i in track(list(goals), "Judging")]
        queries = sum(each.queries for each in problems) if problem.access == "query" else None
        run = FlipRun(self.name, problem.access, settings_of(self.attack), problem.way, seconds, queries)
        misled = int(((problem.pairs.current != pairs.current) & (pairs.to == ANY_CLASS)).sum())
        note = f"The surrogate has another class than the model for {misled:,} nodes, so the attack on them is weak."
        notes = [f"{note} Naming the wanted class avoids that."] * bool(misled)
        if missed := int(self._is_missed(judge).sum()):
            notes.append(f"The model has {missed:,} of the {len(self.nodes):,} nodes wrong already. They were skipped.")
        return Flips.of(judge, flips, run, self.seed, [*notes, *problem.notes])

    def _attempts(self, problem: FlipProblem, is_ranked: bool) -> list[tuple[tuple[float, ...], Injection]]:
        """Each pair's injection, after its rank as the attacker sees it: a win with few edges, or else a small gap."""
        role = problem.budget.role
        announce(f"Attacking with {self.name} ({problem.access}{'' if role is None else f', {role.title}'})")
        batches = self.attack(problem, stream(self.seed, "attack", self.name, problem.access))
        made = [batch.injection(index, self.graph) for batch in batches for index in range(len(batch))]
        choice = problem.edge_choice
        made = [
            each.with_values(choice, self.graph) if role is None else role.realised(each, choice=choice)
            for each in made
        ]
        if not is_ranked:
            return [((), injection) for injection in made]
        scores = torch.cat([problem.query(batch) for batch in batches])
        outcomes = zip(made, problem.is_won(problem.pairs, scores), problem.pairs.gap(scores).tolist(), strict=True)
        return [((each.num_edges if is_won else np.inf, gap), each) for each, is_won, gap in outcomes]

    def train_policy(self, model: Victim, spared: Ints | None) -> Policy:
        """On the plan's own pairs or, with `spared`, on nodes other than those."""
        assert isinstance(self.attack, GFaker)
        with threads_for(self.graph):
            judge, rng = self._judge(model), stream(self.seed, "policy")
            problem, *others = self._problems(judge, self._pairs(judge))
            if others:
                raise InputError("A policy is for one type of fake node and one relation. Name them in the threat.")
            pairs = problem.pairs if spared is None else other_pairs(problem, spared, rng)
            return self.attack.train(problem, pairs, rng)

    def _judge(self, model: Victim) -> FlipJudge:
        model = as_module(model, self.graph.num_classes)
        classifier = as_classifier(model, self.graph, self.budget.threat.fake_edge, self.threshold)
        return FlipJudge(classifier, self.graph, self.budget, self.claims)

    def _pairs(self, judge: FlipJudge) -> Pairs:
        pairs = Pairs(self.nodes, judge.clean[self.nodes].argmax(1).numpy(), self.to)
        already = pairs.current == pairs.to
        if already.any() and (already.all() or not self.is_every_test_node):
            (name,), wanted = ids_of(self.graph, pairs.nodes[already][:1]), pairs.to[already][0]
            raise InputError(f"The model already takes node {name} for class {self.graph.class_names[wanted]}.")
        if (skipped := already | self._is_missed(judge)).all():
            raise InputError("The model has none of those nodes right, so there is nothing to flip. Name some to try.")
        return pairs[~skipped]

    def _is_missed(self, judge: FlipJudge) -> Bools:
        """A change of such a node's prediction is no harm, and may be a cure. A named one is attacked anyway."""
        labels = self.graph.y.numpy()[self.nodes]
        return (labels != UNLABELLED) & (labels != judge.clean[self.nodes].argmax(1).numpy()) & self.is_every_test_node

    def _problems(self, judge: FlipJudge, pairs: Pairs) -> list[FlipProblem]:
        graph, model, every = judge.graph, judge.model, np.arange(self.graph.num_nodes)
        usable = getattr(self.attack, "accesses", FLIP_ACCESSES)
        possible = [name for name in FLIP_ACCESSES if name in usable and (model.has_gradient or name != "white-box")]
        access = self.access or ("query" if "query" in possible and not model.has_gradient else possible[0])
        if access == "white-box" and not model.has_gradient:
            raise InputError("The model gives no gradient, so white-box access cannot run. Use transfer or query.")
        if access != "white-box":
            graph = graph.with_labels_of(public_labels(graph, pairs.nodes) if access == "transfer" else every[:0])

        engine: Engine
        if access == "transfer":
            if not len(graph.labelled(every)):
                raise InputError("Transfer access needs labelled training nodes that are not under attack.")
            engine = build_engine(Surrogates(graph, self.seed).train("gcn"), graph, every)
            pairs = replace(pairs, current=engine.clean[pairs.nodes].argmax(1).numpy())
        elif isinstance(model.model, QueriedFunction):
            engine = WholeGraphEngine(model, graph, every, judge.clean)
        else:
            engine = build_engine(model, graph, every)
        budget = forging(model, judge.budget, lambda threat: _budget(self.graph, threat))
        roles = _roles(budget, pairs.nodes, self.attack)
        choice, queries = budget.edge_default, 0
        if engine.model.edge_fields and (rules := budget.edge_domain) is not None:
            nodes, first = np.unique(pairs.nodes, return_index=True)
            to = int(pairs.to[0]) if (pairs.to == pairs.to[0]).all() and pairs.to[0] != ANY_CLASS else None
            labels, rng = torch.from_numpy(pairs.current[first]), stream(self.seed, "edge values")
            screening = EdgeScreening(engine.narrowed(nodes), rules, labels, to, rng)
            choice, queries = screening.best(roles) or choice, screening.queries
        engine = engine.choosing(choice)
        problems = [FlipProblem(access, in_role(engine, each.role), graph, each, pairs, choice) for each in roles]
        problems[0].queries += queries
        return problems


def _roles(budget: Budget, nodes: Ints, attack: FlipAttack) -> list[Budget]:
    """The links that a role adds are the same against every node, so they spare all that may not be linked."""
    targets = np.unique(nodes)
    roles = roles_of(budget if budget.shapes is None else budget.sparing(targets), targets)
    # g-Faker chooses the links after the first, and knows only those that go both ways.
    suited = [each for each in roles if each.edges > each.nodes and not each.directed]
    return suited if suited and isinstance(attack, GFaker) else roles


def _budget(graph: Graph, threat: Threat) -> Budget:
    if not isinstance(threat, Threat):
        raise InputError(f"threat must be a gatecrash.Threat, not {type(threat).__name__}.")
    if threat.stealth:
        raise InputError("flip does not take stealth. For one node under stealth, audit with it as the only target.")
    threat.require_only_fakes("flip")
    threat = replace(threat, nodes=threat.nodes or 1)
    if threat.max_received is not None:
        raise InputError("flip does not take max_received. Audit with the node as the only target.")
    if threat.edges is None:
        roomy = replace(threat, edges=1).on(graph)
        partners = min(len(roomy.linkable), threat.max_degree or DEFAULT_EDGES)
        threat = replace(threat, edges=min(DEFAULT_EDGES, roomy.nodes * partners, roomy.room))
    return threat.on(graph)


def _numbers_in_order(graph: Graph, nodes: Selection | int | str) -> Ints:
    if isinstance(nodes, Mapping):
        return select(graph, nodes, "nodes")
    # Through a list, so that an array of objects, as pandas gives, shows whether it holds ids or numbers.
    given = np.atleast_1d(np.asarray(np.asarray(nodes).tolist()))
    if given.dtype.kind == "U":
        return node_numbers_of(graph, given.tolist())
    if given.dtype == np.bool_:
        return select(graph, given, "nodes")
    select(graph, np.unique(given), "nodes")
    return given.astype(np.int64).ravel()


def _wanted_classes(graph: Graph, to: Classes, count: int) -> Ints:
    given = to.tolist() if isinstance(to, np.ndarray | torch.Tensor) else to
    labels: list[Any] = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    if len(labels) not in (1, count):
        raise InputError(f"Give one wanted class, or one for each of the {count:,} nodes, not {len(labels):,}.")
    return np.resize([ANY_CLASS if label is None else class_number(graph, label) for label in labels], count)
