import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import typed
from report.accounts import accounts

import gatecrash
from gatecrash.data.named import NAMED


def test_train_audit_and_replay(command):
    assert command("train demo --model sage --epochs 30 --out sage.safetensors")[0] == 0
    status, table, progress = command(
        "audit --model sage.safetensors --access white-box --attack coverage,random --out run"
    )
    saved = gatecrash.load_result("run")
    assert status == 0
    assert f"at most {saved.robust_accuracy:.1%}" in table
    assert "generated graph" in table
    assert (
        "up to 4 fake nodes with features within each real column's range, in any combination, and 20 edges in all"
        in table
    )
    assert "Attacking with coverage" in progress

    assert json.loads(command("replay run --json")[1])["robust_accuracy"] == saved.robust_accuracy
    assert "made for another model" in command("replay run --model gcn")[1]
    assert command("audit --out run")[::2] == (
        2,
        "Error: run/result.json exists already. Choose another place, or ask to overwrite it.\n",
    )


def test_the_same_seed_gives_the_same_json(command):
    first, second = (json.loads(command("audit --attack pgd --access transfer --seed 5 --json")[1]) for _ in range(2))
    for run in first["runs"] + second["runs"]:
        del run["seconds"]
    assert first == second
    assert first["runs"][0]["engine"] == "traced"
    assert first["runs"][0]["settings"]["steps"] == 1000


@pytest.fixture
def on_accounts(command, monkeypatch):
    monkeypatch.setitem(NAMED, "demo", accounts)
    gatecrash.save_model(gatecrash.train("gcn", accounts(), hidden=8, epochs=40), "m.safetensors")
    return lambda line: command(f"audit --model m.safetensors --access white-box --attack random {line}")


def test_the_options_reach_the_result_and_its_command_repeats_it(command, on_accounts):
    graph = accounts()
    banned = [graph.node_ids[node] for node in graph.test if graph.y[node]][:4]
    Path("ids.txt").write_bytes("\ufeff".encode() + "\r\n".join([*banned[2:], "", ""]).encode())
    status, table, _ = on_accounts(
        f"--target {banned[0]},{banned[1]} --target-file ids.txt --target-class banned --split test --to normal "
        "--fix age=0 --fix plan=team --bound activity=-0.5: --no-target-links --one-way --threshold 0.5 --out run"
    )
    saved = gatecrash.load_result("run")
    assert status == 0
    assert (set(saved.details.ids), saved.setting.goal.to, saved.setting.model.threshold) == (set(banned), 0, 0.5)
    assert saved.runs[0].injection.features[:, :4].tolist() == [[0, 0, 0, 1]] * 4
    assert saved.runs[0].injection.features[:, 5:].min() >= -0.5
    assert saved.runs[0].injection.directed
    assert "never a target; “age” is fixed at 0; “plan” is fixed at team" in table

    again = json.loads(command(shlex.join([*saved.setting.command[1:], "--json"]))[1])
    assert again["setting"] == saved.to_dict()["setting"]
    assert again["runs"][0]["file"] == saved.to_dict()["runs"][0]["file"]
    assert "Every saved figure was reproduced" in command("replay run")[1]


def test_a_failed_gate_gives_status_1_and_still_saves(command, on_accounts):
    assert on_accounts("--min-accuracy 0.5 --min-recall normal=0.5")[0] == 0
    status, table, _ = on_accounts("--min-accuracy 0.5 --min-recall 1 --out run")
    assert status == 1
    assert "Gate failed: recall of class “normal” must be at least 100.0%" in table
    assert "Gate failed" in Path("run/report.html").read_text(encoding="utf-8")
    assert [command(f"replay run {gate}")[0] for gate in ("", "--min-accuracy 1")] == [0, 1]


