"""The built-in models' forward pass for training.

It computes what the PyG layers compute, from the same weights, but only for the rows of a field's blocks. No message
is stored for each edge, and sparse features stay sparse. A new type of layer needs a case in `_layer`.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu
from torch_geometric.nn import APPNP, GATConv, GCNConv, GINConv, SAGEConv, SGConv
from torch_geometric.utils import softmax

from gatecrash.core.sparse import Rows, SparseMatrix
from gatecrash.models.zoo.blocks import Block
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.relational import RelationalConv


def block_forward(
    model: BuiltinModel,
    x: Rows,
    blocks: list[Block],
    drop: Callable[[Tensor], Tensor] | None = None,
    turn: int = 0,
    marks: Tensor | None = None,
) -> Tensor:
    """Logits for the last block's outputs, from standardised rows. `drop` is the dropout between layers.

    `turn` picks the sample of edges that attention takes in a large block. `marks` are the rows' types.
    """
    hops = iter(blocks)
    first, *others = model.convs
    output = _layer(first, x if model.encoder is None else model.encoder(x, marks), hops, turn)
    for depth, conv in enumerate(others):
        if model.norms:
            output = model.norms[depth](output)
        if not isinstance(conv, APPNP):
            output = output.relu() if drop is None else drop(output.relu())
        output = _layer(conv, output, hops, turn)
    return output if model.head is None else model.head(output)


def _layer(conv: nn.Module, x: Rows, hops: Iterator[Block], turn: int) -> Tensor:
    match conv:
        case nn.Linear():
            return x @ conv.weight.T + conv.bias
        case GCNConv():
            return _product(next(hops).normalised, x, conv.lin.weight) + conv.bias
        case RelationalConv():
            block = next(hops)
            return conv(x, block.relation_mean, block.outputs)
        case GATConv():
            return _attend(conv, x @ conv.lin.weight.T, next(hops), turn) + conv.bias
        case SAGEConv():
            return _average(conv, x, next(hops))
        case GINConv():
            block, messages = next(hops), x @ conv.nn[0].weight.T
            return conv.nn[1:](block.total @ messages + (1 + conv.eps) * messages[: block.outputs] + conv.nn[0].bias)
        case SGConv():
            state = x @ conv.lin.weight.T
            for block in hops:
                state = block.normalised @ state
            return state + conv.lin.bias
    assert isinstance(conv, APPNP)
    assert isinstance(x, Tensor)
    state = x
    for block in hops:
        state = (1 - conv.alpha) * (block.normalised @ state) + conv.alpha * x[: block.outputs]
    return state


def _sums_first(x: Tensor, outputs: int) -> bool:
    """Dense features of many more rows than come out are cheaper to sum than to project."""
    return not x.requires_grad and len(x) > 2 * outputs


def _product(matrix: SparseMatrix, x: Rows, weight: Tensor) -> Tensor:
    if isinstance(x, Tensor) and _sums_first(x, matrix.pattern.shape[0]):
        return (matrix @ x) @ weight.T
    return matrix @ (x @ weight.T)


def _average(conv: SAGEConv, x: Rows, block: Block) -> Tensor:
    if isinstance(x, Tensor) and _sums_first(x, block.outputs):
        return conv.lin_l(block.mean @ x) + conv.lin_r(x[: block.outputs])
    messages, own = (x @ torch.cat([conv.lin_l.weight, conv.lin_r.weight]).T).chunk(2, dim=1)
    return block.mean @ messages + own[: block.outputs] + conv.lin_l.bias


def _attend(conv: GATConv, projected: Tensor, block: Block, turn: int) -> Tensor:
    edges = block.attended(turn)
    values = projected.view(block.inputs, conv.heads, conv.out_channels)
    scores = (values * conv.att_src).sum(2).index_select(0, edges.sender)
    scores = scores + (values[: block.outputs] * conv.att_dst).sum(2).index_select(0, edges.receiver)
    scores = leaky_relu(scores, conv.negative_slope) + edges.log_shares
    attention = softmax(scores, edges.receiver, num_nodes=block.outputs)
    summed = SparseMatrix(edges.per_head(conv.heads), attention.flatten()) @ values.flatten(0, 1)
    return summed.view(block.outputs, -1)


def dropped(values: Tensor, rate: float, rng: np.random.Generator) -> Tensor:
    # A random byte for each value is much faster than PyTorch's own sampler.
    least = min(round(rate * 256), 255)
    kept = np.frombuffer(rng.bytes(values.numel()), dtype=np.uint8) >= least
    return values * torch.from_numpy(kept.view(np.uint8)).view(values.shape).to(values).mul_(256 / (256 - least))
