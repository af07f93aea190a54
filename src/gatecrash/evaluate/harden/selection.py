"""Audits of many models on one split, and the choice among them."""

import statistics
from collections.abc import Mapping
from dataclasses import replace
from math import ceil

import torch

from gatecrash.attacks import Coverage
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.progress import announce
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.threat import Threat
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.result import Result
from gatecrash.evaluate.judge import Judge
from gatecrash.metrics.classes import imbalance
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.results.comparison import Figures, Split, grouped_by_candidate
from gatecrash.results.setting import ThreatRecord
from gatecrash.results.verdict import Verdict

SCREENING = Coverage(rounds=1, steps=8)


def ignores_graph(model: Classifier) -> bool:
    return model.builtin is not None and not model.builtin.hops


def scaled(threat: Threat, graph: Graph, targets: Ints, share: float) -> Threat:
    """A share of a filled-in threat's fake nodes and edges, as far as they fit around these targets."""
    budget = threat.on(graph)
    nodes, partners = max(round(share * budget.nodes), 1), budget.sparing(targets).links_per_fake
    smaller = replace(threat, nodes=nodes, edges=1, per_type=[(name, ceil(share * n)) for name, n in threat.per_type])
    least = min((fake.least_links for fake in budget.shapes.fakes.values()), default=1) if budget.shapes else 1
    room = nodes * partners if budget.shapes is None else smaller.on(graph, targets).room
    return replace(smaller, edges=min(max(round(share * budget.edges), least, 1), room))


class ModelSelection:
    """One plan serves every model, so that transfer attacks are made once."""

    def __init__(self, graph: Graph, threat: Threat, targets: Ints, seed: int, split: str) -> None:
        self._plan = AuditPlan.of(graph, threat, Goal(targets), None, None, seed)
        self._screening = AuditPlan.of(graph, threat, Goal(targets), WhiteBox.access, [SCREENING], seed)
        self._split = split
        self.rare_class = None if (unbalanced := imbalance(graph)) is None else unbalanced.rare

    @property
    def threat(self) -> Threat:
        return self._plan.budget.threat

    @property
    def record(self) -> Split:
        return Split(targets=len(self._plan.aim.targets), threat=ThreatRecord(**vars(self.threat)))

    def clean(self, model: Classifier) -> float:
        return self._accuracy(self._judge(model).clean)

    def doubts(self, models: Mapping[str, Classifier]) -> tuple[str, ...]:
        return grouped_by_candidate({name: self._judge(model).doubts for name, model in models.items()})

    def audit(self, name: str, model: Classifier) -> Figures:
        """By the default audit. A model that ignores the graph needs none."""
        if ignores_graph(model):
            return self._figures(self._judge(model).clean, {})
        announce(f"Auditing {name} on the {self._split} nodes")
        return self._of(self._plan.run(model))

    def choose(self, models: Mapping[str, Classifier]) -> tuple[str, dict[str, Figures]]:
        """The most robust model, the more accurate of equals, and the figures of those that needed a full audit.

        One short attack gives each model a ceiling. A model whose ceiling is below another's audited figure is out.
        """
        ceilings = {name: self._ceiling(name, model, len(models) > 1) for name, model in models.items()}
        audited: dict[str, Figures] = {}
        for name in sorted(models, key=lambda name: -ceilings[name]):
            if all(ceilings[name] >= (figures.robust or 0) for figures in audited.values()):
                figures = self.audit(name, models[name])
                is_lower = ceilings[name] < (figures.robust or 0)
                screened = {"robust": ceilings[name], "attack": "a short coverage, white-box"}
                audited[name] = figures.model_copy(update=screened) if is_lower else figures
        return max(audited, key=lambda name: (audited[name].robust, audited[name].clean)), audited

    def _ceiling(self, name: str, model: Classifier, has_rivals: bool) -> float:
        if ignores_graph(model) or not model.has_gradient or not has_rivals:
            return self.clean(model)
        announce(f"Screening {name} on the {self._split} nodes")
        return self._of(self._screening.run(model)).robust or 0

    @torch.no_grad()
    def _judge(self, model: Classifier) -> Judge:
        return Judge(model, self._plan.graph, self._plan.budget, self._plan.aim)

    def _of(self, result: Result) -> Figures:
        return self._figures(result.clean, {run.title: run.verdict for run in result.runs}, result.notes)

    def _figures(self, clean: Verdict, attacked: Mapping[str, Verdict], notes: tuple[str, ...] = ()) -> Figures:
        verdicts: dict[str | None, Verdict] = {None: clean, **dict(attacked.items())}
        worst = min(verdicts, key=lambda title: self._accuracy(verdicts[title]))
        recalls = [] if self.rare_class is None else [verdict.recall[self.rare_class] for verdict in verdicts.values()]
        known = [recall for recall in recalls if recall is not None]
        return Figures(
            clean=self._accuracy(clean),
            robust=self._accuracy(verdicts[worst]),
            attack=worst,
            rare_recall=(known[0], min(known)) if known else None,
            notes=notes,
        )

    def _accuracy(self, verdict: Verdict) -> float:
        """On unbalanced classes, plain accuracy would crown a model that never predicts the rare one."""
        if self.rare_class is None:
            return verdict.accuracy or 0
        return statistics.fmean(recall for recall in verdict.recall if recall is not None)
