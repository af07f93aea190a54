import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from support import needs_real_data
from torch_geometric.io import read_planetoid_data

import gatecrash
from gatecrash.core.graph import limits
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.data import download, sources


@needs_real_data
@pytest.mark.parametrize(
    ("name", "sizes", "splits"),
    [
        ("cora", (2708, 5278, 1433, 7), (140, 500, 1000)),
        ("CiteSeer", (3327, 4552, 3703, 6), (120, 500, 1000)),
        ("polblogs", (1490, 16715, 1490, 2), (149, 149, 1192)),
    ],
)
def test_named_graphs_have_their_published_sizes(name, sizes, splits):
    graph = gatecrash.load(name)
    assert (graph.num_nodes, graph.num_edges, graph.num_features, graph.num_classes) == sizes
    assert (len(graph.train), len(graph.val), len(graph.test)) == splits
    assert graph.is_symmetric
    assert graph.edge_index.shape[1] == 2 * graph.num_edges


def test_the_demo_is_seeded_sparse_binary_and_heavy_tailed():
    graph = gatecrash.load("demo")
    degree = graph.incoming.degree(np.arange(graph.num_nodes))
    assert graph.fingerprint == gatecrash.load("demo").fingerprint != gatecrash.generate(seed=1).fingerprint
    assert graph.x.unique().tolist() == [0, 1]
    assert graph.x.mean() < 0.05
    assert degree.max() > 10 * degree.mean()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A source of one file on a loopback server, with an empty cache and no data folder."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "graph.bin").write_bytes(b"edges")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(download.pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.delenv("GATECRASH_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    checksums = {"graph.bin": hashlib.sha256(b"edges").hexdigest()}
    yield download.Source(f"http://127.0.0.1:{server.server_port}/", "sub", checksums)
    server.shutdown()
    server.server_close()


def locate(source):
    with download.located(source) as folder:
        return folder


def test_a_download_that_does_not_parse_is_fetched_again(served, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "OGBN_PRODUCTS", download.Source(served.url, "sub", {"products.zip": None}))
    (tmp_path / "site" / "products.zip").write_text("<html>Quota exceeded</html>")
    with pytest.raises(gatecrash.InputError, match=r"not a zip file.*was not kept"):
        gatecrash.load("ogbn-products")
    with zipfile.ZipFile(tmp_path / "site" / "products.zip", "w") as archive:
        archive.writestr("raw/edge.csv", "0,1\n")
        archive.writestr("raw/node-label.csv", "0\n1\n")
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_NODES", 1)
        with pytest.raises(gatecrash.InputError, match="Too many nodes"):
            gatecrash.load("ogbn-products")
    (tmp_path / "site" / "products.zip").unlink()
    assert gatecrash.load("ogbn-products").num_edges == 1


def test_a_download_is_cached(served, tmp_path):
    assert (locate(served) / "graph.bin").read_bytes() == b"edges"
    (tmp_path / "site" / "graph.bin").unlink()
    assert locate(served) == tmp_path / "cache" / "sub"


def test_a_failed_download_says_which_files_go_where(served, tmp_path):
    (tmp_path / "site" / "graph.bin").unlink()
    with pytest.raises(gatecrash.InputError, match=r"Put graph.bin from http.* in .*cache.sub or in \$GATECRASH_DATA"):
        locate(served)


def test_a_download_with_the_wrong_checksum_is_not_kept(served, tmp_path):
    (tmp_path / "site" / "graph.bin").write_bytes(b"something else")
    with pytest.raises(gatecrash.InputError, match="checksum differs"):
        locate(served)
    assert not list((tmp_path / "cache" / "sub").iterdir())


def test_the_data_folder_comes_first_and_is_checked_too(served, tmp_path, monkeypatch):
    folder = tmp_path / "data" / "sub"
    folder.mkdir(parents=True)
    monkeypatch.setenv("GATECRASH_DATA", str(folder.parent))
    (folder / "graph.bin").write_bytes(b"edges")
    assert locate(served) == folder
    assert not (tmp_path / "cache").exists()
    (folder / "graph.bin").write_bytes(b"a pickle from a stranger")
    with pytest.raises(gatecrash.InputError, match="not the published file"):
        locate(served)


def test_a_file_without_a_checksum_is_fetched_from_its_own_address(served):
    source = download.Source(served.url, "sub", {"renamed.bin": None}, {"renamed.bin": "graph.bin?confirm=t"})
    assert (locate(source) / "renamed.bin").read_bytes() == b"edges"


@needs_real_data
@pytest.mark.filterwarnings("ignore")
def test_citeseer_is_the_graph_that_pyg_reads():
    data = read_planetoid_data(str(locate(sources.CITESEER)), "citeseer")
    assert gatecrash.load("citeseer").fingerprint == as_graph(data).fingerprint
