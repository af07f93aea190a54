"""Attacks two models afresh and with each other's injections, and pairs their targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import nn

from gatecrash.core.arrays import Bools, Floats, Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.selection import ids_of
from gatecrash.core.runtime.devices import using_device
from gatecrash.core.runtime.progress import announce
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Threat
from gatecrash.evaluate.audit.order import Outcome
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.runner import AttackRunner
from gatecrash.evaluate.audit.subjects import Subject, subjects_of
from gatecrash.evaluate.claims import Claims
from gatecrash.evaluate.compare.comparison import Comparison
from gatecrash.evaluate.compare.snapshots import Passage
from gatecrash.metrics.paired import paired_interval
from gatecrash.models.adapter.classifier import Threshold, threshold_on, with_model_classes
from gatecrash.results.difference import Difference, Differences, Exposed, Paired, Side
from gatecrash.results.hardening import grouped_by_candidate
from gatecrash.results.run import Run

NAMES = ("old", "new")
MOST_REPLAYED = 3
FLOOR = 0.02
ROUNDING = 1e-9


def compare(
    old_model: nn.Module,
    new_model: nn.Module,
    graph: AnyGraph,
    threat: Threat | None = None,
    *,
    new_graph: AnyGraph | None = None,
    goal: Goal | None = None,
    effort: str = "standard",
    seed: int = 0,
    threshold: Threshold = None,
    new_threshold: Threshold = None,
    max_drop: float | None = None,
    graph_free: bool = False,
    expected: Any = None,
    new_expected: Any = None,
    device: str | torch.device = "auto",
) -> Comparison:
    """Audit two models under one threat, and say whether the new one is worse. The arguments are as for `audit`.

    Args:
        new_graph: A later snapshot, for the new model. Nodes are matched by their ids, and the threat and the goal
            name them as `graph` does. The targets are those that both have, with the same label.
        new_threshold: The new model's, if it differs.
        max_drop: How far a figure under attack may fall: 0.02 is two points. By default `passed` is false if one is
            worse with 95% confidence. A clean figure fails if it is both worse and has fallen further than that.
        new_expected: What the new model gave in your own system, as `expected` is for the old one.
    """
    node_type = getattr(goal, "node_type", None)
    with using_device(device):
        old = with_model_classes(as_graph(graph, node_type), old_model)
        new = old if new_graph is None else with_model_classes(as_graph(new_graph, node_type), new_model)
        thresholds, answers = (threshold, new_threshold), (expected, new_expected)
        plan = ComparePlan.of(old, new, threat, goal, effort, seed, thresholds, max_drop, graph_free, answers)
        return plan.run(old_model, new_model)


@dataclass(eq=False)
class _Audited:
    """One model with its pool. `order` lists its targets as they are paired, and `passage` leads to its graph."""

    runner: AttackRunner
    outcome: Outcome
    subjects: list[Subject]
    order: Ints
    passage: Passage

    def strongest(self, place: int, runs: list[Run] | None = None) -> list[Run]:
        runs = [*self.runner.pool.runs, self.runner.pool.judged.nothing("white-box")] if runs is None else runs
        return sorted(runs, key=lambda run: self.subjects[place].left(run.verdict))

    def left(self, place: int, runs: list[Run] | None = None) -> float:
        return self.subjects[place].left(self.strongest(place, runs)[0].verdict)

    def take(self, runs: list[Run], place: int) -> list[Run]:
        """The other model's injections, judged here."""
        pool = self.runner.pool
        carried = ((run, self.passage.injection(run.injection, self.runner.judge.budget)) for run in runs)
        judged = (pool.judged.changed(run, made, f"{run.attack} (replayed)") for run, made in carried if made)
        return [pool.adopt(run, self.subjects[place]) for run in judged]

    def standing(self, place: int, injection: Injection | None) -> Floats:
        """The share of the draws in which each target stands, for those that the figure counts, as they are paired."""
        judge, subject = self.runner.judge, self.subjects[place]
        drawn = (judge.clean_outcome if injection is None else judge.outcome(injection)).drawn
        stands = ~judge.aim.met(drawn, judge.labels) if subject.of_class is None else drawn == judge.labels
        return stands.numpy().mean(0)[self._counted(place)]

    def is_at_the_floor(self, place: int) -> bool:
        """Whether the attack took most of the figure, and left next to nothing or too little for a fall to show."""
        judge = self.runner.judge
        can_fall = judge.labels.numpy()[self._counted(place)] != judge.aim.to
        clean, left = (self.standing(place, each) * can_fall for each in (None, self.strongest(place)[0].injection))
        is_little = left.mean() <= FLOOR or paired_interval(left, np.zeros_like(left))[1] >= 0
        return is_little and left.sum() <= clean.sum() / 2

    def _counted(self, place: int) -> Ints:
        """Their places among the judge's targets."""
        judge, subject = self.runner.judge, self.subjects[place]
        places, labels = np.searchsorted(judge.aim.targets, self.order), judge.graph.y.numpy()[self.order]
        if subject.of_class is not None:
            return places[labels == subject.of_class]
        return places[(labels >= 0) | (judge.aim.to is not None or judge.clean.accuracy is None)]

    def exposure(self) -> tuple[Bools, Bools]:
        """Which targets fell to some injection, and which stood without one and under all."""
        judge = self.runner.judge
        fell = np.isin(self.order, [node for run in self.runner.pool.runs for node in run.verdict.flipped])
        was_met = judge.aim.met(judge.clean_outcome.classes, judge.labels).numpy()
        return fell, ~fell & ~was_met[np.searchsorted(judge.aim.targets, self.order)]


