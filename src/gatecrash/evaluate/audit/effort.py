"""How hard a default audit searches."""

import math
from dataclasses import dataclass, replace

from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.goal import Aim
from gatecrash.core.threat.threat import Budget

LEAST_QUERIES = 12
FULL_EFFORT_UP_TO = 2.0
CONSTANT_WORK_FROM = 8.0
EDGES_PER_UNIT = 45_000
FEATURES_PER_UNIT = 15_000
SCORES_PER_UNIT = 25_000
MOST_SCORES = 2**20
PLAIN_PASS_FACTOR = 4
STEALTH_FACTOR = 20
FEW_RESTARTS_BELOW = 0.25


@dataclass(frozen=True)
class Effort:
    """`queries` are for each restart. There are `restarts`, and up to `most_restarts` while they disagree.

    A gate that passes by less than they disagree gets as many again. Up to `most_annealings` follow, while they
    gain. The first has that much `work`, and the others more.
    `baseline_share` is the part of their steps that `pgd` and `r-nia` take. Without `adapts`, only white-box access
    runs by default, the trials of manners are brief, and no narrower threat is tried.
    """

    queries: int
    restarts: int
    most_restarts: int
    most_annealings: int
    baseline_share: float
    adapts: bool = True
    work: float = 1.0

    def scaled(self, graph: Graph, budget: Budget, aim: Aim, is_cached: bool) -> Effort:
        """With fewer queries where each costs more. It goes by sizes and never by the clock, so that seeds repeat."""
        degree = float(graph.incoming.degree(aim.targets).mean()) + 1
        field = min(budget.edges * degree * (degree + 1), graph.edge_index.shape[1])
        cost = 1 + field * (1 if is_cached else PLAIN_PASS_FACTOR) / EDGES_PER_UNIT
        cost += budget.nodes * graph.num_features / FEATURES_PER_UNIT
        cost += min(len(aim.targets) * graph.num_classes, MOST_SCORES) / SCORES_PER_UNIT
        cost *= 1 if budget.stealth is None else STEALTH_FACTOR
        share = min(1, math.sqrt(FULL_EFFORT_UP_TO / cost), math.sqrt(FULL_EFFORT_UP_TO * CONSTANT_WORK_FROM) / cost)
        fewer = replace(self, queries=max(round(share * self.queries), min(LEAST_QUERIES, self.queries)))
        if share >= FEW_RESTARTS_BELOW:
            return fewer
        restarts, most_restarts = (max(-(-count // 2), 2) for count in (self.restarts, self.most_restarts))
        return replace(fewer, restarts=restarts, most_restarts=most_restarts)


EFFORTS = {
    "quick": Effort(
        queries=160, restarts=2, most_restarts=2, most_annealings=1, baseline_share=0, adapts=False, work=0.16
    ),
    "standard": Effort(queries=1000, restarts=3, most_restarts=5, most_annealings=4, baseline_share=0.1),
    "thorough": Effort(queries=4000, restarts=4, most_restarts=10, most_annealings=4, baseline_share=1, work=4),
}