def test_replay_imports_no_module_that_a_result_names(command, on_accounts):
    on_accounts("--out first")
    Path("planted.py").write_text("open('imported', 'w')")
    saved = gatecrash.load_result("first")
    setting = saved.setting.model_copy(update={"command": ("gatecrash", "audit", "--model", "planted:make")})
    replace(saved, setting=setting, victim=None).save("second")
    status, _, errors = command("replay second")
    assert (status, Path("imported").exists()) == (2, False)
    assert "--model" in errors


def test_inspect(command, graph):
    summary = json.loads(command("inspect demo --json")[1])
    assert [summary[key] for key in ("nodes", "edges", "features", "classes")] == [400, graph.num_edges, 60, 3]
    assert "in both directions" in command("inspect demo")[1]


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("audit nowhere", "Unknown graph 'nowhere'"),
        ("audit --attack nettack", "Unknown attack 'nettack'"),
        ("audit --model gnn", "Unknown model 'gnn'"),
        ("audit --access root", "Unknown access 'root'"),
        ("audit --features any", "Unknown feature domain"),
        ("audit --nodes 0", "nodes must be"),
        ("audit --edges -3", "edges must be"),
        ("audit --seed -1", "seed must be"),
        ("audit --nodes 1 --edges 401", "401 edges cannot exist"),
        ("audit --nodes many", "--nodes"),
        ("audit --nodse 3", "--nodse"),
        ("audit --model narrow.safetensors", "takes 5 features, but the graph has 60"),
        ("audit --out narrow.safetensors/run", "not a folder"),
        ("audit --target 400", "Unknown node '400'"),
        ("audit --target-file none.txt", "Cannot read none.txt"),
        ("audit --split holdout", "Unknown split"),
        ("audit --fix 3", "COLUMN=VALUE"),
        ("audit --fix age=0", "Unknown column 'age'"),
        ("audit --bound 3=1", "COLUMN=LOW:HIGH"),
        ("audit --fake-edge 1,x", "needs a number"),
        ("audit --split all --no-target-links", "Every linkable node is a target"),
        ("audit --threshold 0.3", "needs two classes"),
        ("audit --threshold 30", "above 0 and under 1"),
        ("audit --min-accuracy 80", "fraction from 0 to 1"),
        ("audit --min-recall spam=0.5", "Unknown class 'spam'"),
        ("audit --min-recall 0.5 --min-recall 1=0.6", "once for each class"),
        ("train demo --model gnn", "Unknown model 'gnn'"),
        ("train demo --out narrow.safetensors", "exists already"),
        ("replay nowhere", "Cannot read nowhere"),
    ],
)
def test_bad_input_gets_one_line_and_status_2_before_any_work(command, line, why):
    gatecrash.save_model(gatecrash.train("gcn", gatecrash.generate(50, 80, 5), epochs=1), "narrow.safetensors")
    status, output, errors = command(line)
    assert (status, output) == (2, "")
    assert why in errors
    assert errors.count("\n") == 1


def test_flip_ranks_saves_and_replays(command, graph, monkeypatch):
    monkeypatch.setitem(NAMED, "demo", lambda: replace(graph, test=graph.test[:30]))
    status, table, _ = command("flip demo --attack gradatt --out flips")
    saved = gatecrash.load_flips("flips")
    assert status == 0
    assert f"of {len(saved)} nodes ({saved.success_rate:.1%}) can be flipped" in table
    assert "Every saved figure was reproduced" in command("replay flips")[1]

    cheapest = saved.ranked()[0]
    table = command(f"flip demo --node {cheapest.node} --to {cheapest.after} --poison")[1]
    assert f"Node {cheapest.node} was flipped from class {cheapest.before} to class {cheapest.after}" in table
    assert "made for evasion" in table
    status, _, errors = command(f"flip demo --node {cheapest.node} --to {cheapest.before}")
    assert status == 2
    assert f"already takes node {cheapest.node} for class {cheapest.before}" in errors


