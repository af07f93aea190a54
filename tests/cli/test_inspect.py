import json

import pytest

from gatecrash.cli.main import main

NODES = "user,age,email,plan,state\na,1,a@x,free,[bold]ok\nb,,b@x,pro,\x1b[2Jbad\nc,3,c@x,pro,[bold]ok\nd,4,d@x,free,\n"
EDGES = "source,target,weight\na,b,1\na,b,2\nc,c,1\nb,c,1\nc,ghost,1\n"


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    """Runs inspect on a small, untidy export. Gives (status, output, errors)."""
    (tmp_path / "nodes.csv").write_text(NODES)
    (tmp_path / "edges.csv").write_text(EDGES)
    monkeypatch.setenv("COLUMNS", "200")

    def run(options):
        with pytest.raises(SystemExit) as stop:
            main(["inspect", str(tmp_path), "--allow-unknown-ids", *options.split()])
        return stop.value.code, *capsys.readouterr()

    return run


def test_it_tells_what_was_read_and_done(inspect):
    status, output, _ = inspect("--label state --ignore email")
    assert status == 0
    for fact in (
        "4 (1 isolated, 1 unlabelled)",
        "2, in both directions; 0 self-loops; weighted",
        "age, plan (2 categories)",
        "Ignored, as asked: 'email'",
        "'age' of nodes.csv has 1 empty cell",
        "Dropped 1 edge to 1 unknown id",
        "Dropped 1 self-loop",
        "Merged 1 repeated edge",
        "Added the reverse of 2 edges",
        "No split was given",
    ):
        assert fact in output


def test_class_names_are_shown_as_text(inspect):
    assert r"2 (\x1b[2Jbad: 1, [bold]ok: 2)" in inspect("--label state")[1]


def test_json(inspect):
    summary = json.loads(inspect("--id user --label state --directed --json")[1])
    assert [summary[key] for key in ("nodes", "edges", "features", "classes", "both_directions")] == [4, 2, 3, 2, False]
    assert summary["columns"][1] == {"name": "plan", "start": 1, "stop": 3, "categories": ["free", "pro"]}
    assert any("'email' of nodes.csv was left out" in note for note in summary["notes"])


def test_an_ambiguous_label_lists_the_candidates(inspect):
    status, output, errors = inspect("")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert "Pass --label with one of: 'plan', 'state'" in errors
