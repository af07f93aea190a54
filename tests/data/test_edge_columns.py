"""Edge columns keep their names and their precision, from the reader to the model."""

import pytest
import torch
from torch import nn
from torch_geometric.nn import GAT

import gatecrash
from gatecrash.models.adapter.classifier import as_classifier

START = 1_700_000_000
TIMES = [START + step for step in range(24)]


def write(folder, times, typed=False):
    folder.mkdir()
    nodes = "".join(f"{n},{20 + n * 7 % 11},{n % 2}\n" for n in range(24))
    (folder / ("user.csv" if typed else "nodes.csv")).write_text(f"id,age,label\n{nodes}")
    edges = "".join(
        f"{n},{(n + 1) % 24},{n % 5 + 0.1},{time},{'EUR' if n % 3 else 'USD'}\n" for n, time in enumerate(times)
    )
    if typed:
        (folder / "shop.csv").write_text("id,size\n" + "".join(f"{n},{n % 7}\n" for n in range(24)))
    header = "user_id,shop_id" if typed else "source,target"
    (folder / ("pays.csv" if typed else "edges.csv")).write_text(f"{header},amount,time,currency\n{edges}")
    return folder


@pytest.mark.parametrize("typed", [False, True])
def test_times_and_names_survive_the_reader_and_a_store(tmp_path, typed):
    source = write(tmp_path / "tables", TIMES, typed)
    gatecrash.convert(source, tmp_path / "store")
    for graph in map(gatecrash.load, (source, tmp_path / "store")):
        assert graph.edge_attr[:, 1].unique().tolist() == TIMES
        threat = gatecrash.Threat(1, 1, edge_fixed={"currency": "USD", "time": START + 1})
        assert threat.on(graph).edge_domain.typical([0])["edge_attr"][0, 1:].tolist() == [START + 1, 0, 1]


def test_small_values_stay_float32(tmp_path):
    assert gatecrash.load(write(tmp_path / "tables", range(24))).edge_attr.dtype == torch.float32


def test_a_model_is_given_the_times_as_they_are_if_it_takes_them(tmp_path):
    class Ages(nn.Module):
        def forward(self, x, edge_index, edge_attr):
            ages = torch.zeros(len(x)).index_add(0, edge_index[1], (edge_attr[:, 1] - START).float())
            return torch.stack([ages, -x[:, 0]], 1)

    graph = gatecrash.load(write(tmp_path / "tables", TIMES), directed=True)
    assert len(as_classifier(Ages(), graph)(graph.x, graph.edge_index)[:, 0].unique()) == 24
    assert any("rounded" in note for note in as_classifier(GAT(1, 4, 2, 2, edge_dim=4), graph).notes)
