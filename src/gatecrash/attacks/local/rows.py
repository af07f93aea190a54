"""Fake rows that are made without a gradient."""

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.core.arrays import Floats, Ints

SOURCES = {"end": 0.4, "real": 0.3, "nearby": 0.3}
CHANCE_OF_LAST_COLUMN = 0.6


def real_rows(problem: Problem, count: int, rng: np.random.Generator) -> Tensor:
    """Those of random real nodes, as far as the domain allows."""
    return problem.budget.domain.nearest(problem.graph.rows(_real_nodes(problem, count, rng)))


def extreme_rows(problem: Problem, count: int, rng: np.random.Generator) -> Tensor:
    """Valid rows that go as far as they can in random directions."""
    domain = problem.budget.domain
    gain = torch.from_numpy(rng.standard_normal((count, len(domain.lower)))).to(domain.lower.dtype)
    return domain.project(torch.where(gain > 0, domain.upper, domain.lower), gain / domain.width.clamp(min=1e-12))


def with_other_columns(problem: Problem, rows: Tensor, rng: np.random.Generator) -> Tensor:
    """Each row with a new value in one column or a few: an end of its range, a real node's, or one nearby."""
    domain, wanted = problem.budget.domain, rows.numpy().copy()
    free = np.flatnonzero(domain.width > 0)
    for _ in range(min(int(rng.geometric(CHANCE_OF_LAST_COLUMN)), len(free))):
        _set_values(problem, wanted, rng.choice(free, len(rows)), rng)
    return domain.changed(rows, torch.from_numpy(wanted), rng)


def crossed(problem: Problem, rows: Tensor, donors: Tensor, rng: np.random.Generator) -> Tensor:
    """Each row with some of a donor's columns."""
    taken = torch.from_numpy(rng.random(rows.shape) < rng.choice([0.15, 0.5]))
    return problem.budget.domain.changed(rows, torch.where(taken, donors, rows), rng)


def _real_nodes(problem: Problem, count: int, rng: np.random.Generator) -> Ints:
    graph, kind = problem.graph, problem.budget.rows.node_type
    return rng.choice(graph.nodes_of(kind), count) if graph.has_schema else rng.integers(graph.num_nodes, size=count)


def _set_values(problem: Problem, rows: Floats, columns: Ints, rng: np.random.Generator) -> None:
    domain, x, count = problem.budget.domain, problem.graph.x.numpy(), len(columns)
    present, low, high = rows[np.arange(count), columns], domain.lower.numpy()[columns], domain.upper.numpy()[columns]
    real = x[_real_nodes(problem, count, rng), columns]
    goes_up = np.where((present == low) | (present == high), present == low, rng.random(count) < 0.5)
    end = np.where(goes_up, high, low)
    nearby = present + (np.where(rng.random(count) < 0.5, end, real) - present) * rng.random(count) ** 2
    values = np.choose(rng.choice(len(SOURCES), count, p=list(SOURCES.values())), [end, real, nearby])
    rows[np.arange(len(rows)), columns] = np.where(values == present, end, values)
