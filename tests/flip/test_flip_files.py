import csv
from dataclasses import replace
from pathlib import Path

import pytest

import gatecrash
from gatecrash import InputError
from gatecrash.attacks.flip import Policy

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def named(graph):
    return replace(graph, node_ids=tuple(f"=user {n}" for n in range(400)), class_names=("ham", "spam", "@other"))


@pytest.fixture(scope="module")
def flips(named, model):
    return gatecrash.flip(model, named, [f"=user {n}" for n in (9, 2, 30, 7, 11, 12)], attack="gradatt")


def test_saved_flips_open_whole_and_replay(flips, named, tmp_path):
    flips.save(tmp_path)
    loaded = gatecrash.load_flips(tmp_path)
    assert loaded.to_dict() == flips.to_dict()
    again = gatecrash.replay(tmp_path, graph=named)
    assert [(flip.node, flip.probabilities) for flip in again] == [(flip.node, flip.probabilities) for flip in flips]
    with pytest.raises(InputError, match="exists already"):
        flips.save(tmp_path)


def test_the_table_is_ranked_and_keeps_ids_as_text(flips, tmp_path):
    flips.save(tmp_path)
    rows = list(csv.DictReader((tmp_path / "flips.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["node"], int(row["edges"])) for row in rows] == [(f"'=user {f.node}", f.edges) for f in flips.ranked()]


def test_transfer_to_another_model_is_judged_by_that_model(flips, named):
    other = gatecrash.train("sage", named, epochs=30)
    moved = gatecrash.replay(flips, other, named)
    assert "another model" in moved.notes[0]
    for flip in moved:
        attacked = flip.injection.apply(named)
        assert flip.after == other(attacked.x, attacked.edge_index)[flip.node].argmax()


def test_every_released_format_still_opens():
    (flip,) = gatecrash.load_flips(STORED / "flips-1")
    assert (flip.node, flip.flipped, flip.injection.features.shape) == (3, True, (1, 8))
    assert Policy.load(STORED / "policy-1.safetensors").curve[-1].step == 2
