"""`convert` reads in pieces what `load` reads whole, and must give the same graph and notes."""

import json
from dataclasses import replace

import duckdb
import numpy as np
import pytest

import gatecrash
from gatecrash import InputError
from gatecrash.cli.main import main
from gatecrash.core import arrays
from gatecrash.core.graph import limits
from gatecrash.data import array_files as text
from gatecrash.data import spill
from gatecrash.data.tables import columns, database, screening
from gatecrash.data.text import words as packing
from gatecrash.metrics.summary import summarise

NODES = """SELECT {id} AS id, i % 3 AS label, (hash(i) % 1000 / 7)::FLOAT AS score, nullif(hash(i, 1) % 5, 0) AS posts,
    ['a', 'b', 'c'][1 + (hash(i, 2) % 3)::INT] AS plan, hash(i, 3) % 2 = 0 AS verified, [i % 7 / 4, i % 5] AS embedding,
    10 * (i % 3) AS leak, i % 3 + i / 1000 AS hint, '0' || i % 4 AS code, NULL::INT AS nothing, i AS counter
    FROM range(60) t(i) ORDER BY hash(i, 4)"""
EDGES = """SELECT {source} AS source, {target} AS target {values}
    FROM (SELECT i, hash(i, 5) % 63 AS a, hash(i, 6) % 30 AS b FROM range(300) t(i))"""
VALUES = ", nullif(hash(i, 7) % 4, 0) AS weight, ['x', 'y'][1 + (hash(i, 8) % 2)::INT] AS kind, i % 9 / 2 AS amount"


def in_small_pieces(monkeypatch):
    monkeypatch.setattr(arrays, "VALUES_PER_BLOCK", 200)
    monkeypatch.setattr(spill, "MOST_BYTES_HELD", 300)
    monkeypatch.setattr(text, "CHARACTERS_PER_PART", 100)
    monkeypatch.setattr(columns, "ROWS_FOR_A_SHORT_CUT", 0)
    monkeypatch.setattr(packing, "MOST_WORDS_HELD", 20)
    monkeypatch.setattr(database, "MEGABYTES", 1)
    monkeypatch.setattr(screening, "ROWS_GLANCED_AT", 10)


def contents(graph):
    sides = [(side.pointers.tolist(), side.neighbours.tolist()) for side in (graph.incoming, graph.outgoing)]
    return replace(summarise(graph), name=""), sides, graph.degrees.tolist(), graph.node_ids, graph.test.tolist()


def tables(folder, suffix, prefix="", values=""):
    folder.mkdir()
    ids = {name: f"{prefix}{column}" for name, column in (("id", "i"), ("source", "a"), ("target", "b"))}
    for name, query in (("nodes", NODES), ("edges", EDGES)):
        duckdb.connect().execute(f"COPY ({query.format(**ids, values=values)}) TO '{folder}/{name}.{suffix}'")
    return folder


def ogb(folder):
    rng = np.random.default_rng(0)
    files = {"edge": rng.integers(40, size=(300, 2)), "edge-feat": rng.integers(3, size=(300, 2))}
    files |= {"node-feat": rng.normal(size=(50, 4)), "node-label": rng.integers(3, size=50)}
    (folder / "raw").mkdir(parents=True)
    for name, values in files.items():
        np.savetxt(folder / "raw" / f"{name}.csv.gz", values, fmt="%g", delimiter=",")
    return folder


@pytest.mark.parametrize(
    ("suffix", "prefix", "values", "directed"),
    [
        ("parquet", "", "", False),
        ("parquet", "'u' || ", VALUES, True),
        ("csv", "", VALUES, False),
        ("csv.gz", "1000000 * ", "", True),
    ],
)
def test_tables_in_pieces_give_what_reading_every_cell_as_text_does(
    suffix, prefix, values, directed, tmp_path, monkeypatch
):
    source = tables(tmp_path / "tables", suffix, prefix, values)
    with monkeypatch.context() as patch:
        patch.setattr(columns.Columns, "numbers", lambda *_: None)
        patch.setattr(columns.Columns, "_small_integers", lambda *_: None)
        expected = gatecrash.load(source, directed=directed, allow_unknown_ids=True)
    for words in ("self-loop", "repeated", "unknown ids", "gives the class away", "tells the classes apart", "median"):
        assert any(words in note for note in expected.notes)
    in_small_pieces(monkeypatch)
    assert contents(
        gatecrash.convert(source, tmp_path / "store", directed=directed, allow_unknown_ids=True)
    ) == contents(expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["store", "tables"]


@pytest.mark.parametrize("directed", [False, True])
def test_an_ogb_folder_in_pieces(directed, tmp_path, monkeypatch):
    expected = gatecrash.load(ogb(tmp_path / "ogb"), directed=directed)
    in_small_pieces(monkeypatch)
    assert contents(gatecrash.convert(tmp_path / "ogb", tmp_path / "store", directed=directed)) == contents(expected)


def test_packed_ids_are_cleaned_and_sorted_as_others_are(folder, tmp_path, monkeypatch):
    ids = [*(f"n{number}" for number in range(30)), "Zoë", "é", "日本", "a b", "😀", "\uffee", "Z"]
    spelt = [*ids[:30], "Zoe\u0308", "\xa0é\u2003", " 日本\x1f", "a b ", *ids[-3:]]
    source = folder(
        nodes_csv="id,size\n" + "".join(f"{name},{size}.5\n" for size, name in enumerate(ids)),
        edges_csv="source,target\n" + "".join(f"{name},{spelt[place - 1]}\n" for place, name in enumerate(spelt)),
    )
    expected = gatecrash.load(source)
    monkeypatch.setattr(packing, "MOST_WORDS_HELD", 20)
    assert expected.num_edges == len(ids)
    assert contents(gatecrash.convert(source, tmp_path / "store")) == contents(expected)


def test_a_graph_of_self_loops_alone(folder, tmp_path):
    source = folder(nodes_csv="id,age\n0,5.5\n1,7\n", edges_csv="source,target,weight\n0,0,1\n1,1,2\n")
    assert contents(gatecrash.convert(source, tmp_path / "store")) == contents(gatecrash.load(source))


def test_a_late_fault_in_a_text_file_is_placed(tmp_path, monkeypatch):
    (ogb(tmp_path / "ogb") / "raw" / "edge.csv").write_text("0,1\n" * 299 + "0,x\n")
    in_small_pieces(monkeypatch)
    with pytest.raises(InputError, match=r"edge\.csv: after its first 2\d\d rows.*'x'"):
        gatecrash.convert(tmp_path / "ogb", tmp_path / "store")


@pytest.mark.parametrize("write", [ogb, lambda folder: tables(folder, "parquet"), lambda folder: tables(folder, "csv")])
def test_what_is_too_large_to_load_can_be_converted(write, tmp_path, monkeypatch, capsys):
    source = write(tmp_path / "source")
    options = {"allow_unknown_ids": write is not ogb}
    fingerprint = gatecrash.load(source, **options).fingerprint
    monkeypatch.setattr(limits, "MAX_FEATURE_VALUES", 150)
    with pytest.raises(InputError, match="gatecrash convert"):
        gatecrash.load(source, **options)
    with pytest.raises(SystemExit, match="0"):
        main(["convert", str(source), str(tmp_path / "store"), "--json", *["--allow-unknown-ids"] * (write is not ogb)])
    assert json.loads(capsys.readouterr().out)["fingerprint"] == fingerprint
