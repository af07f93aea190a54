"""The scores are found in a model's output, or the refusal holds an adapter that gives them."""

from collections import namedtuple
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
import typed
from support import CLASSES, FEATURES, awkward_graph, random_injection, randomised
from torch import nn
from torch_geometric.nn import GCNConv

from gatecrash import InputError, Pipeline
from gatecrash.core.errors import AdapterNeededError
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.engine import build_engine
from gatecrash.models.adapter.classifier import as_classifier

GRAPH = awkward_graph(0)
TWO_CLASSES = replace(GRAPH, y=GRAPH.y % 2, class_names=())
INJECTION = random_injection(GRAPH, 0, 3, 9)
CONV = randomised(lambda: GCNConv(FEATURES, CLASSES), 0)
ATTACKED = INJECTION.apply(GRAPH)
EXPECTED = CONV(ATTACKED.x, ATTACKED.edge_index)[:60].detach()


class Returns(nn.Module):
    def __init__(self, form):
        super().__init__()
        self.conv, self.form = CONV, form

    def forward(self, x, edge_index):
        return self.form(self.conv(x, edge_index), x)


def adapter(model, graph, why, **settings):
    with pytest.raises(AdapterNeededError, match=why) as refusal:
        as_classifier(model, graph, **settings)
    exec(refusal.value.args[1], names := {"torch": torch})
    return names["Adapted"]


def scores(model, graph=GRAPH):
    return build_engine(model, graph, np.arange(60)).scores(INJECTION)


@pytest.mark.parametrize(
    "form",
    [
        lambda z, x: (z, x),
        lambda z, x: [x, None, z.argmax(1), z.sum(), z],
        lambda z, x: {"hidden": [x, x], "out": {"logits": z}},
        lambda z, x: namedtuple("Output", "hidden shares")(x, z.softmax(1)),
    ],
)
def test_the_only_part_that_can_be_the_scores_is_audited(form):
    torch.testing.assert_close(scores(Returns(form)), EXPECTED)
    assert "can be its scores" in " ".join(as_classifier(Returns(form), GRAPH).notes)


def test_parts_lose_the_nodes_that_a_transform_adds():
    ours, theirs = (Pipeline(Returns(form), T.VirtualNode()) for form in (lambda z, x: (x, z), lambda z, _: z))
    torch.testing.assert_close(scores(ours), scores(theirs))


def test_parts_are_found_among_types():
    class WithInputs(typed.Stack):
        def forward(self, x_dict, edge_index_dict):
            return x_dict, super().forward(x_dict, edge_index_dict)

    data = typed.shop()
    graph, model = as_graph(data), WithInputs(data, lambda: typed.sage(data), only=None)
    ours = as_classifier(model, graph)(graph.x, graph.edge_index)[:120]
    assert ours.equal(model(data.x_dict, data.edge_index_dict)[1]["user"])


@pytest.mark.parametrize("wrap", [lambda model: model, Pipeline])
def test_of_two_parts_that_could_be_the_scores_neither_is_guessed(wrap):
    model = Returns(lambda z, x: {"main": z, "side": -z, "hidden": x})
    adapted = adapter(wrap(model), GRAPH, r"scores: \['main'\], \['side'\]\.")
    torch.testing.assert_close(scores(wrap(adapted(model))), EXPECTED)


def test_parts_of_which_none_fits_are_listed():
    with pytest.raises(InputError, match=r"\[0\], shape \(60, 6\); \[1\], a NoneType"):
        as_classifier(Returns(lambda _, x: (x, None)), GRAPH)


@pytest.mark.parametrize("threshold", [None, 0.6])
@pytest.mark.parametrize(
    ("score", "form"),
    [
        (lambda z: z[:, 0].square(), lambda score, _: score),
        (lambda z: z[:, 0].relu(), lambda score, x: (x, score[:, None])),
        (lambda z: 0.3 + z[:, 0] / 50, lambda score, _: score),
    ],
    ids=["a distance", "a part", "between 0 and 1 by chance"],
)
def test_a_score_that_is_never_negative_needs_a_cutoff(score, form, threshold):
    model, cutoff = Returns(lambda z, x: form(score(z), x)), float(score(EXPECTED).mean())
    adapted = adapter(model, TWO_CLASSES, "never negative", threshold=threshold)
    torch.testing.assert_close(scores(adapted(model, cutoff), TWO_CLASSES).diff()[:, 0], score(EXPECTED) - cutoff)
