"""Audits of many candidates on one split."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from gatecrash.attacks import Coverage
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.progress import announce
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Threat
from gatecrash.defences.policies import Policy
from gatecrash.evaluate.audit.conclude import with_parts
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.reliance import columns_used
from gatecrash.evaluate.audit.trust import trust_scores
from gatecrash.evaluate.claims import NO_CLAIMS, Claims
from gatecrash.evaluate.judge import Judge
from gatecrash.evaluate.price.search import PriceSearch
from gatecrash.metrics.classes import imbalance
from gatecrash.models.adapter.classifier import Classifier, as_classifier
from gatecrash.models.zoo.senders import Rules, Senders, rules_from
from gatecrash.models.zoo.trust import Trusted
from gatecrash.results.hardening import Figures, Split, grouped_by_candidate
from gatecrash.results.price import Offer
from gatecrash.results.run import Run
from gatecrash.results.setting import ThreatRecord
from gatecrash.results.size import Costs
from gatecrash.results.verdict import Verdict

SCREENING = Coverage(rounds=1, steps=8)
PRICING_EFFORT = 0.4


class Entrant(NamedTuple):
    """A model on the whole graph. With `trusts`, each split lets only its established nodes send."""

    model: Classifier
    trusts: bool = False
    policy: Policy | None = None

    @property
    def ignores_graph(self) -> bool:
        return self.model.builtin is not None and not self.model.builtin.hops


def scaled(threat: Threat, graph: Graph, targets: Ints, share: float) -> Threat:
    """A share of a filled-in threat's fake nodes and edges, as far as they fit around these targets."""
    assert isinstance(threat.nodes, int)
    nodes, edges = max(round(share * threat.nodes), 1), round(share * (threat.edges or 1))
    smaller = replace(threat, nodes=nodes, edges=1, per_type=[(name, ceil(share * n)) for name, n in threat.per_type])
    budget = smaller.on(graph, targets)
    least = min((fake.least_links for fake in budget.shapes.fakes.values()), default=1) if budget.shapes else 1
    room = budget.room if budget.shapes else nodes * min(threat.max_degree or edges or 1, len(budget.linkable))
    return replace(smaller, edges=min(max(edges, least, 1), room))


