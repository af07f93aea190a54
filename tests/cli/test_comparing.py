import json

import numpy as np
import pytest
import scipy.sparse

import gatecrash
from gatecrash.data import grb


def test_the_protocol_is_the_librarys_and_is_replayed(command):
    status, table, _ = command(
        "audit --protocol grb-hard --nodes 3 --max-degree 7 --attack random --access white-box --out r"
    )
    assert status == 0
    assert "under the protocol grb-hard" in table
    saved, graph = gatecrash.load_result("r"), gatecrash.load("demo", protocol="grb-hard")
    assert saved.setting.threat.to_threat() == grb.threat(graph, 3, 7)
    assert saved.setting.goal.targets == tuple(graph.test)
    assert saved.victim.convs[0].bias.equal(gatecrash.train("gcn", graph, inductive=True).convs[0].bias)
    assert "Every saved figure was reproduced" in command("replay r")[1]
    assert "Every saved figure was reproduced" in command("replay r --model gcn")[1]
    assert gatecrash.replay("r").robust_accuracy == saved.robust_accuracy


def test_a_model_and_a_graph_must_agree_on_the_protocol(command):
    command("train demo --protocol grb --epochs 3 --out grb.safetensors")
    command("train demo --epochs 3 --out plain.safetensors")
    inductive = gatecrash.train("gcn", gatecrash.load("demo", protocol="grb"), epochs=3, inductive=True)
    assert gatecrash.load_model("grb.safetensors").convs[0].lin.weight.equal(inductive.convs[0].lin.weight)
    assert command("audit --protocol grb-easy --model grb.safetensors --attack random --access white-box")[0] == 0
    assert "trained under GRB's protocol" in command("audit --model grb.safetensors")[2]
    assert "trained without GRB's protocol" in command("audit --protocol grb --model plain.safetensors")[2]


def test_an_attacked_adjacency_matrix_is_judged(command, graph):
    pairs = np.hstack([graph.edge_index, [[400, 5, 400, 9], [5, 400, 9, 400]]])
    scipy.sparse.save_npz("adj.npz", scipy.sparse.coo_matrix((np.ones(pairs.shape[1]), tuple(pairs))))
    np.save("x.npy", graph.x[:1])
    given = "audit --injection adj.npz --injection-features x.npy"
    status, output, _ = command(f"{given} --out r --json")
    assert (status, json.loads(output)["runs"][0]["attack"]) == (0, "external")
    assert gatecrash.load_result("r").runs[0].injection.edges.tolist() == [[400, 400], [5, 9]]
    assert command(f"{given} --max-degree 1")[::2] == (2, "Error: Fake node 0 has 2 edges, but max_degree is 1.\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--protocol ogb", "Unknown protocol"),
        ("--protocol grb --edges 9", "--max-degree in place of --edges"),
        ("--protocol grb --poison", "never sees a fake node"),
        ("--injection a.npz --attack pgd", "no attack runs"),
        ("--injection-features a.npy", "goes with --injection"),
        ("--injection a.npz", "a.npz is not a file"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, cause, command):
    status, _, errors = command(f"audit {options}")
    assert status == 2
    assert cause in errors
