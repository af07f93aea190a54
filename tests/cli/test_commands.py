import json

import pytest

import gatecrash
from gatecrash.cli.main import main
from gatecrash.data.named import NAMED


@pytest.fixture
def command(graph, monkeypatch, tmp_path, capsys):
    """Runs gatecrash in an empty folder, with a small graph as the demo. Gives (status, output, errors)."""
    monkeypatch.setitem(NAMED, "demo", lambda: graph)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run


def test_train_audit_and_replay(command):
    assert command("train demo --model sage --epochs 30 --out sage.safetensors")[0] == 0
    status, table, progress = command(
        "audit --model sage.safetensors --access white-box --attack coverage,random --out run"
    )
    saved = gatecrash.load_result("run")
    assert status == 0
    assert f"at most {saved.robust_accuracy:.1%}" in table
    assert "generated graph" in table
    assert "up to 4 fake nodes with features that a real node could have, and 20 edges in all" in table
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
    assert first["runs"][0]["engine"] == "incremental"
    assert first["runs"][0]["settings"]["steps"] == 1000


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