class ModelSelection:
    """One plan serves every model without a policy, so that transfer attacks are made once.

    `members` are the split's labelled nodes, and the goal's targets are among them. They arrive as new nodes, unless
    `established` says which nodes are not new.
    """

    def __init__(
        self, graph: Graph, threat: Threat | None, goal: Goal, members: Ints, seed: int, split: str, established: Any
    ) -> None:
        self._plan, self._goal = AuditPlan.of(graph, threat, goal, None, None, seed), goal
        self._members, self._split = members, split
        self.rare_class = None if (unbalanced := imbalance(graph)) is None else unbalanced.rare
        given = ~np.isin(np.arange(graph.num_nodes), members) if established is None else established
        self.rules: Rules = rules_from(given, graph)
        self.is_new: Bools = ~Senders.of(self.rules, graph).real.numpy()
        self._staged: dict[Entrant, tuple[AuditPlan, Classifier]] = {}

    @property
    def threat(self) -> Threat:
        return self._plan.budget.threat

    @property
    def targets(self) -> Ints:
        return self._plan.aim.targets

    @property
    def record(self) -> Split:
        return Split(targets=len(self.targets), threat=ThreatRecord(**vars(self.threat)))

    def judge(self, entrant: Entrant, claims: Claims = NO_CLAIMS) -> Judge:
        plan, model = self._stage(entrant)
        return Judge(model, plan.graph, plan.budget, plan.aim, claims=claims)

    def priced_class(self, entrant: Entrant) -> int | None:
        """The class whose recall a price is about, if it is about one."""
        of_class = self._plan.leading_subject(self._plan.graph).of_class
        return self.judge(entrant).recalled_class if of_class is None else of_class

    def clean(self, entrant: Entrant) -> Figures:
        """What honest nodes get. A model that ignores the graph needs no more."""
        (plan, model), judge = self._stage(entrant), self.judge(entrant)
        everyone = judge
        if not np.array_equal(self._members, self.targets):
            everyone = Judge(model, plan.graph, plan.budget, Goal(self._members).on(plan.graph))
        sought, clean = judge.sought_class, self._accuracy(judge.clean)
        figures = Figures(
            clean=clean,
            honest=self._accuracy(everyone.clean),
            alarms=None if sought is None else everyone.alarms(Injection.empty(plan.graph), sought),
        )
        return self._under(figures, judge.clean, [], proven=True) if entrant.ignores_graph else figures

    def doubts(self, entrants: Mapping[str, Entrant], claims: Claims) -> tuple[str, ...]:
        return grouped_by_candidate({name: self.judge(each, claims).doubts for name, each in entrants.items()})

    def ceiling(self, name: str, entrant: Entrant) -> float:
        """What one short attack leaves. No audit will leave more."""
        plan, model = self._stage(entrant)
        if entrant.ignores_graph or entrant.trusts or not model.has_gradient:
            return self.clean(entrant).clean
        announce(f"Screening {name} on the {self._split} nodes")
        short = replace(plan, accesses=(WhiteBox.access,), attacks={"coverage": SCREENING})
        with short.attacking(model) as runner:
            short.search(runner)
            return min(map(self._accuracy, [runner.judge.clean, *(run.verdict for run in runner.pool.runs)]))

    def audit(
        self, name: str, entrant: Entrant, costs: Costs | None = None, below: float | None = None
    ) -> tuple[Figures, float | None]:
        """By the default audit. With `costs`, also the price of the level `below`, and that level.

        Without one, the level is where half of the damage to this candidate is done.
        """
        (plan, model), figures = self._stage(entrant), self.clean(entrant)
        if not entrant.ignores_graph:
            announce(f"Auditing {name} on the {self._split} nodes")
        with plan.attacking(model) as runner:
            judge, outcome = runner.judge, None if entrant.ignores_graph else plan.search(runner)
            ladder = outcome.ladders[-1] if outcome and outcome.ladders else None
            subject, judged = plan.leading_subject(judge.graph), runner.pool.judged
            runs = with_parts(judged, runner.pool.runs)[1] if outcome else [judged.nothing(WhiteBox.access)]
            worst, clean = min(runs, key=lambda run: subject.left(run.verdict)), subject.left(judge.clean)
            if below is None and subject.left(worst.verdict) < clean:
                below = (clean + subject.left(worst.verdict)) / 2
            more: dict[str, Any] = {
                "columns": columns_used(judge, worst, subject.aim.targets, runner.victim_engine),
                "notes": plan.notes(runner, outcome) if outcome else (),
                "proven": entrant.ignores_graph or (model.senders is not None and not judge.leaks),
            }
            if costs is not None and below is not None:
                cheapest = (
                    runs[0] if clean < below else ladder and PriceSearch(ladder, below, costs, PRICING_EFFORT).run()
                )
                more["price"] = cheapest and Offer.of(judged.size(cheapest), costs, subject.left(cheapest.verdict))
            if costs is not None and model.senders is not None:
                more["trust"] = trust_scores(judge, subject, plan.seed)
            return self._under(figures, judge.clean, [*runs[1:], *runner.pool.runs], **more), below

    def _stage(self, entrant: Entrant) -> tuple[AuditPlan, Classifier]:
        """The plan and the model as the candidate's policy leaves them."""
        if entrant not in self._staged:
            plan, (model, trusts, policy) = self._plan, entrant
            if policy is not None:
                graph = policy.graph(plan.graph, self.is_new)
                threat = scaled(policy.threat(self.threat), graph, self.targets, 1)
                plan = AuditPlan.of(graph, threat, self._goal, None, None, plan.seed)
            if trusts or policy is not None:
                whole = Trusted.by(model.model, self.rules) if trusts else model.whole
                model = as_classifier(whole, plan.graph, model.fake_edge, model.threshold)
            self._staged[entrant] = plan, model
        return self._staged[entrant]

    def _under(self, figures: Figures, clean: Verdict, runs: Sequence[Run], **more: Any) -> Figures:
        verdicts = [(None, clean), *((run.title, run.verdict) for run in runs)]
        attack, worst = min(verdicts, key=lambda each: self._accuracy(each[1]))
        recalls = [] if self.rare_class is None else [verdict.recall[self.rare_class] for _, verdict in verdicts]
        known = [recall for recall in recalls if recall is not None]
        more |= {"robust": self._accuracy(worst), "attack": attack}
        return figures.model_copy(update=more | {"rare_recall": (known[0], min(known)) if known else None})

    def _accuracy(self, verdict: Verdict) -> float:
        """On unbalanced classes, plain accuracy would crown a model that never predicts the rare one."""
        if self.rare_class is None:
            return verdict.accuracy or 0
        return statistics.fmean(recall for recall in verdict.recall if recall is not None)
