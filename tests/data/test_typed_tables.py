"""A folder with a table for each type gives the HeteroData that its owner would build."""

import json
from dataclasses import replace

import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

import gatecrash
from gatecrash import InputError
from gatecrash.cli.main import main
from gatecrash.core.graph import limits
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.metrics.summary import summarise

SHOP = {
    "items.csv": "item_id,price\n1,9.5\n0,2.5\n",
    "users.csv": "user_id,age,score,fraud\n0,30,0.5,0\n1,40,1.5,1\n2,50,2.5,\n",
    "follows.csv": "src_user,dst_user\n0,1\n",
    "rates.csv": "user_id,item_id,stars\n0,0,5\n1,1,3\n2,0,4\n",
}
SMALL = {name: text for name, text in SHOP.items() if name != "follows.csv"}
APART = {
    "items.csv": "id,price\nb,9.5\na,2.5\n",
    "users.csv": "id,age,score,fraud\nu0,30,0.5,0\nu1,40,1.5,1\nu2,50,2.5,\n",
    "edges.csv": "source,target,type,stars\nu0,u1,follows,\nu0,a,rates,5\nu1,b,rates,3\nu2,a,rates,4\n",
}
NEO4J = {
    "a.csv": ":ID(items),price:float,:LABEL\n1,9.5,Item\n0,2.5,Item\n",
    "b.csv": "key:ID(users),age:int,score,fraud,:LABEL\n0,30,0.5,0,User\n1,40,1.5,1,User\n2,50,2.5,,User\n",
    "c.csv": ":START_ID(users),:END_ID(users),:TYPE\n0,1,follows\n",
    "d.csv": "0,0,5,rates\n1,1,3,rates\n2,0,4,rates\n",
    "d_header.csv": ":START_ID(users),:END_ID(items),stars:int,:TYPE\n",
}
ONE_TABLE = {
    "nodes.csv": "id,type,price,age,score,fraud\nb,items,9.5,,,\na,items,2.5,,,\n"
    "u0,users,,30,0.5,0\nu1,users,,40,1.5,1\nu2,users,,50,2.5,\n",
    "edges.csv": APART["edges.csv"],
}


def changed(files, *dropped, **added):
    kept = {name: text for name, text in files.items() if name not in dropped}
    return kept | {f"{name}.csv": text for name, text in added.items()}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for name, text in SHOP.items():
        (folder / name).write_text(text)
    return gatecrash.load(folder)


@pytest.fixture
def load(tmp_path):
    def load(files, **options):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return gatecrash.load(tmp_path, **options)

    return load


def shop():
    data = HeteroData()
    data["items"].x = torch.tensor([[2.5], [9.5]])
    data["users"].x, data["users"].y = torch.tensor([[30, 0.5], [40, 1.5], [50, 2.5]]), torch.tensor([0, 1, -1])
    data["users", "follows", "users"].edge_index = torch.tensor([[0], [1]])
    data["users", "rates", "items"].edge_index = torch.tensor([[0, 1, 2], [0, 1, 0]])
    data["users", "rates", "items"].edge_attr = torch.tensor([[5.0], [3], [4]])
    return data


def assert_is(graph, data):
    assert graph.types.names == as_graph(data).types.names
    assert graph.fingerprint == as_graph(data).fingerprint


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (APART, {"label": "fraud"}),
        (NEO4J, {}),
        (ONE_TABLE, {"label": "users.fraud"}),
        (changed(SHOP, "rates.csv", user_rates_item="source,target,stars\n0,0,5\n1,1,3\n2,0,4\n"), {}),
        (
            changed(
                SHOP, follows="from,from_type,to,to_type\n0,user,1,user\n", items="id,price,age\n1,9.5,1\n0,2.5,2\n"
            ),
            {"ignore": "items.age"},
        ),
        (changed(APART, "edges.csv", follows="u0,u1\n", rates="source,target,stars\nu0,a,5\nu1,b,3\nu2,a,4\n"), {}),
        (
            changed(
                SHOP,
                "users.csv",
                users_with_fraud="user_id,age,score,fraud,labels\n0,30,0.5,0,users\n1,40,1.5,1,users\n",
                users_without_fraud="user_id,score,age,labels\n2,2.5,50,new_users\n",
            ),
            {},
        ),
    ],
)
def test_each_way_to_export_a_shop_gives_what_to_undirected_does(load, files, options):
    assert_is(load(files, **options), ToUndirected()(shop()))


def test_ids_columns_and_the_split_belong_to_their_types(graph):
    assert_is(graph, ToUndirected()(shop()))
    assert graph.node_ids == ("0", "1", "2", "0", "1")
    assert [[column.name for column in each.columns] for each in graph.types.nodes] == [["age", "score"], ["price"]]
    assert (graph.columns, sorted([*graph.train, *graph.val, *graph.test])) == ((), [0, 1])


