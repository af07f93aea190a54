"""Columns that are not what they seem: a saved index, an edge's copy of a class, and several labels."""

import re

import pytest

import gatecrash
from gatecrash import InputError
from gatecrash.data.text.cells import Cells
from gatecrash.data.text.labels import read_classes

USERS = "id,age,label\n0,1.5,0\n1,2.5,1\n2,3.5,0\n"
FOLDERS = {
    "plain": {"nodes.csv": USERS, "edges.csv": "own,other,amount\n2,0,7\n1,2,8\n"},
    "features apart": {
        "classes.csv": "tx_id,label\n0,0\n1,1\n",
        "features.csv": "tx_id,age\n0,1.5\n1,2.5\n2,3.5\n",
        "edges.csv": "source,target\n2,0\n1,2\n",
    },
    "typed": {
        "users.csv": USERS,
        "items.csv": "item_id,price\n0,2.5\n1,9.5\n",
        "rates.csv": "user_id,item_id,stars\n2,0,5\n1,1,3\n",
    },
}


def with_index(text, header):
    first, *rows = text.splitlines()
    numbers = (f"{len(rows) - 1 - place}," * (header.count(",") + 1) for place in range(len(rows)))
    return "\n".join([f"{header},{first}", *map(str.__add__, numbers, rows, strict=False)])


@pytest.mark.parametrize(
    ("kind", "header"),
    [
        *(("plain", header) for header in ("Unnamed: 0.1,Unnamed: 0", "level_0,index", "level_0,level_1")),
        *((kind, header) for kind in FOLDERS for header in ("", "__index_level_0__")),
    ],
)
def test_a_saved_index_changes_nothing(folder, kind, header):
    clean, indexed = folder(), folder()
    for name, text in FOLDERS[kind].items():
        (clean / name).write_text(text)
        (indexed / name).write_text(with_index(text, header))
    assert gatecrash.load(indexed).fingerprint == gatecrash.load(clean).fingerprint


@pytest.mark.parametrize("edges", [",0,1\n0,2,1\n", "level_0,level_1,weight\n2,1,0.5\n"])
def test_ends_that_pandas_named(folder, edges):
    assert gatecrash.load(folder(nodes_csv=USERS, edges_csv=edges), directed=True).edge_index.tolist() == [[2], [1]]


@pytest.mark.parametrize("edges", [",own,other,amount\n0,2,1.0,5\n", ",payer,payee,note\n0,2,1.0,a\n"])
def test_an_index_never_stands_in_for_an_end_whose_ids_are_unknown(folder, edges):
    with pytest.raises(InputError, match="writes the ids as decimals"):
        gatecrash.load(folder(nodes_csv=USERS, edges_csv=edges))


def is_fraud(node):
    return int(node % 4 == 0)


LINKS = [(source, (7 * source + step) % 30) for source in range(30) for step in (1, 2)]
ACCOUNTS = "id,age,label\n" + "".join(f"{node},{node % 7}.5,{is_fraud(node)}\n" for node in range(30))


def edges_with(header, value, ends="source,target", links=LINKS):
    rows = (f"{s},{t},{(s + t) % 9},{value(is_fraud(s), is_fraud(t))}\n" for s, t in links)
    return f"{ends},amount,{header}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("flag", lambda source, _: source),
        ("kind", lambda _, target: ["client", "mule"][target]),
        ("alert", lambda source, target: source or target),
        ("alike", lambda source, target: source == target),
        ("loss", lambda source, _: "5" * source),
        ("weight", lambda _, target: 1 + target),
    ],
)
def test_an_edge_column_that_gives_a_class_away_is_left_out(folder, header, value):
    graph = gatecrash.load(folder(nodes_csv=ACCOUNTS, edges_csv=edges_with(header, value)))
    assert (graph.edge_attr.shape[1], graph.edge_weight) == (1, None)
    assert f"Column '{header}' of edges.csv was left out: it gives the class away." in graph.notes


def test_so_it_is_in_a_relation(folder):
    items = "item_id\n" + "".join(f"{item}\n" for item in range(30))
    rates = edges_with("flag", lambda user, _: user, "user_id,item_id")
    assert gatecrash.load(folder(users_csv=ACCOUNTS, items_csv=items, rates_csv=rates)).edge_attr.shape[1] == 1


def test_many_edges_of_a_few_nodes_show_no_pattern(folder):
    edges = edges_with("flag", lambda source, _: source, links=[(s, t) for s in (0, 1) for t in range(2, 30)])
    assert gatecrash.load(folder(nodes_csv=ACCOUNTS, edges_csv=edges)).edge_attr.shape[1] == 2


@pytest.mark.parametrize(
    "cells",
    [
        ["red|green", "red", "blue"],
        ["red, green", "red, pink", "pink"],
        ["['red', 'green']", "['red']", "[]"],
        ["['red' 'green']", "['red']", "['blue']"],
        ["1 3", "3", "2"],
        ["[1, 1]", "[0, 1]", "[1, 0]"],
        ["User;Banned;New", "User;Banned", "User"],
    ],
)
def test_several_labels_are_refused(cells):
    with pytest.raises(InputError, match=f"several labels, as in {re.escape(repr(cells[0]))}"):
        read_classes(Cells.of(cells), "label", [])


@pytest.mark.parametrize(
    "cells",
    [
        ["Food, Drink", "Toys"],
        ["User;Banned", "User"],
        ["[1, 0, 0]", "[0, 0, 1]"],
        ["Case Based", "Rule Based", "Theory"],
    ],
)
def test_one_label_may_look_like_a_list(cells):
    assert len(read_classes(Cells.of(cells), "label", [])[1]) == len(cells)
