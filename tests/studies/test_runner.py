import csv
import statistics
from dataclasses import replace

import pytest
from scipy import stats

import gatecrash
from gatecrash import InputError
from gatecrash.data.named import NAMED
from gatecrash.studies import audit_cell, flip_cell, papers
from gatecrash.studies.runner import run_study
from gatecrash.studies.spec import Study

GRID = """
graphs = ["demo"]
models = [{ kind = "gcn", hidden = 8, epochs = 20 }]
attacks = ["random", { attack = "pgd", steps = 10, step_size = 0.2 }]
budgets = [{ nodes = 8, edges = 30, features = "box" }]
access = ["white-box"]
seeds = [0, 1, 2]
"""


@pytest.fixture
def study(graph, monkeypatch, tmp_path):
    """Runs a study's text with a small demo graph. `study.ran` lists the cells that were really computed."""
    monkeypatch.setitem(NAMED, "demo", lambda: graph)
    real = audit_cell.run

    def counted(cell, workshop):
        if len(run.ran) == run.dies_after:
            raise KeyboardInterrupt
        run.ran.append((cell.attack.attack, cell.seed))
        return real(cell, workshop)

    def run(text, out="out"):
        run.ran = []
        (tmp_path / "grid.toml").write_text(text)
        run_study(tmp_path / "grid.toml", tmp_path / out)
        rows = csv.DictReader((tmp_path / out / "summary.csv").read_text(encoding="utf-8-sig").splitlines())
        return [row for row in rows if "seconds" not in row["metric"]]

    run.dies_after = None
    monkeypatch.setattr(audit_cell, "run", counted)
    return run


def test_the_summary_has_the_mean_and_interval_of_direct_audits(study, graph):
    threat = gatecrash.Threat(8, 30, features="box")
    direct = [
        gatecrash.audit(
            gatecrash.train("gcn", graph, seed, hidden=8, epochs=20),
            graph,
            threat,
            access="white-box",
            attacks="random",
            seed=seed,
        )
        .runs[0]
        .accuracy
        for seed in range(3)
    ]
    (row,) = (row for row in study(GRID) if (row["attack"], row["metric"]) == ("random", "accuracy"))
    expected = statistics.mean(direct), *stats.ttest_1samp(direct, 0).confidence_interval()
    assert [float(row[key]) for key in ("mean", "low", "high")] == pytest.approx(expected)


def test_a_killed_study_resumes_and_loses_nothing(study):
    study.dies_after = 4
    with pytest.raises(KeyboardInterrupt):
        study(GRID)
    study.dies_after = None
    resumed = study(GRID)
    assert study.ran == [("random", 2), ("pgd", 2)]
    assert resumed == study(GRID, out="fresh")


def test_only_cells_whose_settings_changed_run_again(study, graph, monkeypatch):
    study(GRID)
    study(GRID.replace("steps = 10", "steps = 11"))
    assert study.ran == [("pgd", 0), ("pgd", 1), ("pgd", 2)]
    monkeypatch.setitem(NAMED, "demo", lambda: replace(graph, test=graph.test[1:]))
    study(GRID)
    assert len(study.ran) == 6


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("seeds", "seedz", "Unknown key 'seedz'.*Did you mean 'seeds'"),
        ("graphs", "grahps", "Unknown key 'grahps'"),
        ("hidden", "hiden", "Unknown key 'hiden' in models"),
        ("edges =", "edgs =", "Unknown key 'edgs' in budgets"),
        ("step_size", "stepsize", "Unknown key 'stepsize' in the attack pgd"),
        ("steps = 10", 'steps = "many"', "steps of the attack pgd"),
        ('"pgd"', '"pdg"', "Unknown attack 'pdg'"),
        ('"gcn"', '"gnn"', "Unknown model 'gnn'"),
        ("edges = 30", "edges = 30000", "cannot exist"),
        ("[0, 1, 2]", "[0, 1,", "Cannot read"),
    ],
)
def test_a_mistake_is_named_before_any_cell_runs(study, old, new, why):
    with pytest.raises(InputError, match=why):
        study(GRID.replace(old, new))
    assert study.ran == []


def test_a_users_own_summary_is_not_overwritten(study, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        study(GRID)


def test_held_out_pairs_are_a_tenth_and_never_trained_on(graph, model):
    training, held_out = (
        set(zip(pairs.nodes, pairs.to, strict=True)) for pairs in flip_cell.split_pairs(model, graph, 0)
    )
    right = (model(graph.x, graph.edge_index).argmax(1) == graph.y).nonzero()[:, 0].tolist()
    every = {(node, to) for node in right if node not in graph.train for to in range(3) if to != graph.y[node]}
    assert training | held_out == every
    assert len(held_out) == len(every) - len(training) == round(len(every) / 10)


def test_the_packaged_study_draws_every_table_and_figure(graph, monkeypatch, tmp_path):
    for name in ("cora", "citeseer", "polblogs"):
        monkeypatch.setitem(NAMED, name, lambda: graph)
    assert papers.packaged_study("fake-nodes").grid[1].pairs >= 100
    content = papers.packaged_study("fake-nodes", quick=True).model_dump()
    for grid in content["grid"]:
        grid["pairs"] = 2
        for model in (*grid["models"], *grid["judged_on"]):
            model["epochs"] = 10
        for attack in grid["attacks"]:
            attack.update({"steps": 2} if attack.get("steps") else {})
    monkeypatch.setattr(papers, "packaged_study", lambda *_, **__: Study.model_validate(content))

    outcomes, page = papers.reproduce("fake-nodes", tmp_path)
    ours = next(o.figures["success_rate"] for o in outcomes if o.cell.attack.attack == "gradatt")
    assert f"| gradatt | {100 * ours:.1f} (30.08) |" in page
    assert "| No attack |" in page
    assert len([path for path in tmp_path.glob("*.png") if path.read_bytes().startswith(b"\x89PNG")]) == 7