def test_study_runs_the_grid_in_the_manual(command):
    manual = (Path(__file__).parents[2] / "docs" / "studies.md").read_text(encoding="utf-8")
    Path("grid.toml").write_text(manual.split("```toml")[1].split("```")[0].replace("[0, 1, 2]", "[0]"))
    rows = json.loads(command("study grid.toml --json")[1])
    accuracy = {(row["model"], row["attack"]): row["mean"] for row in rows if row["metric"] == "accuracy"}
    assert accuracy["gcn", "short pgd"] < accuracy["gcn", "random"]
    _, table, progress = command("study grid.toml")
    assert "4 cells, of which 4 are done" in progress
    assert f"{accuracy['gcn', 'random']:.1%}" in table


OWN_PIPELINE = """
import torch
from sklearn.linear_model import LogisticRegression
from torch_geometric.utils import scatter

import gatecrash


def with_means(data):
    data.x = torch.cat([data.x, scatter(data.x[data.edge_index[0]], data.edge_index[1], 0, len(data.x), "mean")], 1)
    return data


graph = gatecrash.load("demo")
detector = LogisticRegression().fit(with_means(graph.to_data()).x[graph.train], graph.y[graph.train])
"""


@pytest.mark.parametrize(("model", "name"), [("own_pipeline:detector", "LogisticRegression"), ("mlp", "mlp")])
def test_a_transform_runs_again_after_the_injection(command, tmp_path, monkeypatch, model, name):
    (tmp_path / "own_pipeline.py").write_text(OWN_PIPELINE)
    monkeypatch.syspath_prepend(tmp_path)
    given = f"--model {model} --transform own_pipeline:with_means --json"
    audited = command(f"audit demo {given} --attack random --access query --nodes 20 --edges 400 --out {tmp_path}/out")
    found = json.loads(audited[1])
    assert found["setting"]["model"]["name"] == f"Pipeline of {name}"
    assert found["runs"][0]["verdict"]["reached"] > 100
    assert "Every saved figure was reproduced." in json.loads(command(f"replay {tmp_path}/out {given}")[1])["notes"]


def test_controlled_nodes_are_named_by_id_or_as_the_targets(command):
    Path("owned.txt").write_text("7\n8\n")
    for option, saved in (
        ("--controlled targets", "targets"),
        ("--controlled 5 --controlled-file owned.txt", [5, 7, 8]),
    ):
        found = json.loads(
            command(f"audit --nodes 0 --edges 3 {option} --attack own-links --access white-box --json")[1]
        )
        assert found["setting"]["threat"]["controlled"] == saved


def test_a_typed_graph_is_trained_on_audited_and_replayed(command):
    torch.save(typed.shop(), "shop.pt")
    assert "rgcn on shop" in command("train shop.pt --hidden 8 --out model.safetensors")[1]
    threat = "--nodes-of review=6 --edges 12 --relation rev_wrote=1:2 --linkable user:* --fix review.0=0"
    model = "--model model.safetensors --attack pgd --access white-box"
    status, table, _ = command(f"audit shop.pt {model} {threat} --out a")
    assert (status, "6 fake nodes (6 review)" in table, "at most 2 links in “rev_wrote”" in table) == (0, True, True)
    attacked = gatecrash.load_result("a").runs[0].injection.apply(typed.shop())
    assert attacked["review"].x[200:, 0].tolist() == [0] * 6
    assert attacked["wrote"].edge_index[1].bincount()[200:].tolist() == [2] * 6
    assert "Every saved figure was reproduced" in command("replay a")[1]
    assert "TYPE=COUNT" in command("audit shop.pt --nodes-of review")[2]


def test_the_verdict_opens_the_output_and_the_runs_are_shown_on_request(command):
    line = "audit --effort quick --nodes 4 --edges 20 --min-accuracy 0.99 --fail-fast --time-limit 86400"
    (status, brief, _), (_, verbose, _) = command(line), command(f"{line} --verbose")
    assert status == 1
    assert brief.startswith("Gate failed")
    assert ("Seconds" in brief, "Seconds" in verbose) == (False, True)
    assert command("audit --fail-fast")[0] == 2
