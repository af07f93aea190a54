"""What the proof covers, and the ways round its list of operators that it closes."""

import builtins
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import layer_zoo
import numpy as np
import pytest
import torch
import typed
from generated_models import ESTABLISHED, GRAPH, Composed, breaking_attack
from sklearn.decomposition import NMF, PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler, scale
from support import CLASSES, FEATURES, PYG_MODELS, UserStyle, builtin, randomised
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric import transforms
from torch_geometric.utils import scatter, softmax

import gatecrash
from gatecrash import InputError, Pipeline, Threat, Trusted
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.defences.proof.check import why_unproven
from gatecrash.defences.trust import IMMUNE
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.zoo.builtin import LAYERS
from gatecrash.models.zoo.pruning import Pruned


def refusal(model, graph=GRAPH, one_way=True):
    return why_unproven(as_classifier(model, graph), graph, one_way=one_way)


def composed(*steps):
    return randomised(lambda: Composed(*steps), 0)


class WithoutWeights(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, edge_index, edge_weight):
        return self.model(x, edge_index)


@pytest.mark.parametrize("kind", sorted(set(LAYERS) - {"nlgcn"}))
def test_every_local_built_in_kind_is_proven_and_withstands_the_attacks(kind):
    model = WithoutWeights(randomised(lambda: builtin(kind), 0))
    for one_way in (True, False):
        assert (refusal(model.model, one_way=one_way), breaking_attack(model, one_way)) == (None, None)


POOLING, BOTH_WAYS = {"ChebConv", "GPSConv", "HANConv"}, {"DirGNNConv", "HypergraphConv"}


@pytest.mark.parametrize("name", layer_zoo.PYG)
def test_pygs_layers_are_proven_unless_they_pool_or_read_backwards(name):
    model = as_classifier(randomised(lambda: layer_zoo.Two(*layer_zoo.PYG[name]), 0), GRAPH)
    assert (why_unproven(model, GRAPH, one_way=False) is None) == (name not in POOLING)
    assert (why_unproven(model, GRAPH, one_way=True) is None) == (name not in POOLING | BOTH_WAYS)


@pytest.mark.parametrize("name", ["ClusterGCNConv", "HEATConv", "HGTConv", "RGCNConv"])
def test_layers_that_are_listed_whole_withstand_the_attacks(name):
    class Given(layer_zoo.Two):
        def forward(self, x, edge_index, edge_weight):
            return super().forward(x, edge_index, edge_weight, edge_weight[:, None].repeat(1, 2))

    assert breaking_attack(randomised(lambda: Given(*layer_zoo.PYG[name]), 0), one_way=True) is None


USERS = {
    **PYG_MODELS,
    "batch norm and skips": UserStyle,
    "pruned, with weights": lambda: Pruned(Composed("GCNConv")),
    "layer norm by node": lambda: gnn.GraphSAGE(FEATURES, 8, 2, 3, norm="layer_norm", norm_kwargs={"mode": "node"}),
    "jumping knowledge": lambda: gnn.GCN(FEATURES, 8, 2, CLASSES, jk="lstm", act="prelu"),
    "a transform": lambda: Pipeline(gnn.GCN(FEATURES, 8, 2, CLASSES), transforms.GCNNorm()),
    "a kept activation": lambda: Composed(lambda s: vars(s.model).update(spread=s.h.std()) or s.h),
    "checks of sizes": lambda: Composed(lambda s: s.h if len(s.weight) == s.edges.size(1) > 0 else None),
}


@pytest.mark.parametrize("make", USERS.values(), ids=USERS)
def test_ordinary_models_are_proven(make):
    assert refusal(randomised(make, 0), replace(GRAPH, edge_attr=None)) is None


@pytest.mark.parametrize("name", typed.MODELS)
def test_typed_models_are_proven_unless_they_pool(name):
    model, data = typed.untrained(name)
    assert (refusal(model, as_graph(data)) is None) == (name != "han")