@dataclass(frozen=True, eq=False)
class ComparePlan:
    plans: tuple[AuditPlan, AuditPlan]
    claims: tuple[Claims, Claims]
    orders: tuple[Ints, Ints]
    max_drop: float | None
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        old: Graph,
        new: Graph,
        threat: Threat | None,
        goal: Goal | None,
        effort: str,
        seed: int,
        thresholds: tuple[Threshold, Threshold],
        max_drop: float | None,
        graph_free: bool = False,
        expected: tuple[Any, Any] = (None, None),
    ) -> ComparePlan:
        if max_drop is not None and not (isinstance(max_drop, Real) and 0 <= max_drop < 1):
            raise InputError(f"max_drop is a fraction from 0 to 1 (0.02 for 2 points), not {max_drop!r}.")
        first = AuditPlan.of(old, threat, goal, None, None, seed, effort=effort, threshold=thresholds[0])
        second = first.threshold if thresholds[1] is None else threshold_on(thresholds[1], new)
        claims = Claims.of(old, graph_free, expected[0]), Claims.of(new, graph_free, expected[1])
        if new is old:
            other = first if second == first.threshold else replace(first, threshold=second)
            return cls((first, other), claims, (first.aim.targets,) * 2, max_drop, ())
        passage, goal = Passage(old, new), goal or Goal()
        *orders, left_out = passage.shared_targets(goal)
        threats = first.budget.threat, passage.threat(threat or Threat(), first.budget.threat)
        plans = [
            AuditPlan.of(graph, each, Goal(order, goal.to), None, None, seed, effort=effort, threshold=threshold)
            for graph, each, order, threshold in zip(
                (old, new), threats, orders, (first.threshold, second), strict=True
            )
        ]
        if len({plan.leading_subject(plan.graph).of_class for plan in plans}) > 1:
            plans = [replace(plan, rare_aim=None) for plan in plans]
        notes = [f"{left_out:,} of the old graph's targets are gone, or have another label or split."] * bool(left_out)
        notes += ["The graphs have other columns or types, so no injection was replayed."] * (not passage.carries_rows)
        return cls((plans[0], plans[1]), claims, (orders[0], orders[1]), max_drop, tuple(notes))

    def run(self, old_model: nn.Module, new_model: nn.Module, command: tuple[str, ...] | None = None) -> Comparison:
        with (
            self.plans[0].attacking(old_model, self.claims[0]) as first,
            self.plans[1].attacking(new_model, self.claims[1]) as second,
        ):
            old, new = sides = self._audited(0, first), self._audited(1, second)
            figures = [_difference(old, new, place) for place in reversed(range(len(old.subjects)))]
            doubts = grouped_by_candidate(
                {name: side.runner.judge.doubts_after_attack() for name, side in zip(NAMES, sides, strict=True)}
            )
            doubts += tuple(_at_the_floor(sides))
            notes = {n: p.notes(s.runner, s.outcome) for n, p, s in zip(NAMES, self.plans, sides, strict=True)}
            (fell_before, stood_before), (fell, stood) = old.exposure(), new.exposure()
            found = Differences(
                figures=tuple(figures),
                max_drop=self.max_drop,
                passed=not doubts and all(map(self._holds, figures)),
                doubts=doubts,
                notes=(*self.notes, *_unsettled(sides), *grouped_by_candidate(notes)),
                has_labels=first.judge.clean.accuracy is not None,
                newly_exposed=_exposed(old, new, fell & stood_before),
                no_longer_exposed=int((fell_before & stood).sum()),
                old=self._side(self.plans[0], old, command),
                new=self._side(self.plans[1], new, command),
            )
        return Comparison(found, *(side.strongest(-1)[0].injection for side in sides))

    def _audited(self, place: int, runner: AttackRunner) -> _Audited:
        plan, other = self.plans[place], self.plans[1 - place]
        announce(f"Auditing the {NAMES[place]} model")
        outcome = plan.search(runner)
        subjects = [ladder.subject for ladder in outcome.ladders] or subjects_of(
            plan.graph, plan.aim, plan.rare_aim, ()
        )
        return _Audited(runner, outcome, subjects, self.orders[place], Passage(other.graph, plan.graph))

    def _holds(self, figure: Difference) -> bool:
        def is_too_far(paired: Paired) -> bool:
            return -paired.difference > (self.max_drop or 0) + ROUNDING

        fell = figure.attacked.verdict == "worse" if self.max_drop is None else is_too_far(figure.attacked)
        return not fell and not (figure.clean.verdict == "worse" and is_too_far(figure.clean))

    def _side(self, plan: AuditPlan, side: _Audited, command: tuple[str, ...] | None) -> Side:
        judge = side.runner.judge
        sought = judge.sought_class
        alarms = None if sought is None else judge.alarms(Injection.empty(judge.graph), sought)
        return Side(setting=plan.setting(judge, command), alarms=alarms, trust=plan.trust(judge))


