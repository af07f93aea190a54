"""What the generator is told about each fake node: its targets, and the partners that it may choose from."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch_geometric.utils import scatter

from gatecrash.attacks.baselines.linear import ClassPairs, LinearSurrogate
from gatecrash.attacks.links import among
from gatecrash.core.arrays import Ints, rank_in_group, stable_order
from gatecrash.core.graph.graph import Graph
from gatecrash.engine import Engine

SPARE_CANDIDATES = 32


@dataclass(frozen=True, eq=False)
class Tasks:
    """One task for each fake node. Fake node `owners[i]` may link to `candidates[i]`, and takes `degrees` links.

    Args:
        context: Means over a fake node's targets: their logits, their rows of XW, and those of its candidates.
        classes: The shares of its targets for which each class is to be lowered, then raised.
        traits: For each candidate: its row of XW, its weight in the targets' rows of Â, and whether it is one of them.
    """

    context: Tensor
    classes: Tensor
    owners: Ints
    candidates: Ints
    traits: Tensor
    degrees: Ints

    def best(self, scores: Tensor) -> Ints:
        """Each fake node's top candidates."""
        order = scores.argsort(descending=True, stable=True).cpu().numpy()
        return np.sort(order[rank_in_group(self.owners[order]) < self.degrees[self.owners[order]]])


@dataclass(frozen=True, eq=False)
class TaskSampler:
    """Makes tasks about one engine's targets. `spares` are linkable nodes for a fake node that has too few nearby."""

    engine: Engine
    class_pairs: ClassPairs
    surrogate: LinearSurrogate
    linkable: Ints
    spares: Ints

    def shared(self, degrees: Ints, rng: np.random.Generator) -> Tasks:
        """Each fake node gets as many targets as it has links, and as far as possible of one pair of classes."""
        own, rival, is_open = (part.cpu().numpy() for part in self.class_pairs)
        sizes = degrees.clip(1, len(own))
        order = rng.permutation(len(own))
        chosen = order[np.argsort(~is_open[order], kind="stable")][: sizes.sum()]
        chosen = np.resize(chosen[np.lexsort([rival[chosen], own[chosen]])], sizes.sum())
        return self.tasks(np.repeat(np.arange(len(degrees)), sizes), chosen, degrees, rng)

    def tasks(self, fakes: Ints, positions: Ints, degrees: Ints, rng: np.random.Generator) -> Tasks:
        """Fake node `fakes[i]` is aimed at the target at `positions[i]`."""
        graph, targets, scores = self.engine.graph, self.engine.targets[positions], self.engine.clean[positions]
        owners, candidates, closeness = self._candidates(graph, fakes, targets, degrees, rng)
        own_rows, near_rows = (self.surrogate(graph.rows(nodes)) for nodes in (targets, candidates))
        classes = [one_hot(part[positions], scores.shape[1]).to(own_rows) for part in self.class_pairs[:2]]

        def mean(values: Tensor, groups: Ints) -> Tensor:
            return scatter(values, torch.from_numpy(groups), dim_size=len(degrees), reduce="mean")

        context = [mean(scores.to(own_rows), fakes), mean(own_rows, fakes), mean(near_rows, owners)]
        return Tasks(
            torch.cat([contrasts(part) for part in context], dim=1),
            mean(torch.cat(classes, dim=1), fakes),
            owners,
            candidates,
            torch.cat([contrasts(near_rows), torch.from_numpy(closeness).to(own_rows)], dim=1),
            degrees,
        )

    def _candidates(
        self, graph: Graph, fakes: Ints, targets: Ints, degrees: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Ints, np.ndarray]:
        """A fake node's targets, then their neighbours, then as many spares as it still needs."""
        through, neighbours = graph.incoming.expand(targets)
        order = rng.permutation(len(through))
        through = np.concatenate([np.arange(len(targets)), through[order]])
        near = np.concatenate([targets, neighbours[order]])
        weights = ((graph.incoming.degree(targets[through]) + 1.0) * (graph.incoming.degree(near) + 1)) ** -0.5

        spare_owners = np.repeat(np.arange(len(degrees)), degrees)
        spares = self.spares[(rng.integers(len(self.spares)) + np.arange(len(spare_owners))) % len(self.spares)]
        owners, nodes = np.concatenate([fakes[through], spare_owners]), np.concatenate([near, spares])
        _, first, same = np.unique(owners * graph.num_nodes + nodes, return_index=True, return_inverse=True)
        summed = np.bincount(same[: len(near)], weights, minlength=len(first))[same]

        kept = np.sort(first[among(nodes[first], self.linkable)])
        room = degrees[owners[kept]]
        kept = kept[rank_in_group(owners[kept]) < np.where(kept < len(near), 2 * room + SPARE_CANDIDATES, room)]
        kept = kept[stable_order(owners[kept])]
        return owners[kept], nodes[kept], np.column_stack([summed[kept], kept < len(targets)])


def contrasts(scores: Tensor) -> Tensor:
    """Rows of class scores in units that do not depend on the model."""
    return torch.layer_norm(scores, scores.shape[1:])
