"""The linear surrogate Â²XW, and what the attacks that are built on it share."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.wiring import nearest_partners
from gatecrash.core.arrays import Ints
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine

PROBES = 64


@dataclass(frozen=True, eq=False)
class LinearSurrogate:
    """`weights` is W, as (feature, class). The model reads features as their difference from `centre`."""

    weights: Tensor
    centre: Tensor | float = 0.0

    def __call__(self, rows: Tensor) -> Tensor:
        return (rows.to(self.weights) - self.centre) @ self.weights


def linearised(engine: Engine, rng: np.random.Generator, problem: Problem | None = None) -> LinearSurrogate:
    """For a built-in GCN or GAT, the product of its layers' weights. For any other model, W is measured."""
    model = engine.model.builtin
    if model is None or model.architecture.kind not in ("gcn", "gat"):
        return _measured(engine, rng, problem)
    weights = reduce(torch.matmul, (layer.get_parameter("lin.weight").detach().T for layer in model.convs)).to(
        engine.graph.x.dtype
    )
    if model.architecture.standardised:
        return LinearSurrogate(weights / model.scale[:, None], model.centre)
    return LinearSurrogate(weights)


def _measured(engine: Engine, rng: np.random.Generator, problem: Problem | None) -> LinearSurrogate:
    """Link some targets to a copy of themselves, and see how the logits depend on the copies' features.

    For a model that is Â²XW this gives a positive multiple of W, which is all that the attacks need. With types,
    real rows of the fake type are linked to the nearest partners instead.
    """
    role = None if problem is None else problem.budget.role
    pool = engine.targets if problem is None or role is None else nearest_partners(problem)
    probed = rng.choice(pool, min(PROBES, len(pool)), replace=False)
    rows = engine.graph.rows(probed if role is None else rng.choice(engine.graph.nodes_of(role.node_type), len(probed)))
    edges = np.stack([engine.graph.num_nodes + np.arange(len(probed)), probed])
    wired = (engine.narrowed(np.sort(probed)) if role is None else engine).wire(
        Injection(rows, torch.from_numpy(edges))
    )
    columns = [
        wired.gradient(rows.clone(), lambda scores, c=c: scores[:, c].sum())[1].mean(0)  # type: ignore[misc]
        for c in range(engine.clean.shape[1])
    ]
    return LinearSurrogate(torch.stack(columns, dim=1), rows.mean(0))


class ClassPairs(NamedTuple):
    """For each target: the class to lower, the class to raise, and whether it has yet to be won."""

    own: Tensor
    rival: Tensor
    is_open: Tensor

    @classmethod
    def of(cls, scores: Tensor, labels: Tensor, to: int | None) -> ClassPairs:
        given = labels if to is None else torch.full_like(labels, to)
        best_other, is_predicted = scores.scatter(1, given[:, None], -torch.inf).argmax(1), scores.argmax(1) == given
        if to is None:
            return cls(labels, best_other, is_predicted)
        return cls(best_other, given, ~is_predicted & (labels != to))

    @property
    def counted(self) -> Tensor:
        """The targets that deserve new links: the open ones, or all once none is open."""
        return self.is_open | ~self.is_open.any()


def best_rows(domain: Domain, gain: Tensor) -> Tensor:
    """The valid rows that go furthest along `gain`."""
    return domain.project(torch.where(gain > 0, domain.upper, domain.lower), gain)


def at_most(count: int, nodes: Ints, rng: np.random.Generator) -> Ints:
    """The sorted nodes, or a sorted sample of them if they are too many."""
    return nodes if len(nodes) <= count else np.sort(rng.choice(nodes, count, replace=False))
