"""Audit your own PyG model on your own `Data`."""

import torch
from torch.nn.functional import nll_loss
from torch_geometric.nn import GraphConv

import gatecrash


class Net(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = GraphConv(features, 16, aggr="mean"), GraphConv(16, classes, aggr="mean")

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor, edge_weight: torch.Tensor) -> torch.Tensor:
        hidden = self.first(x, edge_index, edge_weight).relu()
        return self.second(hidden, edge_index, edge_weight).log_softmax(1)


torch.manual_seed(0)
data = gatecrash.generate(nodes=500, edges=1500, features=40, classes=3).to_data()
data.edge_weight = 0.5 + torch.rand(data.num_edges)

model = Net(data.num_features, 3)
optimiser = torch.optim.Adam(model.parameters(), lr=0.02, weight_decay=5e-3)
for _ in range(60):
    optimiser.zero_grad()
    nll_loss(model(data.x, data.edge_index, data.edge_weight)[data.train_mask], data.y[data.train_mask]).backward()
    optimiser.step()

result = gatecrash.audit(model, data, gatecrash.Threat(nodes=10, edges=60), access="white-box", attacks="coverage")
print(f"Accuracy falls from {result.clean_accuracy:.1%} to at most {result.robust_accuracy:.1%}.")

# The attacked graph is an ordinary Data, so the finding can be checked without gatecrash.
attacked = result.injection.apply(data)
predictions = model(attacked.x, attacked.edge_index, attacked.edge_weight).argmax(1)
checked = float((predictions == attacked.y)[attacked.test_mask].double().mean())
print(f"The model's own forward pass gives {checked:.1%}.")
