"""An edge's ends and its direction are stated, or asked for."""

import json
import re
import shlex
from dataclasses import asdict

import networkx as nx
import pytest

import gatecrash
from gatecrash import InputError
from gatecrash.cli.main import main
from gatecrash.studies.graphs import load_graph
from gatecrash.studies.spec import GraphSpec

NODES = "id,age,label\n" + "".join(f"{node},{node}.5,{node % 2}\n" for node in range(6))
ITEMS = "item_id,price\n0,2.5\n1,9.5\n2,1.5\n"
USERS = NODES.replace("id", "user_id")


def pairs(graph):
    return graph.edge_index.T.tolist()


def advice(source, **options):
    """What each --ends in the refusal is given."""
    with pytest.raises(InputError, match="--ends") as caught:
        gatecrash.load(source, **options)
    assert "\n" not in str(caught.value)
    return [shlex.split(given)[0] for given in re.findall(r"--ends ('.*?'|\S+)", str(caught.value))]


@pytest.mark.parametrize(
    "headers",
    [
        "IDORIG,IDDEST",
        "nameOrig,nameDest",
        "payer,payee",
        "fromaddr,toaddr",
        "Sender Account,beneficiary_no",
        "tx1,tx2",
    ],
)
def test_headers_that_state_the_direction_do_so_in_either_order(folder, headers):
    for edges in (f"{headers}\n4,1\n", ",".join(headers.split(",")[::-1]) + "\n1,4\n"):
        assert pairs(gatecrash.load(folder(nodes_csv=NODES, edges_csv=edges), directed=True)) == [[4, 1]]


@pytest.mark.parametrize("headers", ["account,counterparty", '"bank, own",the other'])
def test_others_are_asked_about_and_the_advice_works(folder, headers):
    source = folder(nodes_csv=NODES, edges_csv=f"{headers}\n4,1\n")
    found = [pairs(gatecrash.load(source, directed=True, ends=ends)) for ends in advice(source, directed=True)]
    assert found == [[[4, 1]], [[1, 4]]]


@pytest.mark.parametrize(
    ("rows", "options", "matters"),
    [
        ("4,1,2\n1,4,3\n", {}, True),
        ("4,1,2\n4,1,2\n1,4,2\n", {"keep_repeats": True}, True),
        ("4,1,2\n1,4,2\n0,2,3\n", {}, False),
        ("4,1,2\n1,4,3\n", {"ignore": "weight"}, False),
    ],
)
def test_between_edges_that_go_both_ways_it_matters_only_if_the_ways_differ(folder, rows, options, matters):
    plain = folder(nodes_csv=NODES, edges_csv=f"user,friend,weight\n{rows}")
    others = {"items_csv": "item_id\nhat\n", "rates_csv": "user_id,item_id\n0,hat\n"}
    typed = folder(users_csv=USERS, knows_csv=f"user_id,friend_id,weight\n{rows}", **others)
    for source in (plain, typed):
        for ends in advice(source, **options) if matters else [()]:
            gatecrash.load(source, **options, ends=ends)


@pytest.mark.parametrize(
    "edges",
    [
        "own,other,start,end\n4,1,0,2\n",
        "own,other,from,to\n4,1,0,2\n",
        "own,other,start,end\n4,1,2024-01-01,2024-01-02\n",
        "own,other,via\n4,1,2\n",
    ],
)
def test_several_pairs_that_could_be_the_ends_are_asked_about(folder, edges):
    source = folder(nodes_csv=NODES, edges_csv=edges)
    with pytest.raises(InputError, match="--ends SOURCE,TARGET with two of: 'own', 'other', "):
        gatecrash.load(source)
    assert pairs(gatecrash.load(source, ends=("own", "other"))) == [[1, 4], [4, 1]]


def test_so_are_two_pairs_of_names(folder):
    source = folder(nodes_csv=NODES, edges_csv="source,target,payer,payee\n0,2,4,1\n")
    assert advice(source) == ["SOURCE,TARGET"]
    assert pairs(gatecrash.load(source, ignore="source,target", directed=True)) == [[4, 1]]


@pytest.mark.parametrize(
    "edges",
    [
        "source,target,start,end\n4,1,0,2\n",
        "from,to,amount,time\n4,1,0,2\n",
        "source,target,from_bank,to_bank\n4,1,0,2\n",
        "SENDER_ACCOUNT_ID,RECEIVER_ACCOUNT_ID,branch\n4,1,0\n",
        "4,1,0,2\n",
        "node_id,node_id\n4,1\n",
    ],
)
def test_what_is_clear_is_not_asked_about(folder, edges):
    assert pairs(gatecrash.load(folder(nodes_csv=NODES, edges_csv=edges), directed=True)) == [[4, 1]]


def test_typed_tables_are_asked_about_one_at_a_time(folder):
    source = folder(
        users_csv=USERS, items_csv=ITEMS, rates_csv="item_id,user_id\n1,4\n", suits_csv="item_id,user_id\n2,5\n"
    )
    rates = advice(source, directed=True)[1]
    suits = advice(source, directed=True, ends=rates)[0]
    graph = gatecrash.load(source, directed=True, ends=f"{rates},{suits}")
    assert graph.types.names.relations == (("users", "rates", "items"), ("items", "suits", "users"))


def test_a_files_name_may_state_the_direction(folder):
    source = folder(users_csv=USERS, items_csv=ITEMS)
    (source / "user_rates_item.csv").write_text("item_id,user_id\n1,4\n")
    assert gatecrash.load(source, directed=True).types.names.relations == (("users", "rates", "items"),)


@pytest.mark.parametrize("rates", ["user_id,item_id,start,end\n4,1,0,2\n", "user_id,item_id,src_user\n4,1,0\n"])
def test_several_pairs_in_a_typed_table(folder, rates):
    source = folder(users_csv=USERS, items_csv=ITEMS, rates_csv=rates)
    with pytest.raises(InputError, match=r"two of: 'rates\.user_id', 'rates\.item_id'"):
        gatecrash.load(source)
    data = gatecrash.load(source, ends="rates.user_id,rates.item_id").to_data()
    assert data["users", "rates", "items"].edge_index.tolist() == [[4], [1]]


def test_ends_that_cannot_be_honoured_are_refused(folder):
    source = folder(nodes_csv=NODES, edges_csv="own,other\n4,1\n")
    for ends, why in [("own", "two columns"), ("own,own", "another target"), ("own,nope", "has 'own', 'other'")]:
        with pytest.raises(InputError, match=why):
            gatecrash.load(source, ends=ends)
    for other in ("demo", nx.path_graph(3), gatecrash.load(source).to_data()):
        with pytest.raises(InputError, match="--ends"):
            gatecrash.load(other, ends="own,other")


def test_the_origin_a_study_and_a_store_repeat_the_ends(folder, tmp_path, capsys):
    source = str(folder(nodes_csv=NODES, edges_csv="own,other\n4,1\n"))
    graph = gatecrash.load(source, directed=True, ends="other, own")
    with pytest.raises(SystemExit, match="0"):
        main(["convert", source, str(tmp_path / "store"), "--directed", "--ends", "other,own", "--json"])
    assert json.loads(capsys.readouterr().out)["fingerprint"] == graph.fingerprint
    studied = load_graph(GraphSpec(source=source, directed=True, ends=["other", "own"]))
    assert pairs(graph) == pairs(gatecrash.load(**asdict(graph.origin))) == pairs(studied) == [[1, 4]]