def _difference(old: _Audited, new: _Audited, place: int) -> Difference:
    """Where a replay beats a model's own attacks, a search goes on from it, and the other model is shown that too."""
    own, best = (old.left(place), new.left(place)), [side.strongest(place)[:MOST_REPLAYED] for side in (old, new)]
    replays = old.take(best[1], place), new.take(best[0], place)
    for side, other, before in ((old, new, own[0]), (new, old, own[1])):
        if side.outcome.ladders and 0 < side.left(place) < before:
            ladder = side.outcome.ladders[place]
            further = (ladder.attack(ladder.ceiling, line, 1, afresh=False, name="climb") for line in ladder.lines)
            other.take([run for run in further if run is not None], place)
    replayed = [side.left(place, runs) if runs else None for side, runs in zip((old, new), replays, strict=True)]
    clean = [side.standing(place, None) for side in (old, new)]
    of_class = old.subjects[place].of_class
    return Difference(
        of_class=old.runner.judge.recalled_class if of_class is None else of_class,
        targets=len(clean[0]),
        clean=_paired(*clean),
        attacked=_paired(*(side.standing(place, side.strongest(place)[0].injection) for side in (old, new))),
        own=own,
        replayed=(replayed[0], replayed[1]),
    )


def _paired(old: Floats, new: Floats) -> Paired:
    low, high = paired_interval(old, new)
    return Paired(old=old.mean(), new=new.mean(), low=low, high=high)


def _exposed(old: _Audited, new: _Audited, chosen: Bools) -> tuple[Exposed, ...]:
    """Those whose clean margin shrank most come first."""
    graph, nodes = new.runner.judge.graph, new.order[chosen]
    margins = [
        judge.clean_outcome.margins.nan_to_num().numpy()[np.searchsorted(judge.aim.targets, side.order[chosen])]
        for side, judge in ((old, old.runner.judge), (new, new.runner.judge))
    ]
    rows = zip(
        ids_of(graph, nodes), graph.y[nodes].tolist(), graph.incoming.degree(nodes).tolist(), *margins, strict=True
    )
    found = (
        Exposed(id=i, label=y, degree=d, margins=(round(float(a), 4), round(float(b), 4))) for i, y, d, a, b in rows
    )
    return tuple(sorted(found, key=lambda each: each.margins[1] - each.margins[0]))


def _at_the_floor(sides: tuple[_Audited, _Audited]) -> Iterator[str]:
    for place, subject in enumerate(sides[0].subjects):
        if all(side.is_at_the_floor(place) for side in sides):
            figure = "the targets" if subject.name is None else subject.name
            yield (
                f"The attack leaves too little of {figure} in either model, so it cannot tell them apart. Compare "
                "them under fewer --nodes and --edges."
            )


def _unsettled(sides: tuple[_Audited, _Audited]) -> list[str]:
    return [
        f"The search against the {name} model has not settled, so part of the difference may be the attack's luck."
        for name, side in zip(NAMES, sides, strict=True)
        if not all(each.settled for each in side.outcome.convergence)
    ]
