"""The quick attack that adversarial training runs before every step."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gatecrash.attacks.steps import descend, noisy_start
from gatecrash.attacks.training.roles import in_every_role
from gatecrash.core.arrays import Ints, distinct
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.threat.domains import DOMAINS, Domain
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Threat
from gatecrash.models.training.batches import Adversary, Examples, Wire


@dataclass(frozen=True, eq=False)
class TrainingPGDAttack:
    """Sign steps up the examples' cross-entropy, from fake nodes with links to random examples.

    Args:
        domain: What a fake row may hold.
        nodes: Fake nodes. GRB trains against 20 of 20 edges each.
        degree: The most edges of each.
        share: The most examples that get a link. The others keep the model right on clean neighbourhoods.
        steps: Feature steps.
        step_size: A step, as a share of each column's range. Ten steps can cross it.
        linkable: If given, the links go to the examples' neighbours among these, or to the examples that are.
    """

    domain: Domain
    nodes: int = 20
    degree: int = 20
    share: float = 0.5
    steps: int = 10
    step_size: float = 0.1
    linkable: Ints | None = None

    def __call__(self, wire: Wire, examples: Examples, rng: np.random.Generator) -> Injection:
        graph, nodes = examples
        near = nodes if self.linkable is None else np.concatenate([nodes, graph.incoming.expand(nodes)[1]])
        partners = rng.permutation(distinct(near if self.linkable is None else near[np.isin(near, self.linkable)]))
        partners = partners[: min(self.nodes * self.degree, int(np.ceil(self.share * len(partners))))]
        fakes = graph.num_nodes + np.arange(len(partners)) % self.nodes
        start = noisy_start(self.domain, self.nodes, rng)
        injection = Injection(start, torch.from_numpy(np.stack([fakes, partners])))
        scores, labels = wire(injection), graph.y[nodes].to(current_device())

        def objective(_: int, features: Tensor) -> tuple[Tensor, Tensor]:
            features = features.detach().requires_grad_()
            with torch.enable_grad():
                loss = -cross_entropy(scores(features), labels)
            return loss.detach(), torch.autograd.grad(loss, features, materialize_grads=True)[0]

        sizes = [self.step_size] * self.steps
        return injection.with_features(descend(self.domain, start.to(labels.device), objective, Tensor.sign_, sizes))


def training_pgd(graph: Graph, nodes: Ints) -> Adversary:
    """For training on these nodes."""
    if not graph.has_schema:
        return TrainingPGDAttack(DOMAINS["box"](graph))
    budget = Threat(TrainingPGDAttack.nodes, features="box").on(graph).for_model({}, ())
    return in_every_role(
        budget, nodes, lambda role: TrainingPGDAttack(role.domain, degree=role.max_degree, linkable=role.linkable)
    )