@pytest.mark.parametrize("is_share", [False, True])
def test_a_typed_pipeline_may_size_tensors_by_a_type_without_features(is_share):
    def with_devices(data):
        (devices, users), count = data["device", "rev_uses", "user"].edge_index, data["device"].num_nodes
        sent = torch.ones(count, 1) / (count if is_share else 1)
        data["user"].x = data["user"].x + scatter(sent[devices], users, 0, data["user"].num_nodes)

    data = typed.shop()
    del data["device"].x
    data["device"].num_nodes = typed.SIZES["device"]
    estimator = LogisticRegression().fit(data["user"].x.numpy(), data["user"].y.numpy())
    reason = refusal(Pipeline(estimator, with_devices), as_graph(data))
    assert "graph's size" in reason if is_share else reason is None


def test_one_types_numbers_are_no_index_into_another():
    class Confused(typed.Stack):
        """A new user's number is that of a real review."""

        def scores(self, h, edges):
            (senders, users), (reviews, authors) = (
                edges["user", "follows", "user"],
                edges["review", "rev_wrote", "user"],
            )
            sent = h["review"].index_add(0, users, h["user"][senders])
            return self.head(h["user"].index_add(0, authors, sent[reviews]))

    data = typed.shop()
    assert "different nodes" in refusal(Confused(data, nn.Identity).eval(), as_graph(data))


def test_a_listed_layer_is_not_taken_on_trust_once_it_is_altered_or_misused():
    hooked = randomised(lambda: layer_zoo.Two(*layer_zoo.PYG["ClusterGCNConv"]), 0)
    hooked.layers[0].register_message_forward_hook(lambda _, __, messages: messages)
    assert refusal(hooked) is not None

    def backwards(layer, h, edges, *_):
        return layer({"node": h}, dict.fromkeys(layer_zoo.RELATIONS[::-1], edges))["node"]

    assert "another order" in refusal(randomised(lambda: layer_zoo.Two(layer_zoo.PYG["HGTConv"][0], backwards), 0))


def scripted(h: torch.Tensor) -> torch.Tensor:
    return -h if h.size(0) > 10**6 else h + 0


def in_a_thread(s):
    with ThreadPoolExecutor(1) as pool:
        return s.h + pool.submit(lambda: s.h.detach().mean(0)).result()


def counting(s):
    s.model.calls = getattr(s.model, "calls", 0) + 1
    return -s.h if s.model.calls > 10**6 else s.h


def delayed(s):
    older, s.model.older, s.model.old = (getattr(s.model, "older", 0), getattr(s.model, "old", 0), s.h.detach().amax(0))
    return s.h + 0 * older


ESCAPES = {
    "a branch on a count": ("length of nonzero", "shape depends on the data"),
    "a filter on out-degrees": ("hubs", "shape depends on the data"),
    "an operator that passes a trial": ("renorm", "`renorm` is not known to be local"),
    "a branch on edge weights": ("heaviest edge", "into Python"),
    "a size beyond any trial": (lambda s: -s.h if len(s.h) > 10**9 else s.h, "graph's size"),
    "a size in a string": (lambda s: s.h * len(f"{s.h.shape[0]}"), "graph's size"),
    "a size as a tensor": (lambda s: s.h + (torch._shape_as_tensor(s.h)[0] > 10**9), "past PyTorch's operators"),
    "a loop over the nodes": (lambda s: torch.stack([s.h[node] for node in range(len(s.h))]), "graph's size"),
    "a slice beyond the example": (lambda s: s.h[: 10**6], "by their place"),
    "the example's own size": (lambda s: s.h.index_add(0, s.edges[1][:233], s.h[s.edges[0][:233]]), "by their place"),
    "a size left to the index": (lambda s: {"weight": softmax(s.weight, s.edges[1])}, "maybe_num_nodes"),
    "a mask from NumPy": (lambda s: {"weight": s.weight * torch.from_numpy(s.weight.numpy() < 9)}, "into Python"),
    "a callback": (lambda s: s.h + s.h.detach().clone().apply_(abs), "not PyTorch's own"),
    "TorchScript": (lambda s: torch.jit.script(scripted)(s.h), "compiled code|fails on"),
    "another thread": (in_a_thread, "differ between two graphs"),
    "a counter": (counting, "keeps state"),
    "a value from two calls ago": (delayed, "keeps state"),
}


