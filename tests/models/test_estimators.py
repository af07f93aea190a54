"""An estimator is given its own columns and gaps, and its classes are read by their names."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from support import random_injection
from torch_geometric.utils import scatter

import gatecrash
from gatecrash import Graph, InputError, Pipeline
from gatecrash.core.graph.column import Column
from gatecrash.engine import build_engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import as_classifier

NODES = np.arange(120)
EDGES = torch.from_numpy(np.stack([NODES, (7 * NODES + 1) % 120]))
COLUMNS = (Column("age", 0, 1), Column("plan", 1, 3, ("free", "paid")), Column("posts", 3, 4))


def predictions(model, graph):
    return as_classifier(model, graph)(graph.x, graph.edge_index).argmax(1).numpy()


def told_apart(names, labels):
    """A graph whose features are its classes, and an estimator that calls them `labels`. None is one it never saw."""
    y = NODES % len(labels)
    x, seen = np.eye(len(labels), dtype=np.float32)[y], np.array([labels[each] is not None for each in y])
    estimator = LogisticRegression().fit(x[seen], [labels[each] for each in y[seen]])
    return Pipeline(estimator), Graph(torch.from_numpy(x), EDGES, torch.from_numpy(y), class_names=names), seen


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (("1", "2", "10"), ["1", "2", "10"]),
        (("ok", "fraud"), ["ok", "fraud"]),
        (("ok", "fraud"), [0, 1]),
        (("1", "-1"), [1.0, -1.0]),
        (("yes", "no"), [True, False]),
        ((), [False, True]),
        ((), [0, None, 2, 3]),
        (("a", "b", "c"), [None, "b", "c"]),
    ],
)
def test_classes_are_matched_by_name_or_number(names, labels):
    model, graph, seen = told_apart(names, labels)
    assert (predictions(model, graph) == graph.y.numpy())[seen].all()


@pytest.mark.parametrize(
    ("names", "labels", "why"),
    [
        ((), ["ok", "fraud"], "are not"),
        (("banned", "normal"), [True, False], "are not"),
        (("a", "b", "c"), ["a", "b", "d"], "are not"),
        (("1", "2", "3"), [1, 2, None], "may be the names or the numbers"),
    ],
)
def test_classes_that_cannot_be_matched_are_refused(names, labels, why):
    with pytest.raises(InputError, match=f"classes_, .* {why}"):
        predictions(*told_apart(names, labels)[:2])


@pytest.mark.parametrize("labels", [[None, "b", "c"], [None, 1, 2], [None, 0, 1]])
def test_a_class_in_no_split_needs_no_column_and_leaves_room_for_a_threshold(labels):
    model, graph, seen = told_apart(("a", "b", "c"), labels)
    graph = replace(graph, train=NODES[seen])
    assert (predictions(as_classifier(model, graph, threshold=0.4), graph) == graph.y.numpy())[seen].all()


def test_a_graph_without_labels_takes_the_estimators_classes():
    model, graph, _ = told_apart((), ["a", "b", "c"])
    assert (predictions(model, replace(graph, y=graph.y * 0 - 1, class_names=())) == graph.y.numpy()).all()


def with_means(data):
    data.x = torch.cat([data.x, scatter(data.x[data.edge_index[0]], data.edge_index[1], 0, len(data.x), "mean")], 1)


def named(names, features, transform=None):
    """An estimator as if fitted on a frame of those features, the graph, and its own predictions."""
    x = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
    x[:, 1:3] = np.eye(2)[NODES % 2]
    graph = Graph(torch.from_numpy(x), EDGES, torch.from_numpy(x[:, 0] > x[:, 3]).long(), columns=COLUMNS)
    data = graph.to_data()
    given = (data if transform is None else transform(data) or data).x.numpy()[:, features]
    own = (estimator := LogisticRegression().fit(given, graph.y)).predict(given)
    estimator.feature_names_in_ = np.array(names, dtype=object)
    return Pipeline(estimator, transform), graph, own


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "given",
    [
        (["posts", "plan_paid", "age"], [3, 2, 0]),
        (["age", "plan_free", "plan_paid", "posts", *"abcd"], slice(None), with_means),
    ],
)
def test_columns_are_given_by_name(given):
    model, graph, own = named(*given)
    assert (predictions(model, graph) == own).all()


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ((["age", "likes"], [0, 3]), "fitted on 'likes'"),
        ((["posts", "plan_free", "plan_paid", "age", *"abcd"], slice(None), with_means), "--columns posts,plan,age"),
        ((["posts", *"ab", "age"], slice(None), lambda data: data.update({"x": 2 * data.x})), "--columns posts,age"),
    ],
)
def test_columns_that_do_not_match_are_refused(given, why):
    with pytest.raises(InputError, match=why):
        predictions(*named(*given)[:2])


def table_with_gaps(folder, has_twins):
    """The class is mostly whether a cell is empty. With twins, filling makes rows of both classes alike."""
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(120, 2)).astype(np.float32) if has_twins else rng.normal(size=(120, 2)).astype(np.float32)
    x[rng.random(120) < 0.4, 0] = np.nan
    y = np.isnan(x[:, 0]) ^ (NODES % 10 == 0)
    rows = [f"{node},{a},{b},{int(y[node])}\n".replace("nan", "") for node, (a, b) in enumerate(x)]
    folder.mkdir()
    (folder / "nodes.csv").write_text("id,age,posts,label\n" + "".join(reversed(rows)))
    (folder / "edges.csv").write_text("source,target\n" + "".join(f"{a},{b}\n" for a, b in EDGES.T.tolist()))
    return gatecrash.load(folder), torch.from_numpy(x)


@pytest.mark.parametrize(("has_twins", "way"), [(False, "traced"), (True, "whole-graph")])
def test_empty_cells_stay_missing_for_an_estimator_that_takes_them(tmp_path, has_twins, way):
    def prepare(data):
        known = data.x.nan_to_num()
        data.x = torch.cat([data.x, scatter(known[data.edge_index[0]], data.edge_index[1], 0, len(known))], 1)
        return data

    graph, x = table_with_gaps(tmp_path / "tables", has_twins)
    gatecrash.convert(tmp_path / "tables", tmp_path / "store")
    injection = random_injection(graph, 0, 3, 20)
    attacked = injection.apply(graph).to_data()
    attacked.x[:120] = x
    served = prepare(attacked).x[:120].numpy()
    trees = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3).fit(served, graph.y)
    for each in (graph, gatecrash.load(tmp_path / "store")):
        engine = build_engine(Pipeline(trees, prepare), each, NODES)
        for scores in (engine.scores(injection), real_scores(engine.model, each, injection, rows=NODES)):
            np.testing.assert_allclose(scores.softmax(1), trees.predict_proba(served), atol=1e-5)
        assert engine.way == way


def test_an_estimator_that_refuses_missing_values_is_given_the_filled_ones(tmp_path):
    graph, _ = table_with_gaps(tmp_path / "tables", False)
    estimator = LogisticRegression().fit(graph.x.numpy(), graph.y)
    assert (predictions(Pipeline(estimator), graph) == estimator.predict(graph.x.numpy())).all()


def test_gaps_survive_a_pickle_and_are_never_another_tables(tmp_path):
    graph, x = table_with_gaps(tmp_path / "tables", False)
    trees = HistGradientBoostingClassifier(max_iter=5).fit(x.numpy(), graph.y)
    again = pickle.loads(pickle.dumps(as_classifier(Pipeline(trees), graph)))
    assert (predictions(again, graph) == trees.predict(x.numpy())).all()
    with pytest.raises(InputError, match="those of another table"):
        predictions(Pipeline(trees), replace(graph, x=graph.x.flip(0)))


def test_columns_in_an_earlier_tables_order_keep_their_own_gaps(tmp_path):
    earlier, _ = table_with_gaps(tmp_path / "earlier", True)
    graph, _ = table_with_gaps(tmp_path / "later", False)
    ordered = gatecrash.load(tmp_path / "later", columns=earlier.columns[::-1])
    assert ordered.columns[1].gaps == graph.columns[0].gaps != earlier.columns[0].gaps
