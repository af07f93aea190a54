import shlex

import pytest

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
            main(shlex.split(line))
        return stop.value.code, *capsys.readouterr()

    return run
