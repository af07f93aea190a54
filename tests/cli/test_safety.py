"""No work is lost, nothing private is written, and status 1 means a failed gate."""

import io
import json
import os
import shutil
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric import nn as gnn

import gatecrash
from gatecrash.attacks import ATTACKS, QUERY_ATTACKS, QueryAttack
from gatecrash.attacks.trials import constraint_search
from gatecrash.evaluate.audit.curve import Judged
from gatecrash.evaluate.harden import selection
from gatecrash.evaluate.journal import journalling

QUICK = "--attack random --access white-box"
MODELS = """
import sys
from torch_geometric.nn import GCN

def plain():
    return GCN(60, 8, 2, 3)

def constant():
    model = plain()
    model.convs[-1].bias.data[0] = 50
    return model

def leaves():
    sys.exit(1)

class Picky(GCN):
    def forward(self, x, edge_index):
        if (x != x.round()).any() and len(x) == 407:
            raise ValueError("a fraction")
        return super().forward(x, edge_index)

def picky():
    return Picky(60, 8, 2, 3)

class Matrix(GCN):
    def forward(self, x, adj):
        return super().forward(x, adj)

def matrix():
    return Matrix(60, 8, 2, 3)
"""


@pytest.fixture
def own(command, tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text(MODELS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_models", None)


@pytest.fixture
def export(command, graph):
    Path("export").mkdir()
    rows = [f"ünï✓{n},{graph.y[n]},PRIVATE {n} said,{graph.y[n] + n % 7 / 9},{n % 5}" for n in range(graph.num_nodes)]
    Path("export/nodes.csv").write_text("\n".join(["id,label,comment,score,posts", *rows]), encoding="utf-8")
    links = [f"ünï✓{u},ünï✓{v}" for u, v in graph.edge_index.T.tolist()]
    Path("export/edges.csv").write_text("\n".join(["source,target", *links, "ünï✓1,STRANGER"]), encoding="utf-8")
    return f"{Path('export').resolve()} --ignore comment"


@pytest.fixture
def token_stages(token_attacks, monkeypatch):
    """Also the attack by queries, the trials and the screening of candidates barely run."""
    monkeypatch.setitem(QUERY_ATTACKS, "query", QueryAttack(queries=4, opening=ATTACKS["coverage"]))
    monkeypatch.setattr(selection, "SCREENING", ATTACKS["coverage"])
    monkeypatch.setattr(constraint_search, "STEPS", 2)


def interrupt_after(monkeypatch, runs):
    calls, verdict = count(1), Judged.__call__

    def interrupted(pool, injection):
        if next(calls) == runs + 1:
            raise KeyboardInterrupt
        return verdict(pool, injection)

    monkeypatch.setattr(Judged, "__call__", interrupted)


def timeless(path):
    return json.loads(Path(path).read_text(), object_hook=lambda o: {k: v for k, v in o.items() if "seconds" not in k})


@pytest.mark.parametrize(
    ("line", "file", "stops"),
    [
        ("audit --nodes 3 --edges 6 --access white-box --access query", "result.json", (5, 8)),
        ("harden demo --nodes 2 --edges 2 --epochs 10 --candidate gcn+coverage", "hardening.json", (9,)),
    ],
)
@pytest.mark.usefixtures("token_stages", "short_pricing")
def test_an_interrupted_run_says_what_it_found_and_resumes_to_the_same_result(
    command, monkeypatch, request, line, file, stops
):
    if line.startswith("harden"):
        # The other case resumes every stage of the suite, which hardening only repeats for each model.
        for shortcut in ("one_restart", "no_scouts", "no_manners"):
            request.getfixturevalue(shortcut)
    _, _, unbroken = command(f"{line} --out whole")
    attacks = 0
    for runs in stops:
        with monkeypatch.context() as patch:
            interrupt_after(patch, runs)
            status, printed, said = command(f"{line} --out broken")
        assert (status, "Incomplete" in printed, "%" in printed, "again to resume" in said) == (2, True, True, True)
        assert not Path("broken", file).exists()
        attacks += said.count("Attacking")

    status, _, said = command(f"{line} --out broken")
    assert (status, "Resuming" in said, "Training" in said) == (0, True, False)
    assert attacks + said.count("Attacking") <= unbroken.count("Attacking")
    assert timeless(f"broken/{file}") == timeless(f"whole/{file}")
    assert sorted(os.listdir("broken")) == sorted(os.listdir("whole"))


def test_unfinished_work_is_not_used_for_another_threat(command, monkeypatch):
    with monkeypatch.context() as patch:
        interrupt_after(patch, 0)
        command(f"audit {QUICK} --nodes 2 --out audit")
    command(f"audit {QUICK} --nodes 5 --out audit")
    assert gatecrash.load_result("audit").runs[0].injection.num_nodes == 5


@pytest.mark.parametrize("changed", [None, "steps.py", "helpers.py", "limit.txt"])
def test_unfinished_work_is_not_used_for_another_transform(command, monkeypatch, changed):
    """Each change leaves the clean scores as they are."""
    sources = {
        "steps.py": "import helpers\ndef prepare(data):\n    data.x = helpers.clip(data.x).clamp(max=9)",
        "helpers.py": "def clip(x):\n    return x.clamp(max=9) * int(open('limit.txt').read()) ** (len(x) > 400)",
        "limit.txt": "9",
    }
    monkeypatch.setattr(sys, "path", [os.getcwd(), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    line, said = f"audit {QUICK} --transform steps:prepare --out audit", []
    for stops in (True, False):
        for name, source in sources.items():
            Path(name).write_text(source.replace("9", "8") if name == changed and not stops else source)
        with monkeypatch.context() as patch:
            interrupt_after(patch, 0) if stops else None
            said.append(command(line)[2])
        del sys.modules["steps"], sys.modules["helpers"]
    first = next(each for each in said[0].splitlines() if "Attacking" in each)
    assert (first in said[1]) == (changed is not None)


def test_a_folder_is_claimed_before_the_work_and_given_back_after_an_error(command):
    with journalling(Path("audit/.unfinished-audit")):
        assert command("audit --out audit") == (
            2,
            "",
            "Error: Another run is writing to audit. Wait for it, or choose another place.\n",
        )
    assert command("audit --target nobody --out new/audit")[0] == 2
    assert os.listdir() == []


def test_overwrite_spares_the_files_that_the_run_reads(command, model):
    command(f"audit {QUICK} --out audit")
    (saved,) = Path("audit").glob("model-*")
    command(f"audit {QUICK} --model {saved} --seed 1 --out audit --overwrite")
    assert saved.exists()

    gatecrash.save_model(model, "hardened/model.safetensors")
    before = Path("hardened/model.safetensors").read_bytes()
    for line in ("harden demo", "train demo --against coverage --out hardened/model.safetensors"):
        status, _, said = command(f"{line} --model hardened/model.safetensors --overwrite")
        assert (status, "is read by this run" in said) == (2, True)
    assert Path("hardened/model.safetensors").read_bytes() == before


@pytest.mark.usefixtures("token_stages", "one_restart", "no_scouts", "no_manners")
def test_no_output_holds_a_path_an_ignored_cell_or_a_stranger(command, export, tmp_path):
    Path("targets.txt").write_text("ünï✓5\nünï✓6", encoding="utf-8")
    command(f"train {export} --epochs 20")
    own = f"--model {tmp_path}/model.safetensors"
    for line in (
        f"audit {export} {own} {QUICK} --target-file {tmp_path}/targets.txt --out work/out",
        f"flip {export} {own} --node ünï✓5 --attack random-all --out work/out",
        f"certify {export} {own} --samples 200 --no-attacks --out work/out",
        f"harden {export} --candidate mlp --epochs 2 --nodes 1 --edges 1 --out work/out",
        f"convert {export} work/store",
    ):
        status, printed, said = command(f"{line} --json")
        assert status == 0
        assert "Dropped 1 edge" in printed + said
        assert not any(word in printed + said for word in ("PRIVATE", "STRANGER", str(tmp_path)))
    for file in Path("work").glob("*/*"):
        assert not any(word.encode() in file.read_bytes() for word in ("PRIVATE", "STRANGER", str(tmp_path))), file

    for folder in ("export", "work"):
        shutil.move(folder, f"moved/{folder}")
    assert "Every saved figure was reproduced" in command("replay moved/work/out")[1]
    shutil.move("moved/export", "export")
    assert "Say where it is with --graph" in command("replay moved/work/out")[2]


def test_a_page_with_hidden_ids_names_no_node(command, export):
    command(
        f"audit {export} --attack coverage --access white-box "
        "--target ünï✓1,ünï✓2,ünï✓3 --features box --edges 60 --hide-ids --out audit"
    )
    page = Path("audit/report.html").read_text(encoding="utf-8")
    assert ("target-" in page, "How one node fell" in page, "ünï" in page) == (True, True, False)
    assert "ünï" in Path("audit/targets.csv").read_text(encoding="utf-8")


def test_columns_follow_names_or_an_earlier_result(command, export):
    command(f"audit {export} {QUICK} --columns posts,score --both-ways --out audit")
    result = gatecrash.load_result("audit")
    assert [column.name for column in result.setting.graph.columns] == ["posts", "score"]
    assert result.setting.command[-5:] == ("--both-ways", "--access", "white-box", "--attack", "random")
    assert "reproduced" in command("replay audit")[1]
    assert [c["name"] for c in json.loads(command(f"inspect {export} --columns audit --json")[1])["columns"]] == [
        "posts",
        "score",
    ]


@pytest.mark.usefixtures("own")
def test_doubts_come_first_and_fail_a_gate(command):
    status, printed, _ = command(f"audit {QUICK} --model own_models:constant --min-accuracy 0.1")
    assert (status, printed.splitlines()[0]) == (1, "These figures may mean nothing.")
    assert "Gate failed" in printed
    assert "Give the trained ones with --weights" in printed
    assert command(f"audit {QUICK} --model own_models:constant")[0] == 0


@pytest.mark.usefixtures("own")
def test_an_error_in_the_model_gets_one_line_with_the_input(command):
    status, _, said = command(f"audit {QUICK} --nodes 7 --features box --model own_models:picky --min-accuracy 0.1")
    assert status == 2
    assert said.splitlines()[-1].startswith(
        "Error: The model failed under random (white-box), on an input of 407 nodes"
    )
    assert said.endswith("ValueError: a fraction (own_models.py, line 19).\n")


@pytest.mark.usefixtures("own")
def test_nothing_but_a_gate_gives_status_one(command, monkeypatch):
    assert command("audit --model own_models:leaves")[::2] == (
        2,
        "Error: Your code ended the program by sys.exit(1).\n",
    )
    status, _, said = command("audit --model own_models:matrix")
    assert (status, "\ndef Adapted(model):\n" in said) == (2, True)
    for error in (KeyError, BrokenPipeError(32, "Broken pipe")):
        monkeypatch.setattr(
            "gatecrash.metrics.summary.summarise", lambda _, error=error: exec("raise error", {"error": error})
        )
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", sys.stdout)
            patch.setattr(sys, "stderr", sys.stderr)
            assert command("inspect demo")[0] == 2


def test_output_in_a_narrow_encoding_does_not_crash(command, export, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding="cp1252"))
    assert command(f"flip {export} --node ünï✓5 --attack random-all")[0] == 0
    assert "ünï\\u27135" in written.getvalue().decode("cp1252")


@pytest.mark.usefixtures("own")
def test_a_checkpoint_may_hold_numpy_numbers(command):
    state = gnn.GCN(60, 8, 2, 3).state_dict()
    torch.save({"model": state, "best": np.float64(0.8), "epoch": np.int64(7)}, "checkpoint.pt")
    assert command(f"audit {QUICK} --model own_models:plain --weights checkpoint.pt")[0] == 0


def test_a_graphs_tables_are_never_overwritten(command, export):
    assert "is read by this run" in command(f"train {export} --out export/nodes.csv --overwrite")[2]


def test_columns_that_are_not_named_are_not_read(command, export):
    table = Path("export/nodes.csv")
    table.write_text(table.read_text(encoding="utf-8") + "\nlast,0,,PRIVATE,1", encoding="utf-8")
    status, printed, said = command("inspect export --columns posts")
    assert (status, "PRIVATE" in printed + said) == (0, False)
    assert "has no feature" in command(f"inspect export --columns posts,{'long' * 100}")[2]
