"""Judging an injection that another tool made."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Threat
from gatecrash.core.threat.validation import validate
from gatecrash.data.injection_arrays import from_arrays
from gatecrash.data.injection_files import read_arrays
from gatecrash.evaluate.audit.conclude import conclude
from gatecrash.evaluate.audit.curve import Judged
from gatecrash.evaluate.audit.gates import MinRecall
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.result import Result
from gatecrash.models.adapter.classifier import Threshold, with_model_classes
from gatecrash.results.run import UNKNOWN_ACCESS, Run

EXTERNAL = "external"
NO_ATTACK_RAN = "Only the given injection was judged. An audit may well find stronger ones."


def judge(
    model: nn.Module,
    graph: AnyGraph,
    threat: Threat | None = None,
    *,
    edges: Any,
    features: Any = None,
    goal: Goal | None = None,
    threshold: Threshold = None,
    min_accuracy: float | None = None,
    min_recall: MinRecall | None = None,
    graph_free: bool = False,
    expected: Any = None,
) -> Result:
    """Check another tool's injection against the threat, and score it. The other arguments are those of `audit`.

    For a graph of N nodes and n fake ones, each of these is a NumPy, SciPy or PyTorch array, or an .npy or .npz file:

    Args:
        features: The n fake rows, or all N + n rows. By default they are in the .npz of the edges.
        edges: Pairs of node numbers, in either or both directions, with the fake nodes numbered from N. Or an
            adjacency matrix of shape (N + n, N + n) or (n, N + n).
    """
    graph = with_model_classes(as_graph(graph), model)
    gating: dict[str, Any] = {"min_accuracy": min_accuracy, "min_recall": min_recall}
    plan = AuditPlan.of(
        graph, threat, goal, None, None, 0, threshold=threshold, graph_free=graph_free, expected=expected, **gating
    )
    return Submission.of(plan, features, edges).run(model)


@dataclass(frozen=True, eq=False)
class Submission:
    """An injection that keeps to a plan's threat, so that a bad one is refused before a model is trained."""

    plan: AuditPlan
    injection: Injection
    notes: list[str]

    @classmethod
    def of(cls, plan: AuditPlan, features: Any, edges: Any) -> Submission:
        plan.graph.require_no_schema("Judging another tool's arrays")
        injection, notes = from_arrays(plan.graph, *read_arrays(features, edges), plan.budget.directed)
        validate(injection, plan.graph, plan.budget)
        return cls(plan, injection.with_values(plan.budget.edge_default, plan.graph), notes)

    def run(self, model: nn.Module, command: tuple[str, ...] | None = None) -> Result:
        plan = self.plan
        scoring = plan.judge(model)
        run = Run(EXTERNAL, UNKNOWN_ACCESS, {}, None, 0.0, scoring(self.injection), self.injection)
        notes = [*scoring.model.notes, *self.notes, NO_ATTACK_RAN]
        return conclude(Judged(scoring), scoring.setting(plan.seed, command), [run], plan.gates, notes)
