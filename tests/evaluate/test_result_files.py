import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import UserStyle

import gatecrash
from gatecrash import InputError, Threat
from gatecrash.attacks import GradientAttack
from gatecrash.evaluate.audit.result import describe

STORED = Path(__file__).parent / "stored"
VIEWS = ("report.html", "targets.csv", "fake-nodes.csv", "fake-edges.csv")


def quick_audit(model, graph, seed=0):
    threat = Threat(4, 12, max_degree=3, linkable=range(300), directed=True)
    attacks = {"../quick pgd": GradientAttack(steps=10, step_size=0.2)}
    return gatecrash.audit(
        model, graph, threat, goal=gatecrash.Goal(to=1), access="white-box", attacks=attacks, seed=seed
    )


@pytest.fixture(scope="module")
def result(graph, model):
    return quick_audit(model, graph)


def test_a_saved_result_opens_whole_and_replays(result, graph, tmp_path):
    result.save(tmp_path)
    assert gatecrash.load_result(tmp_path).to_dict() == result.to_dict()
    again = gatecrash.replay(tmp_path, graph=graph)
    assert [run.verdict for run in again.runs] == [run.verdict for run in result.runs]
    assert again.notes == ("Every saved figure was reproduced.",)


@pytest.mark.parametrize("folder", sorted(STORED.glob("result-*")), ids=lambda folder: folder.name)
def test_every_released_format_still_opens(folder):
    stored = json.loads((folder / "result.json").read_text())
    graph = gatecrash.Graph(**{k: torch.tensor(v) for k, v in json.loads((STORED / "graph.json").read_text()).items()})
    again = gatecrash.replay(folder, graph=graph)
    assert again.robust_accuracy == stored["robust_accuracy"] < stored["clean_accuracy"] == again.clean_accuracy


def test_replay_on_another_model_says_so(result, graph):
    again = gatecrash.replay(result, UserStyle(graph.num_features, graph.num_classes), graph)
    assert again.clean_accuracy != result.clean_accuracy
    assert "another model" in again.notes[0]


def test_replay_refuses_another_graph_and_asks_for_what_was_not_saved(result, graph):
    with pytest.raises(InputError, match="not the graph that was audited"):
        gatecrash.replay(result, graph=replace(graph, x=graph.x.flip(0)))
    with pytest.raises(InputError, match="graph of your own"):
        gatecrash.replay(result)
    with pytest.raises(InputError, match="not a built-in model"):
        gatecrash.replay(replace(result, victim=None), graph=graph)


def test_replay_checks_the_threat_again(result, graph, tmp_path):
    result.save(tmp_path)
    (path,) = tmp_path.glob("white-box*")
    result.injection.with_features(result.injection.features + 5).save(path, overwrite=True)
    with pytest.raises(gatecrash.InvalidInjectionError, match="out of range"):
        gatecrash.replay(tmp_path, graph=graph)


def test_overwriting_needs_asking_and_spares_other_files(result, graph, model, tmp_path):
    result.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    newer = quick_audit(model, graph, seed=1)
    with pytest.raises(InputError, match="exists already"):
        newer.save(tmp_path)
    newer.save(tmp_path, overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {
        "notes.txt",
        "result.json",
        *VIEWS,
        *describe(newer, tmp_path)[1],
    }


@pytest.mark.parametrize("name", VIEWS)
def test_a_users_file_with_the_name_of_a_view_is_not_replaced(result, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} exists already"):
        result.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_loaded_result_saves_the_same_files_without_its_graph(result, tmp_path):
    result.save(tmp_path / "first")
    gatecrash.load_result(tmp_path / "first").save(tmp_path / "second")
    first, second = ({p.name: p.read_bytes() for p in (tmp_path / name).iterdir()} for name in ("first", "second"))
    assert first == second


def test_an_interrupted_overwrite_leaves_the_old_result_whole(result, graph, model, tmp_path, monkeypatch):
    result.save(tmp_path)
    rename, report = Path.replace, (tmp_path / "report.html").read_bytes()

    def fail_at_the_end(draft, path):
        if path.name == "result.json":
            raise OSError(28, "No space left on device")
        return rename(draft, path)

    monkeypatch.setattr(Path, "replace", fail_at_the_end)
    with pytest.raises(InputError, match="No space left"):
        quick_audit(model, graph, seed=1).save(tmp_path, overwrite=True)
    assert gatecrash.load_result(tmp_path).to_dict() == result.to_dict()
    assert (tmp_path / "report.html").read_bytes() == report
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (lambda record: record.update(version=99), "Upgrade gatecrash"),
        (lambda record: record.pop("format"), "not a gatecrash result"),
        (lambda record: record.pop("setting"), "damaged at setting"),
        (lambda record: record["runs"][0].update(file="../other.safetensors"), "damaged at runs.0.file"),
        (lambda record: record["runs"][0].update(file="gone.safetensors"), "Cannot read"),
        (lambda record: record.update(details_file="../details-0.json"), "damaged at details_file"),
        (lambda record: record["findings"][0].update(run=9), "a run that is not there"),
    ],
)
def test_a_damaged_result_is_refused(result, tmp_path, edit, why):
    result.save(tmp_path)
    record = result.to_dict()
    edit(record)
    (tmp_path / "result.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=why):
        gatecrash.load_result(tmp_path)
