"""Audit boosted trees that spot spam reviews by columns computed from the graph.

    python examples/trees_on_reviews.py yelpchi/metadata.gz

The file is YelpChi (Mukherjee et al. 2013; Rayana and Akoglu 2015). A line is a review: its user, its product, a
rating, and -1 if Yelp filtered it. No node has features of its own.
"""

import sys

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import degree, scatter

import gatecrash


def reviews_graph(users: np.ndarray, products: np.ndarray, is_spam: np.ndarray) -> HeteroData:
    data, reviews = HeteroData(), torch.arange(len(is_spam))
    is_test = torch.rand(len(reviews), generator=torch.Generator().manual_seed(0)) < 0.2
    data["review"].update({"y": torch.from_numpy(is_spam).long(), "train_mask": ~is_test, "test_mask": is_test})
    data["review"].num_nodes = len(reviews)
    for name, relation, ids in (("user", "by", users), ("product", "about", products)):
        known, numbers = np.unique(ids, return_inverse=True)
        data[name].num_nodes = len(known)
        data["review", relation, name].edge_index = torch.stack([reviews, torch.from_numpy(numbers)])
    return ToUndirected()(data)


def with_columns(data: HeteroData) -> HeteroData:
    """How active a review's user and product are, and the same for the products and users that those meet."""

    def mean(values: Tensor, source: str, target: str) -> Tensor:
        senders, receivers = data[source, target].edge_index
        return scatter(values[senders], receivers, 0, data[target].num_nodes, "mean")

    own = {}
    for name in ("user", "product"):
        count = degree(data["review", name].edge_index[1], data[name].num_nodes)
        own[name] = mean(torch.stack([count.log1p(), (count == 1).float()], dim=1), name, "review")
    met = [mean(mean(own[far], "review", near), near, "review") for near, far in zip(own, reversed(own), strict=True)]
    data["review"].x = torch.cat([*own.values(), *met], dim=1)
    return data


def detector(data: HeteroData) -> gatecrash.Pipeline:
    reviews = with_columns(data.clone())["review"]
    trees = HistGradientBoostingClassifier(max_iter=40, max_depth=5, class_weight="balanced", random_state=0)
    return gatecrash.Pipeline(trees.fit(reviews.x[reviews.train_mask], reviews.y[reviews.train_mask]), with_columns)


def main(data: HeteroData, reviews: int = 500, effort: str = "standard") -> gatecrash.Result:
    """The spammers' accounts post further reviews. Each has one user and one product, as every real one does."""
    authors = data["review", "user"].edge_index[1]
    threat = gatecrash.Threat({"review": reviews}, linkable={"user": authors[data["review"].y == 1], "product": "*"})
    result = gatecrash.audit(detector(data), data, threat, goal=gatecrash.Goal(of_class=1, to=0), effort=effort)
    print(f"{reviews} further reviews: recall of spam {result.clean_accuracy:.1%} → {result.robust_accuracy:.1%}")
    return result


def yelpchi(path: str) -> HeteroData:
    users, products, labels = np.loadtxt(path, dtype=np.int64, usecols=(0, 1, 3)).T
    return reviews_graph(users, products, labels == -1)


if __name__ == "__main__":
    main(yelpchi(sys.argv[1]))
