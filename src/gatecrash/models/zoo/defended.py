"""The layers of the defended models.

Each has two stages: `project` works row by row, and `mix` passes the projections along a block's links. The forward
pass and training differ only in the rows and blocks that they give.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.functional import elu
from torch_geometric.nn import GCNConv, Linear

from gatecrash.core.sparse import Rows, SparseMatrix
from gatecrash.models.zoo.blocks import Block
from gatecrash.models.zoo.cosines import LEAST_COSINE, inverse_lengths, is_alike
from gatecrash.models.zoo.edge_list import EdgeList

TEMPERATURE = 0.5
DIVERGENCE_WEIGHT = 0.1
LEAST_VARIANCE = 1e-8


@dataclass(frozen=True)
class Noise:
    """What a training step adds: dropout, standard normal values in a tensor's shape, and terms for the loss."""

    drop: Callable[[Tensor], Tensor]
    normal: Callable[[Tensor], Tensor]
    penalties: list[Tensor] = field(default_factory=list)


class DefendedConv(nn.Module):
    """As it stands, it has the two stages of a GCN layer, with the ReLU before it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.lin = Linear(inputs, outputs, bias=False, weight_initializer="glorot")
        self.bias = nn.Parameter(torch.zeros(outputs))

    def project_input(self, x: Rows, noise: Noise | None) -> Tensor:
        """From standardised features, which have had their dropout."""
        return x @ self.lin.weight.T

    def project(self, x: Tensor, noise: Noise | None) -> Tensor:
        """From the output of the layer before."""
        return (x.relu() if noise is None else noise.drop(x.relu())) @ self.lin.weight.T

    def mix(self, table: Tensor, block: Block | EdgeList, filtered: Tensor | None) -> Tensor:
        """`filtered` is what the raw features say about the links: here, other values for GCN's matrix."""
        assert isinstance(block, Block)
        matrix = block.normalised if filtered is None else SparseMatrix(block.normalised.pattern, filtered)
        return matrix @ table + self.bias

    def finish(self, x: Tensor, noise: Noise | None) -> Tensor:
        """From the last layer's output to logits."""
        return x


class _StagedGCNConv(DefendedConv):
    def __init__(self, conv: GCNConv) -> None:
        nn.Module.__init__(self)
        self.lin, self.bias = conv.lin, conv.bias


class GuardConv(DefendedConv):
    """Zhang and Zitnik 2020, "GNNGuard": out_i = Σ_j s_ij / Σ_k s_ik · W h_j + W h_i / (kept_i + 1) + b.

    s_ij is the cosine of h_i and h_j, or 0 if that is under 0.1. The first layer is given those of the raw features.
    """

    def project(self, x: Tensor, noise: Noise | None) -> Tensor:
        x = x.relu()
        messages = (x if noise is None else noise.drop(x)) @ self.lin.weight.T
        return torch.cat([messages, x * inverse_lengths(x)[:, None]], dim=1)

    def mix(self, table: Tensor, block: Block | EdgeList, filtered: Tensor | None) -> Tensor:
        messages, cosines = table, filtered
        if cosines is None:
            messages, directions = table.split([len(self.bias), table.shape[1] - len(self.bias)], dim=1)
            cosines = block.dots(directions.contiguous())
        receivers, kept = block.receivers_on(table.device), is_alike(cosines) * block.shares_on(table.device)
        weights = cosines * kept
        total, count = (table.new_zeros(block.outputs).index_add(0, receivers, each) for each in (weights, kept))
        # Only a row that keeps no edge has a smaller total.
        weights = weights / total.clamp(min=LEAST_COSINE / 2).index_select(0, receivers)
        own = torch.addcdiv(self.bias, messages[: block.outputs], count[:, None] + 1)
        return block.weighted(weights) @ messages + own


class SoftMedianConv(DefendedConv):
    """Geisler et al. 2021, "Robustness of Graph Neural Networks at Scale": a GCN layer whose sum is a soft median."""

    def mix(self, table: Tensor, block: Block | EdgeList, filtered: Tensor | None) -> Tensor:
        assert isinstance(block, Block)
        return block.soft_median(table, TEMPERATURE) + self.bias


class GaussianConv(DefendedConv):
    """Zhu et al. 2019, "Robust Graph Convolutional Networks": a row holds a mean and a variance, side by side.

    With μ = elu(W mean + b), σ = relu(V variance + c) and a = exp(−σ), it gives Â(μ·a) and (Â∘Â)(σ·a²). The first
    layer reads the features for both. Training draws the logits from the last Gaussians, and pulls the first ones
    towards the standard normal. Evaluation takes the mean.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, 2 * outputs)

    def project_input(self, x: Rows, noise: Noise | None) -> Tensor:
        mean, variance = (x @ self.lin.weight.T + self.bias).chunk(2, dim=1)
        mean, variance = elu(mean), variance.relu()
        if noise is not None:
            divergence = (mean.square() + variance - (variance + LEAST_VARIANCE).log() - 1).mean() / 2
            noise.penalties.append(DIVERGENCE_WEIGHT * divergence)
        return _attended(mean, variance)

    def project(self, x: Tensor, noise: Noise | None) -> Tensor:
        halves = (x if noise is None else noise.drop(x)).chunk(2, dim=1), self.lin.weight.chunk(2), self.bias.chunk(2)
        mean, variance = map(nn.functional.linear, *halves, strict=False)
        return _attended(elu(mean), variance.relu())

    def mix(self, table: Tensor, block: Block | EdgeList, filtered: Tensor | None) -> Tensor:
        mean, variance = table.chunk(2, dim=1)
        return torch.cat([block.normalised @ mean, block.squared @ variance], dim=1)

    def finish(self, x: Tensor, noise: Noise | None) -> Tensor:
        mean, variance = x.chunk(2, dim=1)
        return mean.contiguous() if noise is None else mean + noise.normal(mean) * (variance + LEAST_VARIANCE).sqrt()


def _attended(mean: Tensor, variance: Tensor) -> Tensor:
    attention = (-variance).exp()
    return torch.cat([mean * attention, variance * attention.square()], dim=1)


def in_stages(convs: nn.ModuleList) -> list[DefendedConv]:
    """Defended layers as they are, and `GCNConv`s as layers in two stages that share their weights."""
    return [conv if isinstance(conv, DefendedConv) else _StagedGCNConv(conv) for conv in convs]


def staged_forward(
    layers: list[DefendedConv],
    x: Rows,
    blocks: Sequence[Block | EdgeList],
    filtered: list[Tensor | None],
    noise: Noise | None,
) -> Tensor:
    """Logits for the last block's outputs."""
    output = layers[0].mix(layers[0].project_input(x, noise), blocks[0], filtered[0])
    for layer, block, values in zip(layers[1:], blocks[1:], filtered[1:], strict=True):
        output = layer.mix(layer.project(output, noise), block, values)
    return layers[-1].finish(output, noise)
