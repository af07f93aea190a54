"""Training attacks on a graph with types, which take the roles of the threat in turn."""

from collections.abc import Callable
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.roles import roles_of
from gatecrash.core.threat.threat import Budget
from gatecrash.models.training.batches import Adversary, Examples, Wire


def in_every_role(budget: Budget, nodes: Ints, make: Callable[[Budget], Adversary]) -> Adversary:
    """`make` gives the adversary for a plain budget. `nodes` are the examples."""
    if budget.shapes is None:
        return make(budget)
    turns = cycle([(each.role, make(each)) for each in roles_of(budget, nodes)])

    def attack(wire: Wire, examples: Examples, rng: np.random.Generator) -> Injection:
        role, adversary = next(turns)
        assert role is not None

        def completing(made: Injection) -> Callable[[Tensor], Tensor]:
            scores, others = wire(whole := role.completed(made)), whole.features[made.num_nodes :]
            return lambda rows: scores(torch.cat([rows, others.to(rows)]))

        return role.completed(adversary(completing, examples, rng))

    return attack
