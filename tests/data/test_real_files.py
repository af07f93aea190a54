import os
from pathlib import Path

import pytest
from support import needs_real_data

import gatecrash
from gatecrash.metrics.summary import summarise

FIGURES = {
    "polblogs.npz": (1490, 16715, 1490, 2),
    "polbooks.gml": (105, 441, 105, 3),
    "cora_ml.npz": (2995, 8158, 2879, 7),
    "grb-layout-cora": (2708, 5278, 1433, 7),
    "tolokers.npz": (11758, 519000, 10, 2),
    "chameleon_filtered.npz": (890, 8854, 2325, 5),
    "reddit.pt": (10984, 78516, 64, 2),
    "sichuan.zip": (6106, 416211, 55, 2),
    "wisconsin": (251, 450, 1703, 5),
}
SLOW_TO_PARSE = {
    "facebook": (22470, 170823, 4714, 4),
    "polblogs.gml": (1490, 16715, 1490, 2),
    "linqs-cora": (2708, 5278, 1433, 7),
    "flickr-7575.zip": (7575, 239738, 12047, 9),
}
if os.environ.get("GATECRASH_SLOW_TESTS"):
    FIGURES |= SLOW_TO_PARSE


@needs_real_data
@pytest.mark.parametrize(("name", "figures"), FIGURES.items())
def test_public_files_have_their_published_figures(name, figures):
    path = Path(os.environ["GATECRASH_DATA"], name)
    if not path.exists():
        pytest.skip(f"{name} is not in GATECRASH_DATA")
    graph = gatecrash.load(path)
    assert (graph.num_nodes, graph.num_edges, graph.num_features, graph.num_classes) == figures
    assert graph.is_symmetric
    assert min(map(len, (graph.train, graph.val, graph.test))) > 0


@needs_real_data
@pytest.mark.parametrize(
    ("name", "label", "nodes", "links"),
    [
        ("imdb", "genre", {"Movie": 4661, "Actor": 5841, "Director": 2270}, {"ACTED_IN": 13983, "DIRECTED_IN": 4661}),
        ("imdb5k.mat", None, {"node": 4780}, {"adj_1": 46615, "adj_2": 8119, "adj_3": 404536}),
    ],
)
def test_public_typed_files_have_their_published_figures(name, label, nodes, links):
    path = Path(os.environ["GATECRASH_DATA"], name)
    if not path.exists():
        pytest.skip(f"{name} is not in GATECRASH_DATA")
    summary = summarise(gatecrash.load(path, label=label))
    assert {each["name"]: each["nodes"] for each in summary.node_types} == nodes
    assert {each["name"]: each["links"] for each in summary.relations} == links
    assert summary.classes == 3
