import json
from dataclasses import replace
from pathlib import Path

import pytest

import gatecrash

STORED = Path(__file__).parent / "stored"


def holds(now, then):
    """A later version may add keys, and name its files anew."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items() if not key.endswith(("version", "file")))
    return len(now) == len(then) and all(map(holds, now, then, strict=False)) if isinstance(then, list) else now == then


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_every_released_folder_opens_whole(folder, tmp_path):
    kind = folder.name.split("-")[-2]
    getattr(gatecrash, f"load_{kind}")(folder).save(tmp_path)
    assert holds(*(json.loads((each / f"{kind}.json").read_text()) for each in (tmp_path, folder)))
    (page,) = tmp_path.glob("*.html")
    assert "Nothing within this threat did harm" not in page.read_text(encoding="utf-8")


def test_a_trusted_models_ids_open_from_its_header_and_are_saved_outside_it(tmp_path):
    model = gatecrash.load_model(STORED.parents[1] / "evaluate" / "stored" / "trusted-3.safetensors")
    ((name, rule),) = model.rules.items()
    assert rule.ids == tuple(f"n{i}" for i in range(0, 40, 2))
    model.rules[name] = rule = replace(rule, ids=tuple(f"compte é {i}" for i in range(10_000)))
    gatecrash.save_model(model, path := tmp_path / "trusted.safetensors")
    assert gatecrash.load_model(path).rules[name].ids == rule.ids
    assert int.from_bytes(path.read_bytes()[:8], "little") < 5000
