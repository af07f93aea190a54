"""Audit a typed GNN: how many films can fake actors move to another genre?

    python examples/typed_graph.py imdb/

The folder has IMDB's films, actors and directors as tables (Yun et al. 2019; the files are those of Neo4j's
graph-data-science client).
"""

import sys

import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import HeteroData
from torch_geometric.nn import GraphSAGE, to_hetero

import gatecrash


def main(data: HeteroData, effort: str = "standard", epochs: int = 30) -> gatecrash.Result:
    torch.manual_seed(0)
    films = data["Movie"]
    model = to_hetero(GraphSAGE((-1, -1), 32, 2, int(films.y.max()) + 1), data.metadata())
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-3)
    for _ in range(epochs):
        optimiser.zero_grad()
        scores = model(data.x_dict, data.edge_index_dict)["Movie"]
        cross_entropy(scores[films.train_mask], films.y[films.train_mask]).backward()
        optimiser.step()

    threat = gatecrash.Threat(nodes={"Actor": 20}, edges=200, relations={"ACTED_IN": (1, 10)})
    result = gatecrash.audit(model.eval(), data, threat, access="white-box", effort=effort, rare_class=False)
    print(f"20 fake actors in 10 films each: accuracy {result.clean_accuracy:.1%} → {result.robust_accuracy:.1%}")

    # The attacked graph is an ordinary HeteroData, so the finding can be checked without gatecrash.
    attacked = result.injection.apply(data)
    predictions = model(attacked.x_dict, attacked.edge_index_dict)["Movie"].argmax(1)
    print(f"The model's own forward pass gives {(predictions == films.y)[films.test_mask].double().mean():.1%}.")
    return result


if __name__ == "__main__":
    main(gatecrash.load(sys.argv[1], label="genre").to_data())
