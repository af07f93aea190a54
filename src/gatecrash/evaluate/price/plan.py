"""The arguments of `price`, checked, and the order in which it runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import torch
from torch import nn

from gatecrash.core.errors import InputError
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import using_device
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.threat import Threat
from gatecrash.evaluate.audit import schedule, suite
from gatecrash.evaluate.audit.conclude import alarms_under
from gatecrash.evaluate.audit.curve import Judged
from gatecrash.evaluate.audit.details import fake_prefix, partner_ids
from gatecrash.evaluate.audit.effort import EFFORTS
from gatecrash.evaluate.audit.ladder import Ladder
from gatecrash.evaluate.audit.order import Outcome
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.reliance import columns_used
from gatecrash.evaluate.audit.runner import AttackRunner
from gatecrash.evaluate.audit.subjects import Subject
from gatecrash.evaluate.judge import Judge
from gatecrash.evaluate.price.ceiling import beyond, most_bought, raised
from gatecrash.evaluate.price.price import Price
from gatecrash.evaluate.price.search import SHORT, PriceSearch
from gatecrash.models.adapter.classifier import Threshold, with_model_classes
from gatecrash.results.price import Offer, Quote
from gatecrash.results.run import Run
from gatecrash.results.size import Costs, Size

SHARES_OF_PRICE = (1.6, 0.6, 0.25)
"""Further budgets, for the curve."""


def price(
    model: nn.Module,
    graph: AnyGraph,
    threat: Threat | None = None,
    *,
    below: float,
    goal: Goal | None = None,
    node_cost: float = 1.0,
    edge_cost: float = 1.0,
    account_cost: float = 1.0,
    access: str | None = None,
    effort: str = "standard",
    seed: int = 0,
    threshold: Threshold = None,
    min_cost: float | None = None,
    graph_free: bool = False,
    expected: Any = None,
    device: str | torch.device = "auto",
) -> Price:
    """Find the cheapest injection that brings the targets' accuracy below a level.

    For a class's recall, give the goal that class. The other arguments are those of `audit`.

    Args:
        threat: The ceiling: no injection takes more. By default `Threat()`, raised to all that `min_cost` buys.
        below: The level, as a fraction.
        node_cost: Of one fake node, in any unit.
        edge_cost: Of one edge.
        account_cost: Of one controlled real node that adds an edge.
        access: `white-box` (the default), `transfer` or `query`.
        min_cost: A gate: `passed` is false if the level can be reached for less, or if less buys more than the ceiling.
    """
    with using_device(device):
        graph = with_model_classes(as_graph(graph, getattr(goal, "node_type", None)), model)
        costs = Costs.checked(node_cost, edge_cost, account_cost)
        plan = PricePlan.of(
            graph, threat, goal, below, costs, access, effort, seed, threshold, min_cost, graph_free, expected
        )
        return plan.run(model)


@dataclass(frozen=True, eq=False)
class PricePlan:
    """`bought` is the most of each kind that less than `min_cost` buys."""

    audit: AuditPlan
    below: float
    costs: Costs
    min_cost: float | None
    bought: Size

    @classmethod
    def of(
        cls,
        graph: Graph,
        threat: Threat | None,
        goal: Goal | None,
        below: float,
        costs: Costs,
        access: str | None,
        effort: str,
        seed: int,
        threshold: Threshold,
        min_cost: float | None,
        graph_free: bool = False,
        expected: Any = None,
    ) -> PricePlan:
        check_level(below)
        if min_cost is not None and not (isinstance(min_cost, Real) and 0 < min_cost < math.inf):
            raise InputError(f"min_cost must be a number above 0, not {min_cost!r}.")

        def plan(ceiling: Threat | None) -> AuditPlan:
            given: dict[str, Any] = {"threshold": threshold, "graph_free": graph_free, "expected": expected}
            return AuditPlan.of(graph, ceiling, goal, access, None, seed, effort=effort, rare_class=False, **given)

        audit, bought = plan(threat), Size(0, 0)
        if not costs.of(Size.allowed_by(audit.budget)):
            raise InputError("Everything that the threat allows is free. Give a node, an edge or an account a cost.")
        if min_cost is None:
            return cls(audit, float(below), costs, None, bought)
        threat = threat or Threat()
        bought = most_bought(threat, graph, audit.aim.targets, costs, min_cost)
        audit = plan(raised(threat, audit.budget, bought))
        ceiling = Size.allowed_by(audit.budget)
        if costs.of(ceiling) < min_cost and not bought.fits(ceiling):
            raise InputError(f"The whole threat costs {costs.of(ceiling):g}. {beyond(bought, min_cost)}")
        return cls(audit, float(below), costs, float(min_cost), bought)

    def run(self, model: nn.Module, command: tuple[str, ...] | None = None) -> Price:
        with self.audit.attacking(model) as runner:
            judged, judge, subject = runner.pool.judged, runner.judge, Subject(self.audit.aim)
            nothing, outcome = judged.nothing(suite.LEADING), Outcome((), [], [], {})
            if subject.left(judge.clean) >= self.below:
                outcome = self._at_the_ceiling(runner)
            for ladder in outcome.ladders:
                self._below_the_ceiling(ladder)
            runs = _frontier([nothing, *runner.pool.runs], judged, subject, self.costs)
            cheapest = next((run for run in runs if subject.left(run.verdict) < self.below), None)
            shown, offers = (
                cheapest or runs[-1],
                {run: Offer.of(judged.size(run), self.costs, subject.left(run.verdict)) for run in runs},
            )
            is_dear = self.min_cost is None or cheapest is None or offers[cheapest].cost >= self.min_cost
            doubts = judge.doubts_after_attack() if runner.pool.runs else judge.doubts
            if self.min_cost is not None and is_dear and not self._covers(judge):
                doubts = (*doubts, beyond(self.bought, self.min_cost))
            quote = Quote(
                cheapest=None if cheapest is None else offers[cheapest],
                below=self.below,
                costs=self.costs,
                ceiling=Size.allowed_by(judge.budget),
                min_cost=self.min_cost,
                passed=is_dear and not doubts,
                doubts=doubts,
                notes=self.audit.notes(runner, outcome),
                of_class=judge.recalled_class,
                has_labels=judge.clean.accuracy is not None,
                curve=tuple(offers.values()),
                alarms=alarms_under(judge, shown, judge.sought_class),
                columns=columns_used(judge, shown, subject.aim.targets, runner.victim_engine),
                trust=self.audit.trust(judge),
                attacks=sum(run.engine is not None and run.seconds > 0 for run in runner.pool.runs),
                setting=self.audit.setting(judge, command),
                partner_ids=partner_ids(judge.graph, [shown.injection]),
                fake_prefix=fake_prefix(judge.graph),
            )
        return Price(quote, None if cheapest is None else cheapest.injection)

    def _covers(self, judge: Judge) -> bool:
        """Whether every injection under `min_cost` was within the search, or within a proof."""
        ceiling = Size.allowed_by(judge.budget)
        has_each_type = all(count >= self.bought.nodes for _, count in judge.budget.threat.per_type if count)
        return (has_each_type and self.bought.fits(ceiling)) or (judge.is_proven and not ceiling.accounts)

    def _at_the_ceiling(self, runner: AttackRunner) -> Outcome:
        """A short search is enough if it reaches the level. That it is out of reach takes a whole audit to say."""
        plan = self.audit
        short = replace(EFFORTS[plan.effort], restarts=1, most_restarts=1, baseline_share=0)
        outcome = replace(plan, accesses=plan.accesses or ("white-box",)).search(runner, short)
        is_reached = any(Subject(plan.aim).left(run.verdict) < self.below for run in runner.pool.runs)
        return outcome if is_reached or not outcome.ladders else plan.search(runner)

    def _below_the_ceiling(self, ladder: Ladder) -> None:
        effort = math.sqrt(EFFORTS[self.audit.effort].restarts / EFFORTS["standard"].restarts)
        if (best := PriceSearch(ladder, self.below, self.costs, effort).run(self.min_cost)) is None:
            schedule.attack_smaller_budgets(ladder)
            return
        line = next(line for line in ladder.lines if line.scope.adds_own_links == (ladder.size(best).accounts > 0))
        for size in dict.fromkeys(ladder.size(best).scaled(share) for share in SHARES_OF_PRICE):
            ladder.attack(Size(*map(min, size, ladder.ceiling, strict=False)), line, SHORT)


def check_level(below: float) -> None:
    if not (isinstance(below, Real) and 0 < below <= 1):
        raise InputError(f"below must be a fraction above 0 and at most 1, such as 0.5, not {below!r}.")


def _frontier(runs: Sequence[Run], judged: Judged, subject: Subject, costs: Costs) -> list[Run]:
    """The runs that do more than every cheaper one."""
    kept: list[Run] = []
    for run in sorted(
        runs, key=lambda run: (costs.of(judged.size(run)), sum(judged.size(run)) > 0, subject.left(run.verdict))
    ):
        if not kept or subject.left(run.verdict) < subject.left(kept[-1].verdict):
            kept.append(run)
    return kept