@pytest.mark.parametrize(("step", "words"), ESCAPES.values(), ids=ESCAPES)
def test_a_way_round_the_operators_is_refused(step, words):
    own_len = builtins.len
    with pytest.raises(InputError, match=words):
        gatecrash.certify(Trusted(composed(step), ESTABLISHED), GRAPH, goal=gatecrash.Goal([0, 1]), attacks=[])
    assert builtins.len is own_len


def test_a_model_cannot_swallow_its_refusal():
    def swallowing(s):
        try:
            return -s.h if len(s.h) > 10**9 else s.h
        except Exception:
            return s.h

    assert "graph's size" in refusal(composed(swallowing))


def test_a_count_that_outlives_the_proof_is_a_number():
    sizes = []
    assert refusal(composed(lambda s: sizes.append(len(s.h)) or s.h)) is None
    assert sum(sizes) / 2 > max(sizes) / 2.0 > 0


def test_what_follows_a_saturated_softmax_counts_too():
    class Saturated(nn.Module):
        def forward(self, x):
            shares = (1e3 * x[:, :CLASSES]).softmax(1)
            return shares + (x[:, :CLASSES].amax(0) - 1e9).relu()

    assert as_classifier(Saturated(), GRAPH).runner.unsquashes
    assert "pools" in refusal(Saturated())


class Recentring(LogisticRegression):
    def predict_proba(self, rows):
        return super().predict_proba(rows - np.maximum(rows.max(0) - 1e9, 0))


ESTIMATORS = {
    "fitted to the whole batch": (make_pipeline(MinMaxScaler(), NMF(2, tol=0.1), LogisticRegression()), "NMF"),
    "a projection": (make_pipeline(MinMaxScaler(), PCA(2), LogisticRegression()), None),
    "boosted trees": (HistGradientBoostingClassifier(max_iter=2), None),
    "steps": (make_pipeline(FunctionTransformer(np.tanh), StandardScaler(), LogisticRegression()), None),
    "a subclass": (Recentring(), "Recentring"),
    "a subclass inside": (make_pipeline(StandardScaler(), Recentring()), "Recentring"),
    "a function of all rows": (make_pipeline(FunctionTransformer(scale), LogisticRegression()), "FunctionTransformer"),
}


@pytest.mark.parametrize(("estimator", "culprit"), ESTIMATORS.values(), ids=ESTIMATORS)
def test_an_estimator_is_row_wise_only_by_its_librarys_contract(estimator, culprit):
    reason = refusal(Pipeline(estimator.fit(GRAPH.x.numpy(), GRAPH.y.numpy())))
    assert reason is None if culprit is None else f"`{culprit}`" in reason


def test_an_estimator_in_a_transform_is_not_taken_on_trust():
    hidden = Pipeline(Recentring().fit(GRAPH.x.numpy(), GRAPH.y.numpy()))
    model = Pipeline(nn.Linear(CLASSES, CLASSES).double(), lambda data: data.update({"x": hidden(data)}))
    assert "no part of the model" in refusal(model)


def test_an_audit_searches_a_model_without_a_proof():
    def audited(step):
        model = Trusted(composed(step), ESTABLISHED)
        return gatecrash.audit(model, GRAPH, Threat(1, 2), goal=gatecrash.Goal([0, 1, 2]), effort="quick")

    unproven, proven = audited("renorm"), audited("linear")
    assert (IMMUNE in unproven.notes, IMMUNE in proven.notes) == (False, True)
    assert [run.attack for run in proven.runs] == ["random"]
    assert "coverage" in [run.attack for run in unproven.runs]
