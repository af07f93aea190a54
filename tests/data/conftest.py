import itertools

import pytest


@pytest.fixture
def folder(tmp_path):
    """Writes a new folder: `folder(nodes_csv="...")` holds `nodes.csv`."""
    numbers = itertools.count()

    def write(**files):
        path = tmp_path / f"it's [export] {next(numbers)}"
        path.mkdir()
        for name, content in files.items():
            (path / name.replace("_", ".")).write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
