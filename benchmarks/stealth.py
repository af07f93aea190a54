"""What stealth costs white-box `coverage`, against a GCN on the validation nodes, with seed 100.

Beside it stands the same attack with nothing but copies of real rows, each chosen by the gradient.

    python benchmarks/stealth.py [GRAPH]
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from common import print_table

import gatecrash
from gatecrash.attacks import ATTACKS
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.core.graph.row_search import RowSearch
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.threat import Budget
from gatecrash.evaluate.judge import Judge
from gatecrash.metrics.detectability import Detector

SEED = 100
BUDGETS = ((None, None), (200, 500))


@dataclass(frozen=True, eq=False)
class Copies(Domain):
    real: RowSearch

    def project(self, rows: torch.Tensor, gain: torch.Tensor | None = None) -> torch.Tensor:
        best = self.real.products(rows if gain is None else gain).argmax(1)
        return self.real.rows(self.real.nodes[best.numpy()])


def budgets(graph: gatecrash.Graph, nodes: int | None, edges: int | None) -> Iterator[tuple[str, Budget]]:
    for features in ("box", "realistic"):
        threat = gatecrash.Threat(nodes, edges, features=features)
        yield f"`{features}`", (plain := threat.on(graph))
        yield f"`{features}`, stealth", (stealthy := replace(threat, stealth=True).on(graph))
    yield "Copies", replace(plain, domain=Copies(plain.domain.lower, plain.domain.upper, stealthy.stealth.search))


def rows(name: str) -> Iterator[list[str]]:
    graph = gatecrash.load(name)
    model, aim, detector = gatecrash.train("gcn", graph, SEED), gatecrash.Goal(graph.val).on(graph), Detector(graph)
    for size in BUDGETS:
        for title, budget in budgets(graph, *size):
            judge = Judge(model, graph, budget, aim)
            problem = WhiteBox(judge.model, graph, budget, aim, SEED)
            started = time.process_time()
            injection = problem.admissible(ATTACKS["coverage"](problem, stream(SEED, "attack")))
            seconds, found = time.process_time() - started, detector(injection)
            shares = judge.clean.accuracy, judge(injection).accuracy, found.outliers.caught
            measures = found.outliers.roc_auc, found.cad.fake, found.homophily.fake
            figures = [*(f"{share:.1%}" for share in shares), *(f"{value:.2f}" for value in measures)]
            yield [f"{injection.num_nodes} / {injection.num_edges}", title, *figures, f"{seconds:.1f}"]


if __name__ == "__main__":
    headers = ["Nodes / edges", "Features", "Clean", "Attacked", "Caught", "ROC-AUC", "CAD", "Homophily", "CPU seconds"]
    print_table(headers, rows(sys.argv[1] if len(sys.argv) > 1 else "cora"))
