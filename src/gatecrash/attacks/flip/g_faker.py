"""g-Faker of Chen et al. 2020, "Adversarial Attacks on Graphs by Adding Fake Nodes"."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from gatecrash.attacks.flip.dqn import Learning, learn
from gatecrash.attacks.flip.moves import entry_points, still_open
from gatecrash.attacks.flip.policy import Policy, greedy, open_actions
from gatecrash.attacks.flip.problem import FlipProblem, Pairs
from gatecrash.attacks.flip.q_network import GraphInputs
from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.threat.threat import Budget
from gatecrash.engine import Batch

MOST_TRAINING_NODES = 2000


@dataclass(frozen=True)
class GFaker(Learning):
    """Links each fake node to the target, then to the partners that a deep Q-network rates highest.

    It sees the victim's outputs only, and its fake nodes have zero features. Without a `policy` it first learns
    one, with the settings of `Learning`, on nodes other than those under attack.
    """

    policy: Policy | None = None
    accesses: ClassVar = ("query",)

    def __call__(self, problem: FlipProblem, rng: np.random.Generator) -> list[Batch]:
        check_threat(problem.budget)
        network = (self.policy or self.train(problem, other_pairs(problem, problem.pairs.nodes, rng), rng)).network
        sizes = network.sizes["features"], network.sizes["classes"]
        if sizes != (problem.graph.num_features, problem.clean.shape[1]):
            raise InputError(f"The policy is for a graph of {sizes[0]:,} features and {sizes[1]:,} classes.")
        graph = GraphInputs.of(problem.graph)
        with torch.no_grad():
            embedded = network.embed(graph)

        batches = []
        for pairs in problem.groups(has_candidates=False):
            batch, index = problem.unlinked(pairs), np.arange(len(pairs))
            wanted = pairs.towards(problem.clean[pairs.nodes]).to
            batch.partners[:, : batch.num_fakes] = entry_points(problem, pairs.nodes)[:, None]
            for place in range(batch.num_fakes, batch.partners.shape[1]):
                if len(index := still_open(problem, batch, index, pairs)):
                    part = batch.select(index)
                    allowed = open_actions(problem, part)
                    batch.partners[index, place] = greedy(network, graph, embedded, part, wanted[index], allowed)[1]
            batches.append(batch)
        return batches

    def train(self, problem: FlipProblem, pairs: Pairs, rng: np.random.Generator) -> Policy:
        check_threat(problem.budget)
        return learn(problem, pairs.towards(problem.clean[pairs.nodes]), self, rng)


def check_threat(budget: Budget) -> None:
    if budget.threat.features != "zero" or budget.directed:
        raise InputError("g-faker chooses links only. It needs `zero` features, and links that go both ways.")


def every_other_class(nodes: Ints, current: Ints, classes: int) -> Pairs:
    """Each node, paired with each class that it does not have."""
    index, to = np.nonzero(current[:, None] != np.arange(classes))
    return Pairs(nodes[index], current[index], to)


def other_pairs(problem: FlipProblem, spared: Ints, rng: np.random.Generator) -> Pairs:
    """Training pairs on a sample of the nodes, leaving out the spared ones."""
    others = np.setdiff1d(np.arange(problem.graph.num_nodes), spared)
    if not len(others):
        raise InputError("g-faker learns on nodes that are not under attack, and there are none.")
    nodes = rng.permutation(others)[:MOST_TRAINING_NODES]
    return every_other_class(nodes, problem.clean[nodes].argmax(1).numpy(), problem.clean.shape[1])
