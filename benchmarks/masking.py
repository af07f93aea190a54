"""The default audit of a GCN on Cora, bare and wrapped so that its gradients are zero or point the wrong way.

python benchmarks/masking.py
"""

from collections.abc import Iterator

import torch
from common import print_table

import gatecrash
from gatecrash.evaluate.audit.plan import AuditPlan


class Masked(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, factor: float) -> None:
        super().__init__()
        self.model, self.factor = model, factor

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        scores = self.model(x, edge_index)
        return scores.detach() + self.factor * (scores - scores.detach())


def rows() -> Iterator[list[str]]:
    cora = gatecrash.load("cora")
    model = gatecrash.train("gcn", cora)
    plan = AuditPlan.of(cora, gatecrash.Threat(200, 500, features="box"), None, None, None, 0)
    for name, victim in (("Bare", model), ("Zero", Masked(model, 0).eval()), ("Reversed", Masked(model, -1).eval())):
        result = plan.run(victim)
        yield [name, f"{100 * result.robust_accuracy:.1f}", result.strongest.title, " ".join(result.notes)]


if __name__ == "__main__":
    print_table(["Gradients", "Accuracy", "Strongest run", "Notes"], rows())
