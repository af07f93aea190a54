"""The one writer behind every `save`."""

import os
from pathlib import Path

import pytest

from gatecrash import InputError
from gatecrash.core.runtime.files import sparing
from gatecrash.evaluate.folder import FolderKind
from gatecrash.results.setting import GraphRecord

KIND = FolderKind("index.json", views=("page.html", "extra.csv"), data=("model.safetensors",))
EVERYTHING = dict.fromkeys(("page.html", "index.json", "extra.csv", "model.safetensors", "run-1.safetensors"), b"old")


@pytest.fixture
def write(graph, tmp_path):
    return lambda files, *older: KIND.write(tmp_path, files, GraphRecord.of(graph), True, *older)


def test_the_index_comes_after_its_data_and_before_its_views(write, monkeypatch):
    placed, rename = [], Path.replace
    monkeypatch.setattr(Path, "replace", lambda draft, path: placed.append(path.name) or rename(draft, path))
    write(EVERYTHING)
    assert placed == ["model.safetensors", "run-1.safetensors", "index.json", "page.html", "extra.csv"]


def test_what_is_left_of_an_earlier_save_goes_unless_the_run_reads_it(write, tmp_path):
    write(EVERYTHING | {"notes.txt": b"mine"})
    with sparing([tmp_path / "run-1.safetensors"]):
        write({"index.json": b"new"}, lambda: ["run-1.safetensors"])
    assert sorted(os.listdir(tmp_path)) == ["index.json", "notes.txt", "run-1.safetensors"]
    write({"index.json": b"newer"}, lambda: ["run-1.safetensors"])
    assert sorted(os.listdir(tmp_path)) == ["index.json", "notes.txt"]


def test_nothing_is_removed_without_an_index_that_can_be_read(write, tmp_path):
    def damaged():
        raise InputError("The index is damaged.")

    (tmp_path / "extra.csv").write_text("mine")
    write({"index.json": b"first"})
    write({"index.json": b"second"}, damaged)
    assert (tmp_path / "extra.csv").read_text() == "mine"
