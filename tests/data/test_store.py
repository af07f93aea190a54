"""A store holds the graph that it was made from, and a bad one is refused."""

import json
import os
import pickle
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import gatecrash
from gatecrash import Graph, InputError
from gatecrash.core.graph.column import Column
from gatecrash.data import grb
from gatecrash.data.store import writing
from gatecrash.metrics.summary import summarise

STORED = Path(__file__).parent / "stored" / "store-1"
UNTIDY = Graph(
    torch.tensor([[0.5, 1, 0], [2, 0, 1], [-1, 1, 0], [0, 0, 1]]),
    torch.tensor([[2, 0, 1, 1, 0, 3], [0, 1, 1, 0, 1, 2]]),
    torch.tensor([0, 1, -1, 1]),
    train=[0],
    val=[1],
    test=[2, 3],
    node_ids=("007", "Zoë", "", "a,b"),
    class_names=("ham", "spam"),
    columns=(Column("age", 0, 1), Column("plan", 1, 3, ("free", "paid"))),
    edge_weight=torch.arange(6.0),
    edge_attr=torch.arange(12).view(6, 2),
    notes=("A note.",),
)


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(STORED, tmp_path / "store")


def contents(graph):
    sides = [(side.pointers.tolist(), side.neighbours.tolist()) for side in (graph.incoming, graph.outgoing)]
    tensors = [tensor.tolist() for tensor in (graph.x, graph.edge_index, graph.y, *graph.edge_values.values())]
    return replace(summarise(graph), name=""), sides, tensors, graph.node_ids, graph.feature_profile, [*graph.test]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_earlier_versions_still_open(version):
    assert contents(gatecrash.load(STORED.with_name(f"store-{version}"))) == contents(UNTIDY)


def test_a_store_holds_its_source(graph, tmp_path):
    no_edges = replace(graph, edge_index=graph.edge_index[:, :0], x=graph.x.double())
    for number, source in enumerate([UNTIDY, graph, no_edges]):
        assert contents(gatecrash.convert(source, tmp_path / str(number))) == contents(source)


def test_symmetric_edges_are_their_own_neighbour_lists(graph, tmp_path):
    stored = gatecrash.convert(graph, tmp_path / "store")
    assert stored.is_stored
    assert stored.incoming is stored.outgoing
    assert np.shares_memory(stored.incoming.neighbours, stored.edge_index.numpy())


def test_stored_ids_read_like_a_tuple():
    ids = gatecrash.load(STORED).node_ids
    assert (ids[1], ids[-1], ids[1:3], ids[np.int64(0)], ids.index("")) == ("Zoë", "a,b", ("Zoë", ""), "007", 2)


def test_a_stored_graph_pickles_as_its_path_and_its_changes(graph, tmp_path):
    stored = gatecrash.convert(graph, tmp_path / "store")
    assert len(pickle.dumps(stored)) < 1000
    hidden = replace(stored.with_labels_of(graph.train), test=graph.test[:5])
    packed = pickle.dumps(hidden)
    assert len(packed) < graph.x.nbytes / 10
    assert contents(pickle.loads(packed)) == contents(hidden) != contents(stored)
    assert contents(pickle.loads(pickle.dumps(graph))) == contents(graph)

    gatecrash.convert(UNTIDY, tmp_path / "store", overwrite=True)
    assert stored.x.equal(graph.x)
    with pytest.raises(InputError, match="has been replaced"):
        pickle.loads(packed)


