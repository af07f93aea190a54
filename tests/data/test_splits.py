"""A source's own split is read under any usual name, and one that gatecrash made up stays marked."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.io
import torch
from torch_geometric.data import Data, HeteroData

import gatecrash
from gatecrash import InputError
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.data.wording import losses

N = 20
PARTS = [[3, 4, 9], [1], [0, 2, 19]]
NUMBERS = [torch.tensor(part) for part in PARTS]
MASKS = [torch.isin(torch.arange(N), part) for part in NUMBERS]
EDGES = torch.stack([torch.arange(N), torch.arange(N).roll(1)])
NODES = {"x": torch.arange(2.0 * N).view(N, 2), "y": torch.arange(N) % 2}


def named(pattern, values, val="val"):
    return {pattern.format(part): each for part, each in zip(("train", val, "test"), values, strict=True)}


def plain(fields, _=None):
    return Data(edge_index=EDGES, **NODES | fields)


def hetero(fields, _=None):
    data = HeteroData()
    data["item"].x = torch.ones(N, 1)
    data["user"].update(NODES | fields)
    data["user", "buys", "item"].edge_index = EDGES
    return data


def saved(fields, folder, make=plain):
    torch.save(make(fields), folder / "g.pt")
    return folder / "g.pt"


def saved_hetero(fields, folder):
    return saved(fields, folder, hetero)


def npz(fields, folder):
    np.savez(folder / "g.npz", edge_index=EDGES, **NODES | fields)
    return folder / "g.npz"


def split_of(graph):
    return [graph.train.tolist(), graph.val.tolist(), graph.test.tolist()]


@pytest.mark.parametrize("source", [plain, hetero, saved, saved_hetero, npz])
def test_every_usual_form_is_read(source, tmp_path):
    for fields in [
        named("{}_idx", NUMBERS),
        named("idx_{}", NUMBERS, "valid"),
        named("{}_index", MASKS, "validation"),
        named("{}Indices", [part.float() for part in NUMBERS]),
        named("{}_mask", NUMBERS, "valid"),
        named("{}_mask", [mask.byte() for mask in MASKS]),
        named("{}_mask", [mask[:, None] for mask in MASKS]),
        named("{}_masks", [torch.stack([mask, ~mask]) for mask in MASKS]),
        named("{}_masks", [torch.stack([mask, ~mask], 1).long() for mask in MASKS]),
        named("{}_mask", MASKS) | named("{}_idx", NUMBERS),
    ]:
        graph = gatecrash.load(source(fields, tmp_path))
        assert (split_of(graph), graph.split_is_made_up, losses(graph.notes)) == (PARTS, False, []), list(fields)


def test_ogbs_dictionary_and_lists_of_masks():
    for fields in ({"split_idx": named("{}", NUMBERS, "valid")}, named("{}_masks", [[mask, ~mask] for mask in MASKS])):
        assert split_of(as_graph(plain(fields))) == PARTS


@pytest.mark.parametrize("source", [plain, hetero, saved, npz])
def test_what_may_be_a_split_is_never_replaced_by_a_made_up_one(source, tmp_path):
    for fields, why in [
        ({"split": torch.arange(N) % 3}, "'split' may hold a split"),
        ({"train_mask_0": MASKS[0]}, "'train_mask_0' may hold a split"),
        ({"train_mask": torch.arange(N) % 3}, "make it boolean"),
        ({"test_idx": torch.tensor([0.5])}, "must hold node numbers"),
        ({"test_idx": torch.tensor([N])}, f"names node {N}"),
        ({"test_idx": torch.stack([NUMBERS[0], NUMBERS[2]])}, "one list or one mask"),
        ({"test_mask": MASKS[2], "test_idx": NUMBERS[0]}, "hold different nodes"),
    ]:
        with pytest.raises(InputError, match=why):
            gatecrash.load(source(fields, tmp_path))


def test_a_split_on_another_type_is_refused_and_one_of_links_is_not():
    data = hetero({})
    data["user", "buys", "item"].train_mask = MASKS[0]
    assert gatecrash.load(data).split_is_made_up
    data["item"].train_mask = MASKS[0]
    with pytest.raises(InputError, match="Give the labelled nodes"):
        gatecrash.load(data)


def test_a_split_in_a_mat_file_must_be_ignored_on_purpose(tmp_path):
    scipy.io.savemat(tmp_path / "g.mat", {"A": np.eye(N), "Y": NODES["y"].numpy(), "train_idx": PARTS[0]})
    with pytest.raises(InputError, match=r"'train_idx' may hold a split.*--ignore"):
        gatecrash.load(tmp_path / "g.mat")
    assert gatecrash.load(tmp_path / "g.mat", ignore="train_idx").split_is_made_up


def test_a_column_that_may_be_a_split_is_no_feature(folder):
    def load(header, cells, **options):
        rows = "".join(f"{node},{node}.5,{node % 2},{cell}\n" for node, cell in enumerate(cells))
        return gatecrash.load(folder(nodes_csv=f"id,age,label,{header}\n{rows}", edges_csv="0,1\n"), **options)

    assert split_of(load("data_split", ["test", "train", "dev"])) == [[1], [2], [0]]
    assert load("is_test", "011").num_features == 2
    for header in ("split", "is_train"):
        with pytest.raises(InputError, match="may hold a split"):
            load(header, "011")
    assert load("split", "011", ignore="split").split_is_made_up


def test_the_split_is_made_up_wherever_gatecrash_chose_the_test_nodes():
    own = plain(named("{}_mask", MASKS))
    assert not gatecrash.load(own).split_is_made_up
    assert not gatecrash.generate(50, 100, 4, 2).split_is_made_up
    assert gatecrash.load(own, protocol="grb").split_is_made_up
    assert gatecrash.load(Data(NODES["x"], EDGES)).split_is_made_up


@pytest.mark.parametrize("make", [plain, hetero])
def test_the_mark_lasts_until_the_user_replaces_the_test_nodes(make, tmp_path):
    graph = gatecrash.load(make({}))
    data, stored = graph.to_data(), gatecrash.convert(graph, tmp_path / "store")
    torch.save(data, tmp_path / "g.pt")
    copies = [pickle.loads(pickle.dumps(each)) for each in (graph, stored, data)]
    for source in (stored, data, data.clone(), tmp_path / "g.pt", *copies):
        again = gatecrash.load(source)
        assert (again.split_is_made_up, again.other_inputs, losses(again.notes)) == (True, (), [])

    declared, replaced = data.clone(), data.clone()
    del declared.made_up_split
    (replaced["user"] if make is hetero else replaced).test_mask = MASKS[2]
    own = replace(stored, split_is_made_up=False)
    sources = [declared, replaced, own.to_data(), pickle.loads(pickle.dumps(own))]
    assert not any(as_graph(source).split_is_made_up for source in sources)
    assert not gatecrash.convert(own, tmp_path / "own").split_is_made_up


@pytest.mark.parametrize(
    ("source", "protocol", "is_made_up"),
    [
        (plain({}), None, True),
        (Data(NODES["x"], EDGES), None, True),
        (plain(named("{}_mask", MASKS)), "grb", True),
        (plain(named("{}_mask", MASKS)), None, False),
    ],
)
def test_an_earlier_store_tells_by_its_notes(source, protocol, is_made_up, tmp_path):
    gatecrash.convert(source, tmp_path / "store", protocol=protocol)
    path = tmp_path / "store" / "store.json"
    manifest = json.loads(path.read_text()) | {"version": 3}
    del manifest["split_is_made_up"], manifest["integer_features"]
    path.write_text(json.dumps(manifest))
    assert gatecrash.load(tmp_path / "store").split_is_made_up == is_made_up
