"""Two layers of every kind in `torch_geometric.nn.conv` that classifies nodes, and hand-written ones."""

import torch
from support import CLASSES, FEATURES
from torch import nn
from torch_geometric.nn import conv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, degree, scatter, softmax, sort_edge_index, to_torch_csr_tensor

W = 4
RELATIONS = [("node", name, "node") for name in "ab"]


class Two(nn.Module):
    """`call(layer, h, edge_index, edge_weight, edge_attr)` runs one layer, which gives rows of the same width."""

    def __init__(self, make, call=None, features=FEATURES, width=W, classes=CLASSES):
        super().__init__()
        self.encoder, self.head = nn.Linear(features, width), nn.Linear(width, classes)
        self.layers, self.call = nn.ModuleList([make(), make()]), call or plain

    def forward(self, x, edge_index, edge_weight=None, edge_attr=None):
        h = self.encoder(x)
        for layer in self.layers:
            h = self.call(layer, h, edge_index, edge_weight, edge_attr).tanh()
        return self.head(h)


def plain(layer, h, edges, weight, attr):
    return layer(h, edges)


def with_weights(layer, h, edges, weight, attr):
    return layer(h, edges, weight)


def with_attributes(layer, h, edges, weight, attr):
    return layer(h, edges, edge_attr=attr)


def with_types(layer, h, edges, weight, attr):
    return layer(h, edges, (attr[:, 0] > 1).long())


def with_input(layer, h, edges, weight, attr):
    return layer(h, h.sin(), edges)


def with_positions(layer, h, edges, weight, attr):
    return layer(h, h[:, :3], edges)


def with_dicts(layer, h, edges, weight, attr):
    typed = {relation: edges[:, (attr[:, 0] > 1) == is_second] for is_second, relation in enumerate(RELATIONS)}
    return layer({"node": h}, typed)["node"]


def mlp(inputs, outputs=W):
    return nn.Sequential(nn.Linear(inputs, 5), nn.Tanh(), nn.Linear(5, outputs))