def test_writing_to_a_stored_tensor_leaves_the_files_alone(store):
    gatecrash.load(store).x.zero_()
    assert gatecrash.load(store).x.equal(UNTIDY.x)


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir()))
def test_a_cut_or_changed_or_missing_file_is_refused(store, name):
    whole = (store / name).read_bytes()
    for content in (b"", whole[:20], whole[:-1], whole[:-1] + b"\x7f", whole[:12] + b"(" + whole[13:], None):
        (store / name).unlink() if content is None else (store / name).write_bytes(content)
        with pytest.raises(InputError):
            gatecrash.load(store)


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("edge_index", [[2, 0, 1, 1, 0, 4], [0, 1, 1, 0, 1, 2]], "names node 4"),
        ("edge_index", np.zeros((2, 6), dtype=np.int32), "64-bit"),
        ("incoming", [1, 2, 0, 0, -1], "out of range"),
        ("outgoing", [1, 2], "list of 5"),
        ("outgoing_pointers", [0, 3, 2, 4, 5], "does not rise"),
        ("incoming_pointers", [0, 1, 2, 3, 10**12], "out of range"),
        ("id_pointers", [0, 1, 2, 3, 4], "does not rise"),
        ("self_loops", [0, 0, 0, 0], "list of 6"),
        ("y", [0, 1, 2, 0], "out of range"),
        ("test", [9], "names node 9"),
        ("train", 0, "one list"),
        ("x", np.full((4, 3), np.nan), "NaN"),
        ("x", np.ones((4, 3)), "statistics"),
        ("x", np.ones((4, 2)), "outside x"),
        ("x", np.ones((4, 3), dtype=">f4"), "plain array"),
        ("x", np.array([print]), "cannot be mapped"),
        ("edge_weight", [1.0], "one entry for each"),
    ],
)
def test_a_forged_array_is_refused_though_its_checksum_fits(store, name, values, why):
    np.save(store / f"{name}.npy", values)
    manifest = json.loads((store / "store.json").read_text())
    manifest["checksums"][name] = zlib.crc32(np.asarray(values).tobytes())
    (store / "store.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=f"is damaged.*{why}"):
        gatecrash.load(store)


@pytest.mark.parametrize(
    ("change", "why"),
    [({"version": 5}, "Upgrade"), ({"checksums": {"../x": 0}}, "bad"), ({"checksums": {}}, "no array")],
)
def test_a_bad_manifest_is_refused(store, change, why):
    (store / "store.json").write_text(json.dumps(json.loads((store / "store.json").read_text()) | change))
    with pytest.raises(InputError, match=why):
        gatecrash.load(store)


def test_a_store_takes_no_columns():
    with pytest.raises(InputError, match="takes no --label"):
        gatecrash.load(STORED, label="plan")


def test_a_store_keeps_grbs_test_sets_and_scale(graph, tmp_path):
    prepared = grb.scale_features(grb.split_by_degree(graph))
    gatecrash.convert(prepared, tmp_path / "store")
    hard = grb.split_by_degree(gatecrash.load(tmp_path / "store"), seed=1, tests="hard")
    assert hard.prescaled
    assert hard.test.tolist() == prepared.test_sets["hard"].tolist()


def test_a_hidden_file_of_the_users_is_not_replaced(graph, store):
    (store / ".notes").write_text("mine")
    with pytest.raises(InputError, match="besides a store"):
        gatecrash.convert(graph, store, overwrite=True)


def test_only_a_store_is_replaced_and_only_when_asked(graph, store, tmp_path):
    with pytest.raises(InputError, match="ask to overwrite"):
        gatecrash.convert(graph, store)
    (store / "notes.txt").write_text("mine")
    (tmp_path / "store.json").write_text("{}")
    for out, why in [(store, "besides a store"), (store / "notes.txt", "not a store"), (tmp_path, "not a store")]:
        with pytest.raises(InputError, match=why):
            gatecrash.convert(graph, out, overwrite=True)
    assert gatecrash.load(store).fingerprint == UNTIDY.fingerprint
    (store / "notes.txt").unlink()
    assert gatecrash.convert(graph, store, overwrite=True).fingerprint == graph.fingerprint


@pytest.mark.parametrize(
    ("error", "raised", "words"),
    [(KeyboardInterrupt(), KeyboardInterrupt, None), (OSError(28, os.strerror(28)), InputError, "is full")],
)
def test_a_failed_conversion_leaves_nothing_and_keeps_the_old_store(graph, store, monkeypatch, error, raised, words):
    def fail(*_):
        raise error

    monkeypatch.setattr(writing, "write_atomically", fail)
    for out in (store, store.with_name("new")):
        with pytest.raises(raised, match=words):
            gatecrash.convert(graph, out, overwrite=True)
    assert list(store.parent.iterdir()) == [store]
    assert gatecrash.load(store).fingerprint == UNTIDY.fingerprint


def test_a_conversion_killed_before_its_last_step_leaves_nothing_that_opens(graph, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)
    monkeypatch.setattr(writing, "write_atomically", lambda *_: (_ for _ in ()).throw(SystemExit))
    with pytest.raises(SystemExit):
        gatecrash.convert(graph, tmp_path / "store")
    [left] = tmp_path.iterdir()
    assert left.name.startswith(".")
    for path in (tmp_path / "store", tmp_path, left, left / "new"):
        with pytest.raises(InputError):
            gatecrash.load(path)
