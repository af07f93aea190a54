"""GRB's own attacks, run on a gatecrash graph and GCN. They need `pip install pandas && pip install --no-deps grb`."""

import contextlib
import copy
import io
import random
import warnings

import numpy as np
import torch
from scipy.sparse import coo_matrix
from torch import Tensor, nn

from gatecrash import Graph, Injection
from gatecrash.core.threat.threat import Budget
from gatecrash.models.zoo.builtin import BuiltinModel

try:
    from grb.attack.pgd import PGD
    from grb.attack.tdgia import TDGIA
    from grb.utils.normalize import GCNAdjNorm
except ImportError as error:
    raise SystemExit(
        f"GRB cannot be imported ({error}). Install it with: pip install pandas && pip install --no-deps grb"
    ) from error


class PeerGcn(nn.Module):
    """A built-in GCN, called as GRB calls a model. GRB's own GCN adds its bias before the sum, so it would differ."""

    model_type = "torch"

    def __init__(self, model: BuiltinModel) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).requires_grad_(False)

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        x = self.model.standardise(x)
        for depth, layer in enumerate(self.model.convs):
            x = torch.spmm(adjacency, layer.lin(x.relu() if depth else x)) + layer.bias
        return x.log_softmax(1)


def grb_pgd(
    model: BuiltinModel, graph: Graph, budget: Budget, targets: np.ndarray, steps: int, step_size: float, seed: int
) -> Injection:
    """`step_size` is a share of the range, as in `GradientAttack`."""
    attack = PGD(step_size * float(budget.domain.width.max()), steps, **_limits(budget), verbose=False)
    return _run(attack, model, graph, targets, seed)


def grb_tdgia(
    model: BuiltinModel, graph: Graph, budget: Budget, targets: np.ndarray, steps: int, rate: float, seed: int
) -> Injection:
    if not budget.domain.lower.equal(-budget.domain.upper):
        raise ValueError("GRB's TDGIA ignores the lower bound, so the range must be symmetric.")
    return _run(TDGIA(rate, steps, **_limits(budget), inject_mode="tdgia", verbose=False), model, graph, targets, seed)


def _limits(budget: Budget) -> dict[str, float]:
    """GRB gives every fake node the same degree, so edges that do not divide evenly are left unused."""
    return {
        "n_inject_max": budget.nodes,
        "n_edge_max": budget.edges // budget.nodes,
        "feat_lim_min": float(budget.domain.lower.min()),
        "feat_lim_max": float(budget.domain.upper.max()),
    }


def _run(attack: PGD | TDGIA, model: BuiltinModel, graph: Graph, targets: np.ndarray, seed: int) -> Injection:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    ends, size = graph.edge_index.numpy(), graph.num_nodes
    adjacency = coo_matrix((np.ones(ends.shape[1]), tuple(ends)), shape=(size, size))
    is_target = torch.zeros(size, dtype=torch.bool).index_fill_(0, torch.from_numpy(targets), True)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        attacked, features = attack.attack(PeerGcn(model), adjacency, graph.x, is_target, GCNAdjNorm)
    # GRB's random wiring can draw a link twice, which no threat allows.
    links = np.unique(np.stack([attacked.row, attacked.col])[:, attacked.row >= size], axis=1)
    return Injection(features, torch.from_numpy(links))
