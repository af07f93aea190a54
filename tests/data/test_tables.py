"""Folders of tables, as people and programs save them."""

import gzip
import re
from dataclasses import asdict

import duckdb
import pytest

import gatecrash
from gatecrash.core.graph.column import Column

NODES = """id,age,score,plan,verified,label
007,10,1.5,free,true,ok
NA,20,0.25,pro,false,fraud
#c,30,-2.5,,true,ok
d,40,3.75,pro,false,fraud
e,50,4.5,free,true,
"""
EDGES = "source,target,weight\n007,NA,0.5\nNA,007,2\n#c,d,1\nd,e,3\n"


def links(graph):
    pairs = [(graph.node_ids[a], graph.node_ids[b]) for a, b in graph.edge_index.T.tolist()]
    return pairs if graph.edge_weight is None else dict(zip(pairs, graph.edge_weight.tolist(), strict=True))


def assert_is_the_clean_graph(graph):
    assert graph.node_ids == ("#c", "007", "NA", "d", "e")
    assert graph.x.tolist() == [
        [30, -2.5, 1, 0, 0, 1],
        [10, 1.5, 0, 1, 0, 1],
        [20, 0.25, 0, 0, 1, 0],
        [40, 3.75, 0, 0, 1, 0],
        [50, 4.5, 0, 1, 0, 1],
    ]
    assert (graph.class_names, graph.y.tolist()) == (("fraud", "ok"), [1, 1, 0, 0, -1])
    assert links(graph) == {
        ("007", "NA"): 0.5,
        ("NA", "007"): 2,
        ("#c", "d"): 1,
        ("d", "#c"): 1,
        ("d", "e"): 3,
        ("e", "d"): 3,
    }


def reversed_rows(text):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(reversed(rows))


def test_a_clean_export(folder):
    graph = gatecrash.load(folder(nodes_csv=NODES, edges_csv=EDGES, README_txt="About"))
    assert_is_the_clean_graph(graph)
    assert graph.columns == (
        Column("age", 0, 1),
        Column("score", 1, 2),
        Column("plan", 2, 5, ("(empty)", "free", "pro")),
        Column("verified", 5, 6),
    )
    assert "Not read: 'README.txt'." in graph.notes


SAVED_AS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "header case": lambda text: re.sub(r"^.*", lambda header: header[0].upper(), text),
    "blank rows": lambda text: text.replace("\n", "\n\n  \n,,\n"),
    "a title": lambda text: "Export of Monday, by Ann\n\n" + text,
    "a padded title": lambda text: "Export" + "," * text.split()[0].count(",") + "\n" + text,
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "spaces": lambda text: text.replace(",", ", "),
    "a last separator": lambda text: text.replace("\n", ",\n"),
    "shuffled rows": reversed_rows,
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_ordinary_variations_give_the_same_graph(folder, save):
    assert_is_the_clean_graph(gatecrash.load(folder(nodes_csv=save(NODES), edges_csv=save(EDGES))))


def test_gzip_and_parquet(folder):
    path = folder(accounts_csv_gz=gzip.compress(NODES.encode()))
    rows = "('007', 'NA', 0.5), ('NA', '007', 2), ('#c', 'd', 1), ('d', 'e', 3)"
    duckdb.sql(f"FROM (VALUES {rows}) AS t(src, dst, weight)").write_parquet(str(path / "transfers.parquet"))
    assert_is_the_clean_graph(gatecrash.load(path))


def test_parquet_lists_and_nulls(folder):
    path = folder(edges_csv="1,2\n")
    rows = "(2, [0.5, 1.5], NULL), (1, [2.0, 3.0], true), (10, [4.0, 5.0], false)"
    duckdb.sql(f'FROM (VALUES {rows}) AS t(id, "e""; DROP TABLE cells", y)').write_parquet(str(path / "nodes.parquet"))
    graph = gatecrash.load(path)
    assert (graph.node_ids, graph.y.tolist()) == (("1", "2", "10"), [1, -1, 0])
    assert graph.x.tolist() == [[2, 3], [0.5, 1.5], [4, 5]]
    assert graph.columns == (Column('e"; DROP TABLE cells', 0, 2),)


