import shlex
from dataclasses import replace

import pytest

from gatecrash.cli.main import main
from gatecrash.data.named import NAMED
from gatecrash.defences.training import RECIPES


@pytest.fixture(autouse=True)
def _short_work(short_side_work, short_planning, monkeypatch):
    monkeypatch.setitem(RECIPES, "default", replace(RECIPES["default"], epochs=40))


@pytest.fixture
def command(graph, monkeypatch, tmp_path, capsys):
    """Runs gatecrash in an empty folder, with a small graph as the demo. Gives (status, output, errors)."""
    monkeypatch.setitem(NAMED, "demo", lambda: graph)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        return stop.value.code, *capsys.readouterr()

    return run