PYG = {
    "AGNNConv": (conv.AGNNConv,),
    "APPNP": (lambda: conv.APPNP(2, 0.2), with_weights),
    "ARMAConv": (lambda: conv.ARMAConv(W, W, num_stacks=2, num_layers=2),),
    "AntiSymmetricConv": (lambda: conv.AntiSymmetricConv(W, num_iters=2),),
    "CGConv": (lambda: conv.CGConv(W, dim=2, batch_norm=True), with_attributes),
    "ChebConv": (lambda: conv.ChebConv(W, W, K=3),),
    "ClusterGCNConv": (lambda: conv.ClusterGCNConv(W, W, diag_lambda=0.5),),
    "DNAConv": (lambda: conv.DNAConv(W, heads=2), lambda layer, h, e, *_: layer(torch.stack([h.sin(), h], 1), e)),
    "DirGNNConv": (lambda: conv.DirGNNConv(conv.SAGEConv(W, W)),),
    "EGConv": (lambda: conv.EGConv(W, W, ["symnorm", "max", "mean"], num_heads=2),),
    "EdgeConv": (lambda: conv.EdgeConv(mlp(2 * W)),),
    "FAConv": (lambda: conv.FAConv(W), with_input),
    "FastRGCNConv": (lambda: conv.FastRGCNConv(W, W, 2), with_types),
    "FeaStConv": (lambda: conv.FeaStConv(W, W, heads=2),),
    "FiLMConv": (lambda: conv.FiLMConv(W, W, num_relations=2), with_types),
    "GATConv": (lambda: conv.GATConv(W, 2, heads=2, edge_dim=2), with_attributes),
    "GATv2Conv": (lambda: conv.GATv2Conv(W, 2, heads=2, edge_dim=2), with_attributes),
    "GCN2Conv": (lambda: conv.GCN2Conv(W, 0.1, 0.5, 1), with_input),
    "GCNConv": (lambda: conv.GCNConv(W, W), with_weights),
    "GENConv": (lambda: conv.GENConv(W, W, learn_t=True),),
    "GINConv": (lambda: conv.GINConv(mlp(W), train_eps=True),),
    "GINEConv": (lambda: conv.GINEConv(mlp(W), edge_dim=2), with_attributes),
    "GMMConv": (lambda: conv.GMMConv(W, W, dim=2, kernel_size=2), with_attributes),
    "GPSConv": (lambda: conv.GPSConv(W, conv.SAGEConv(W, W), heads=2),),
    "GatedGraphConv": (lambda: conv.GatedGraphConv(W, num_layers=2),),
    "GeneralConv": (lambda: conv.GeneralConv(W, W, in_edge_channels=2, attention=True, heads=2), with_attributes),
    "GraphConv": (lambda: conv.GraphConv(W, W, aggr="min"), with_weights),
    "HANConv": (lambda: conv.HANConv(W, W, (["node"], RELATIONS), heads=2), with_dicts),
    "HEATConv": (
        lambda: conv.HEATConv(W, 2, 1, 2, 3, 2, 3, heads=2),
        lambda layer, h, e, _, attr: layer(h, e, e.new_zeros(len(h)), (attr[:, 0] > 1).long(), attr),
    ),
    "HGTConv": (lambda: conv.HGTConv(W, W, (["node"], RELATIONS), heads=2), with_dicts),
    "HeteroConv": (lambda: conv.HeteroConv({each: conv.SAGEConv(W, W) for each in RELATIONS}), with_dicts),
    "HypergraphConv": (
        lambda: conv.HypergraphConv(W, W),
        lambda layer, h, e, *_: layer(h, e, num_edges=len(h)),
    ),
    "LEConv": (lambda: conv.LEConv(W, W), with_weights),
    "LGConv": (conv.LGConv,),
    "MFConv": (lambda: conv.MFConv(W, W, max_degree=3),),
    "MixHopConv": (lambda: conv.MixHopConv(W, 2, powers=[0, 2]),),
    "NNConv": (lambda: conv.NNConv(W, W, mlp(2, W * W), aggr="mean"), with_attributes),
    "PDNConv": (lambda: conv.PDNConv(W, W, 2, 3), with_attributes),
    "PNAConv": (
        lambda: conv.PNAConv(
            W, W, ["mean", "min", "max", "std"], ["identity", "amplification"], torch.tensor([1, 3, 2]), towers=2
        ),
    ),
    "PPFConv": (
        lambda: conv.PPFConv(mlp(W + 4)),
        lambda layer, h, e, *_: layer(h, h[:, :3].detach(), h[:, 1:].detach(), e),
    ),
    "PointGNNConv": (lambda: conv.PointGNNConv(mlp(W, 3), mlp(W + 3), mlp(W)), with_positions),
    "PointNetConv": (lambda: conv.PointNetConv(mlp(W + 3)), with_positions),
    "PointTransformerConv": (lambda: conv.PointTransformerConv(W, W), with_positions),
    "RGATConv": (lambda: conv.RGATConv(W, 2, 2, heads=2), with_types),
    "RGCNConv": (lambda: conv.RGCNConv(W, W, 2), with_types),
    "ResGatedGraphConv": (lambda: conv.ResGatedGraphConv(W, W),),
    "SAGEConv": (lambda: conv.SAGEConv(W, W, aggr="max"),),
    "SGConv": (lambda: conv.SGConv(W, W, K=2),),
    "SSGConv": (lambda: conv.SSGConv(W, W, 0.1, K=2),),
    "SignedConv": (
        lambda: conv.SignedConv(W, 2, first_aggr=True),
        lambda layer, h, e, weight, _: layer(h, e[:, weight > 1], e[:, weight <= 1]),
    ),
    "SimpleConv": (lambda: conv.SimpleConv("mean", combine_root="self_loop"),),
    "SuperGATConv": (lambda: conv.SuperGATConv(W, 2, heads=2),),
    "TAGConv": (lambda: conv.TAGConv(W, W, K=2),),
    "TransformerConv": (lambda: conv.TransformerConv(W, 2, heads=2, beta=True),),
    "WLConvContinuous": (conv.WLConvContinuous,),
}
"""From a name to the arguments of `Two`."""