@pytest.mark.parametrize(
    ("header", "cells", "edges"),
    [
        ("userId:ID(User),:LABEL,age:int,class", "User", ":END_ID(User),:START_ID(User),:TYPE\nb,a,PAID\n"),
        ("~id,~label,age:Int,class:String", "user", "~id,~from,~to,~label\ne1,a,b,paid\n"),
        ("Id,Label,age,class", "Name {}", "Source,Target,Type,Id,Label\na,b,Directed,0,\n"),
    ],
    ids=["neo4j", "gremlin", "gephi"],
)
def test_the_headers_of_graph_tools(folder, header, cells, edges):
    rows = [f"{node},{cells.format(node)},{age},{age % 2}" for age, node in enumerate("abcd")]
    graph = gatecrash.load(folder(nodes_csv="\n".join([header, *rows]), edges_csv=edges), directed=True)
    assert (graph.columns, graph.y.tolist(), links(graph)) == ((Column("age", 0, 1),), [0, 1, 0, 1], [("a", "b")])
    assert graph.edge_attr is None


def test_roles_do_not_depend_on_position(folder):
    nodes = "kind,age,handle\nbot,1.5,ann\nhuman,2.5,bob\nbot,3.5,cy\nhuman,4.5,di\n"
    graph = gatecrash.load(folder(nodes_csv=nodes, edges_csv="amount,payer,payee\n7,bob,ann\n"), directed=True)
    assert (graph.node_ids, graph.class_names) == (("ann", "bob", "cy", "di"), ("bot", "human"))
    assert (links(graph), graph.edge_attr.tolist()) == ([("bob", "ann")], [[7]])


def test_files_need_not_be_called_nodes_and_edges(folder):
    graph = gatecrash.load(folder(users_csv=NODES, follows_csv="follower,followed\ne,d\n"), directed=True)
    assert links(graph) == [("e", "d")]


def test_an_edge_list_without_a_header_keeps_its_first_row(folder):
    graph = gatecrash.load(folder(nodes_csv=NODES, edges_txt="d e 2.5\n007 d 1\n"), directed=True)
    assert links(graph) == {("007", "d"): 1, ("d", "e"): 2.5}


def test_what_is_done_to_the_edges_is_noted_and_keeps_attributes_aligned(folder):
    edges = "from,to,weight,fee\nd,e,1,10\nd,e,5,20\ne,e,1,30\nd,ghost,1,40\nNA,d,2,50\n"
    graph, again = (
        gatecrash.load(folder(nodes_csv=NODES, edges_csv=text), allow_unknown_ids=True)
        for text in (edges, reversed_rows(edges))
    )
    assert links(graph) == links(again) == {("NA", "d"): 2, ("d", "NA"): 2, ("d", "e"): 5, ("e", "d"): 5}
    assert graph.edge_attr[:, 0].tolist() == [50, 50, 20, 20]
    for done in (
        "1 edge to 1 unknown id.",
        "1 self-loop",
        "1 repeated edge",
        "reverse of 2 edges",
        "for 1 node",
    ):
        assert done in " ".join(graph.notes)


def test_the_split_is_stratified_and_ignores_the_order_of_rows(folder):
    nodes = "id,size,label\n" + "".join(f"{node},{node % 7},{'ab'[node < 10]}\n" for node in range(60))
    graph, again = (gatecrash.load(folder(nodes_csv=text, edges_csv="0,1\n")) for text in (nodes, reversed_rows(nodes)))
    assert [graph.y[part].bincount().tolist() for part in (graph.train, graph.val, graph.test)] == [
        [20, 4],
        [10, 2],
        [20, 4],
    ]
    assert (graph.fingerprint, graph.test.tolist()) == (again.fingerprint, again.test.tolist())


