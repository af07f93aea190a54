"""A generated graph of accounts, with ids, named columns and a rare class, as a reader would give it."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import one_hot

from gatecrash import generate
from gatecrash.core.graph.column import Column

COLUMNS = (
    Column("age", 0, 1),
    Column("plan", 1, 4, ("free", "plus", "team")),
    Column("verified", 4, 5),
    Column("activity", 5, 13),
)


def accounts(nodes=400):
    """One account in five is banned."""
    graph = generate(nodes, nodes * 3, features=8, classes=5, binary=False)
    rng, banned = np.random.default_rng(0), graph.y == 0
    age = torch.from_numpy(rng.integers(1, 6, (nodes, 1)))
    plan = one_hot(torch.from_numpy(rng.integers(3, size=nodes)))
    verified = torch.from_numpy(rng.random((nodes, 1))) < 0.6 - 0.3 * banned[:, None]
    order = rng.permutation(nodes)
    return replace(
        graph,
        x=torch.cat([age, plan, verified, graph.x + banned[:, None] * 0.4], dim=1).float(),
        y=banned.long(),
        train=order[: nodes * 4 // 10],
        val=order[nodes * 4 // 10 : nodes // 2],
        test=order[nodes // 2 :],
        name="generated accounts",
        node_ids=tuple(f"u{number:04}" for number in rng.permutation(nodes)),
        class_names=("normal", "banned"),
        columns=COLUMNS,
    )