def test_directed_adds_nothing(load):
    assert_is(load(SHOP, directed=True, ends="user_id,item_id"), shop())


@pytest.mark.parametrize("name", ["rev_rates", "rated_by"])
def test_a_reverse_that_is_there_is_not_doubled(load, name):
    types = load(changed(SMALL, **{name: "item_id,user_id\n0,0\n1,1\n0,2\n"})).types
    assert {each.name: types.relations[each.reverse].name for each in types.relations} == {
        "rates": name,
        name: "rates",
    }


def test_a_type_may_have_no_features_and_a_graph_no_labels(load):
    graph = load(changed(SMALL, items="item_id\n1\n0\n"), label="users.")
    assert ("x" in graph.to_data()["items"], graph.test.tolist()) == (False, [0, 1, 2])


def test_one_node_table_and_one_edge_table_stay_a_plain_graph(load):
    assert load(ONE_TABLE, label="fraud").types is None


def test_so_do_their_parts(load):
    files = changed({}, nodes_part1="id,age\n0,1.5\n", nodes_part2="id,age\n1,2.5\n", edges="source,target\n0,1\n")
    graph = load(files)
    assert (graph.types, graph.x.tolist()) == (None, [[1.5], [2.5]])


def test_with_one_node_type_columns_can_be_ordered(load):
    graph = load(changed(SHOP, "items.csv", "rates.csv", blocks="source,target\n1,2\n"), columns=["score"])
    assert graph.to_data()["users"].x.tolist() == [[0.5], [1.5], [2.5]]
    assert graph.columns == graph.types.nodes[0].columns


@pytest.mark.parametrize(
    ("files", "options", "why"),
    [
        (changed(SMALL, rates="source,target\n2,0\n"), {}, "'0', which is an id in both 'items' and 'users'"),
        (changed(SMALL, rates="who,what,stars\n0,0,5\n"), {}, "whether rates.csv holds nodes or edges"),
        (changed(SMALL, rates="user_id,item_id\n0,0\n0,2\n"), {}, "no node has: '2'. The nodes' ids are '0', '1'\\."),
        (changed(SMALL, rates="user_id,item_id,type\n0,0,buys\n1,0,Buys\n"), {}, "Spell each type one way"),
        (changed(SMALL, items="item_id,fraud\n1,0\n0,1\n"), {"label": "fraud"}, "'items.fraud', 'users.fraud'"),
        (changed(SMALL, rev_rates="item_id,user_id\n0,0\n"), {}, "does not hold just the edges of 'rates'"),
        (changed(SMALL, scores="user_id,risk\n0,1.5\n"), {}, "No edge names a node of scores.csv"),
        (changed(SMALL, "rates.csv", edges=SHOP["rates.csv"], edges_old=SHOP["rates.csv"]), {}, "which is the edge"),
        (SMALL, {"ignore": "items.age"}, "--ignore: no table"),
    ],
)
def test_what_is_unclear_gets_one_line_that_names_the_cause(load, files, options, why):
    with pytest.raises(InputError, match=why) as caught:
        load(files, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("option", "value"), [("columns", ["age"]), ("protocol", "grb")])
def test_options_for_one_type_are_refused_by_name(graph, option, value):
    with pytest.raises(InputError, match=f"takes no --{option}"):
        gatecrash.load(graph, **{option: value})


def test_the_limit_on_values_counts_the_padding(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FEATURE_VALUES", 19)
    with pytest.raises(InputError, match=r"padded to the widest \(5 rows of 4\)"):
        load(SMALL)


def test_a_store_carries_the_types(graph, tmp_path):
    stored = gatecrash.convert(graph.origin.source, tmp_path / "store")
    assert (stored.types, stored.node_ids) == (graph.types, graph.node_ids)
    assert stored.edge_type.equal(graph.edge_type)
    assert replace(summarise(stored), name=graph.name) == summarise(graph)

    manifest = json.loads((tmp_path / "store" / "store.json").read_text())
    manifest["types"]["relations"][0]["target"] = 1
    (tmp_path / "store" / "store.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"damaged.*other types"):
        gatecrash.load(tmp_path / "store")


def test_inspect_draws_the_schema(graph, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", graph.origin.source])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"users age, score 3 2 2", "items price 2 1 no"} <= set(lines)
    assert [line for line in lines if "->" in line] == [
        "users -follows-> users itself 1 0 to 1 0 to 1",
        "users -rates-> items rev_rates 3 1 1 to 2",
    ]