@pytest.mark.parametrize(
    "nodes",
    [
        "id,x,y,split\n0,5,0,Test\n1,6,1,train\n2,7,0,\n3,8,1,valid\n",
        "id,x,y,train_mask,val_mask,test_mask\n0,5,0,0,0,1\n1,6,1,1,0,0\n2,7,0,0,0,0\n3,8,1,0,1,0\n",
    ],
)
def test_a_split_in_the_table_is_used_and_is_no_feature(folder, nodes):
    graph = gatecrash.load(folder(nodes_csv=nodes, edges_csv="0,1\n"))
    assert (graph.train.tolist(), graph.val.tolist(), graph.test.tolist(), graph.num_features) == ([1], [3], [0], 1)


def test_the_origin_gives_the_same_graph_from_anywhere(folder, monkeypatch):
    path = folder(nodes_csv=NODES, edges_csv=EDGES)
    monkeypatch.chdir(path)
    graph = gatecrash.load(".", id="ID", label="plan", ignore=["age,weight", "label"], directed=True)
    monkeypatch.chdir(path.parent)
    assert gatecrash.load(**asdict(graph.origin)).fingerprint == graph.fingerprint
    assert [column.name for column in graph.columns] == ["score", "verified"]
    assert (graph.class_names, graph.edge_weight) == (("free", "pro"), None)


def test_without_labels_every_node_is_a_test_node(folder):
    graph = gatecrash.load(folder(nodes_csv=NODES, edges_csv=EDGES), label="", ignore="label")
    assert (graph.y.tolist(), graph.test.tolist()) == ([-1] * 5, [0, 1, 2, 3, 4])


@pytest.mark.parametrize(
    ("files", "options", "why"),
    [
        ({"nodes_csv": NODES.replace("label", "state")}, {}, "--label with one of: 'plan', 'verified', 'state'"),
        ({"nodes_csv": "a,b,y\nd,d,0\ne,e,1\n", "edges_csv": "d,e\n"}, {}, "--id with one of: 'a', 'b'"),
        ({}, {"label": "fraud"}, "no column 'fraud'. It has 'id', 'age'"),
        ({}, {"ignore": ["nope"]}, "--ignore: nodes.csv has no column 'nope'"),
        ({}, {"label": "score"}, "audits classifiers"),
        ({"nodes_csv": NODES + "d,1,1,pro,true,ok\n"}, {}, "repeats 1 id: 'd'"),
        ({"nodes_csv": NODES + "f,1,1,pro,true,OK\n"}, {}, "both 'OK' and 'ok'"),
        ({"nodes_csv": NODES + "Total,150,7.5,,,\n"}, {}, "row of totals"),
        ({"nodes_csv": NODES + "f,1,1\n"}, {}, "Row 7 of nodes.csv has fewer cells than its 6 columns"),
        ({"nodes_csv": NODES + "f,1,1,5,pro,true,ok\n"}, {}, "more cells than its 6 columns"),
        ({"nodes_csv": NODES.partition("\n")[2]}, {}, "Add a header row"),
        ({"nodes_csv": NODES.encode("utf-16")}, {}, "not UTF-8"),
        ({"nodes_csv": (NODES + "\n" * 20000 + "é,1,1,pro,true,ok\n").encode("latin1")}, {}, "not utf-8"),
        ({"nodes_csv": NODES.replace(",fraud", ',"fraud', 1)}, {}, "quote in row 3 of nodes.csv is not closed"),
        ({"nodes_csv": ""}, {}, "nodes.csv is empty"),
        ({"edges_csv": "source,target\n"}, {}, "no edges in edges.csv"),
        ({"edges_csv": "source,target\n7,d\n7,e\n"}, {}, "ids that no node has: '7'"),
        ({"edges_csv": "Ends,,Values\n" + EDGES}, {}, "a row above its header"),
        ({"edges_tsv": EDGES}, {}, "which is the edge table: 'edges.csv', 'edges.tsv'"),
    ],
)
def test_bad_tables_get_one_line_that_names_the_cause(folder, files, options, why):
    with pytest.raises(gatecrash.InputError, match=re.escape(why)) as caught:
        gatecrash.load(folder(**{"nodes_csv": NODES, "edges_csv": EDGES, **files}), **options)
    assert "\n" not in str(caught.value)