NOT_NODE_CLASSIFIERS = {
    "MessagePassing": "the base class",
    "WLConv": "takes colours, not features",
    "MeshCNNConv": "takes a mesh's edges as its rows",
    **dict.fromkeys(("GravNetConv", "DynamicEdgeConv", "XConv"), "finds its own edges, with a compiled extra"),
    **dict.fromkeys(
        ("PANConv", "SplineConv", "FusedGATConv", "CuGraphSAGEConv", "CuGraphGATConv", "CuGraphRGCNConv"),
        "needs a compiled extra",
    ),
}


def by_hand(passing, width=W):
    return lambda: nn.Linear(width, width), lambda layer, h, edges, weight, attr: passing(layer(h), edges, weight)


def sparse_product(h, edges, weight):
    edges, _ = add_self_loops(edges, num_nodes=len(h))
    scale = degree(edges[1], len(h), h.dtype).rsqrt()
    matrix = torch.sparse_coo_tensor(
        edges.flip(0), scale[edges[0]] * scale[edges[1]], (len(h),) * 2, check_invariants=True
    )
    return torch.sparse.mm(matrix, h)


def merged_sparse_product(h, edges, weight):
    matrix = torch.sparse_coo_tensor(edges, weight, (len(h),) * 2, check_invariants=True).coalesce().t()
    return matrix @ h / (torch.sparse.sum(matrix, 1).to_dense()[:, None] + 1)


def compressed_product(h, edges, weight):
    return (
        to_torch_csr_tensor(*gcn_norm(edges.flip(0), None, len(h), flow="target_to_source", dtype=h.dtype), len(h)) @ h
    )


def divided_on_edges(h, edges, weight):
    """A node without edges has the factor 1/0, which no edge reads."""
    senders, receivers = edges
    counts = torch.bincount(receivers, minlength=len(h)).to(h.dtype)
    return torch.zeros_like(h).index_add_(0, receivers, h[senders] / counts[receivers, None]) + h


def written_in_place(h, edges, weight):
    out = h.new_empty(len(h), W)
    out[:, :2] = scatter(h[edges[0], :2], edges[1], dim_size=len(h), reduce="mean")
    out[:, 2:] = h[:, 2:]
    out[:, 3] *= 2
    out[out < 0] = -0.1
    return out


def sorted_first(h, edges, weight):
    edges, weight = sort_edge_index(edges, weight, num_nodes=len(h), sort_by_row=False)
    return h.index_put((edges[1],), h[edges[0]] * weight[:, None], accumulate=True)


def filtered_attention(h, edges, weight):
    """Which edges stay depends on the fake features, at every depth."""
    cosines = nn.functional.cosine_similarity(h[edges[0]], h[edges[1]])
    edges, cosines = edges[:, cosines > 0.3], cosines[cosines > 0.3]
    shares = softmax(5 * cosines, edges[1], num_nodes=len(h))
    return h + scatter(shares[:, None] * h[edges[0]], edges[1], dim_size=len(h))


def by_out_degree(h, edges, weight):
    counts = degree(edges[0], len(h), h.dtype).clamp(min=1)
    return h.scatter_add(
        0, edges[1, :, None].expand(-1, W), (h / counts[:, None]).gather(0, edges[0, :, None].expand(-1, W))
    )


class Subclass(conv.GCNConv):
    def message(self, x_j, edge_weight):
        return super().message(x_j.sin(), edge_weight)


def hooked():
    layer = conv.SAGEConv(W, W)
    layer.register_message_forward_hook(lambda _, __, messages: messages.square())
    layer.register_forward_hook(lambda _, __, output: output - 1)
    return layer


HAND_WRITTEN = {
    **{
        passing.__name__.replace("_", " "): by_hand(passing)
        for passing in (
            sparse_product,
            merged_sparse_product,
            compressed_product,
            divided_on_edges,
            written_in_place,
            sorted_first,
            filtered_attention,
            by_out_degree,
        )
    },
    "subclass": (lambda: Subclass(W, W),),
    "hooks": (hooked,),
    "against the flow": (lambda: conv.GATConv(W, W, flow="target_to_source"),),
}
