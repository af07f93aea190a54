"""The clean pass is checked against what the user's own system gave."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import typed
from torch_geometric.nn import GCN

import gatecrash
from gatecrash import InputError
from gatecrash.evaluate.claims import Claims
from gatecrash.models.adapter.classifier import as_classifier

NAMES = ("banned", "normal")


@pytest.fixture(scope="module")
def accounts():
    graph = gatecrash.generate(nodes=80, edges=200, features=6, classes=2, binary=False, train=0.5)
    graph = replace(graph, node_ids=tuple(f"u{i}" for i in range(80)), class_names=NAMES)
    model = gatecrash.train("sage", graph, epochs=20)
    return graph, model, model(graph.x, graph.edge_index).detach()


def written(header, lines):
    def write(folder):
        (folder / "answers.csv").write_text("\n".join([header, *lines[::-1]]).lstrip())
        return folder / "answers.csv"

    return write


def table(header, rows, separator=","):
    return written(header, [separator.join([f"u{i}", *map(str, np.atleast_1d(row))]) for i, row in enumerate(rows)])


def saved(values):
    return lambda folder: np.save(folder / "answers.npy", values) or folder / "answers.npy"


def chances(logits):
    return logits.softmax(1).double().numpy()


FORMS = {
    "logits": lambda z: z,
    "log-probabilities": lambda z: z.log_softmax(1).numpy(),
    "probabilities": lambda z: chances(z).tolist(),
    "one logit": lambda z: z[:, 1] - z[:, 0],
    "one log-probability": lambda z: z.log_softmax(1)[:, 0],
    "half precision": lambda z: z.softmax(1).half(),
    "bfloat16": lambda z: z.softmax(1).bfloat16(),
    "three digits": lambda z: table("id,score", [f"{p:.3g}" for p in chances(z)[:, 0]]),
    "some missing": lambda z: [None, *chances(z)[1:, 0].tolist()],
    "scores beside classes": lambda z: table("id,score,label", [[p, "banned"] for p in chances(z)[:, 0]]),
    "ids last": lambda z: written(",score,account", [f"{i},{p},u{i}" for i, p in enumerate(chances(z)[:, 0])]),
    "class numbers": lambda z: z.argmax(1),
    "classes by id": lambda z: {f"u{i}": NAMES[c] for i, c in enumerate(z.argmax(1)) if i % 4},
    "rows by id": lambda z: {f"u{i}": row for i, row in enumerate(z)},
    "an array's file": lambda z: saved(z.numpy()),
    "a file of names": lambda z: table("id,prediction", np.array(NAMES)[z.argmax(1)]),
    "a file without a header": lambda z: table("", z.argmax(1).numpy()),
    "a file of rounded scores": lambda z: table("account,score", chances(z)[:, 0].round(2)),
    "decimal commas": lambda z: table("id;score", [f"{p:.5f}".replace(".", ",") for p in chances(z)[:, 1]], ";"),
    "named columns in another order": lambda z: table("id,p_normal,p_banned", chances(z)[:, ::-1]),
}


def check(model, graph, expected, folder, threshold=None):
    claims = Claims.of(graph, expected=expected(folder) if callable(expected) else expected)
    claims.check(as_classifier(model, graph, threshold=threshold), graph)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_passes_the_true_graph_and_stops_a_misread_one(accounts, form, tmp_path):
    graph, model, logits = accounts
    check(model, graph, form(logits), tmp_path)
    for misread in (replace(graph, x=graph.x.flip(1)), replace(graph, edge_index=graph.edge_index[:, :200])):
        with pytest.raises(InputError, match=r"differ from the expected ones for \d+ of \d+ nodes. Node 'u\d+' "):
            check(model, misread, form(logits), tmp_path)


def test_one_misread_edge_shows_in_the_scores_and_is_placed(accounts, tmp_path):
    graph, model, logits = accounts
    node = int(np.flatnonzero(graph.degrees == 1)[0])
    with pytest.raises(InputError, match=f"Node 'u{node}' has a probability of"):
        check(model, graph.with_edges(graph.edge_index[1] != node), logits, tmp_path)


def test_a_threshold_moves_the_classes_and_not_the_scores(accounts, tmp_path):
    graph, model, logits = accounts
    for expected in (logits, logits.softmax(1)[:, 1] > 0.9):
        check(model, graph, expected, tmp_path, threshold=0.9)
    with pytest.raises(InputError, match="is taken for 'banned', not 'normal'"):
        check(model, graph, logits.argmax(1), tmp_path, threshold=0.9)
    with pytest.raises(InputError, match="differ"):
        check(model, graph, table("id,p_banned", chances(logits)[:, 1]), tmp_path)


@pytest.mark.parametrize(
    ("expected", "words"),
    [
        (np.zeros(7), "classifies 80 nodes"),
        (np.full(80, np.nan), "Every expected answer is missing"),
        (np.full((80, 3), 0.3), "3 scores for a node"),
        ({}, "must be one column"),
        ({"nobody": 1}, "Unknown node 'nobody'"),
        ({"u1": "bot"}, "hold 'bot', but the classes are"),
        (table("id,label,guess", [["banned", "normal"]]), "It has 'id', 'label', 'guess'"),
        ("absent.csv", "no file"),
    ],
)
def test_answers_that_cannot_be_read_are_refused_with_the_cause(accounts, expected, words, tmp_path):
    with pytest.raises(InputError, match=words):
        check(accounts[1], accounts[0], expected, tmp_path)


def test_a_typed_models_answers_are_those_of_its_labelled_type():
    model, data = typed.trained()
    scores = model(data.x_dict, data.edge_index_dict)
    assert gatecrash.audit(
        model, data, attacks="random", access="white-box", expected=scores
    ).setting.model.checked_nodes


def test_the_report_says_whether_it_was_checked_and_every_gate_stops(accounts, tmp_path):
    graph, model, logits = accounts
    for expected, words in ((None, "were not compared"), (logits, "match the expected ones for 80 nodes")):
        result = gatecrash.audit(model, graph, attacks="random", access="white-box", expected=expected)
        result.save(tmp_path, overwrite=True)
        assert words in (tmp_path / "report.html").read_text(encoding="utf-8")
    torch.manual_seed(0)
    other, injection = GCN(6, 4, 2, 2), result.injection
    for work in (
        lambda: gatecrash.audit(other, graph, expected=logits),
        lambda: gatecrash.price(other, graph, below=0.5, expected=logits),
        lambda: gatecrash.compare(model, other, graph, expected=logits, new_expected=logits),
        lambda: gatecrash.replay(result, other, graph, expected=logits),
        lambda: gatecrash.judge(other, graph, edges=injection.edges, features=injection.features, expected=logits),
    ):
        with pytest.raises(InputError, match="differ from the expected"):
            work()
