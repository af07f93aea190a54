"""The folder of `flip`. `flips.safetensors` holds the whole result; the JSON and CSV files are views of it."""

import json
from os import PathLike
from pathlib import Path

import torch

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.files import check_apart, check_writable, pack_tensors, read_tensors, write_together
from gatecrash.core.runtime.spreadsheet import csv_bytes
from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.audit.record import Record
from gatecrash.evaluate.flip.judge import Flip
from gatecrash.evaluate.flip.result import FlipRun, Flips, FlipSetting
from gatecrash.models.zoo.storage import load_model, pack_model

FLIPS_FORMAT = 2
FLIPS_FILE, MODEL_FILE, JSON_FILE, CSV_FILE = "flips.safetensors", "flips-model.safetensors", "flips.json", "flips.csv"


class FlipRecord(Record):
    node: int
    before: int
    to: int | None
    after: int
    flipped: bool
    fake_nodes: int
    edges: tuple[tuple[int, int], ...]
    clean_probabilities: tuple[float, ...]
    probabilities: tuple[float, ...]
    degree_test: float
    threshold: float | None = None


class FlipsRecord(Record):
    success_rate: float
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...]
    run: FlipRun
    setting: FlipSetting
    has_model: bool
    history: tuple[tuple[float, ...], ...]
    ids: dict[int, str]
    flips: tuple[FlipRecord, ...]


def describe(flips: Flips, folder: Path) -> FlipsRecord:
    records = tuple(
        FlipRecord(
            **{key: value for key, value in vars(flip).items() if key != "injection"},
            flipped=flip.flipped,
            fake_nodes=flip.injection.num_nodes,
            edges=tuple(map(tuple, flip.injection.edges.T.tolist())),
        )
        for flip in flips
    )
    names = "success_rate", "doubts", "notes", "run", "history", "ids"
    shared = {name: getattr(flips, name) for name in names}
    return FlipsRecord(
        **shared, setting=flips.setting.written_in(folder), has_model=flips.victim is not None, flips=records
    )


def check_destination(folder: Path, overwrite: bool) -> None:
    for name in (FLIPS_FILE, MODEL_FILE, JSON_FILE, CSV_FILE):
        check_writable(folder / name, overwrite)


def save(flips: Flips, folder: Path, overwrite: bool) -> None:
    check_destination(folder, overwrite)
    check_apart(folder, flips.setting.graph.source)
    record = describe(flips, folder).model_dump(mode="json")
    features = torch.cat([flip.injection.features for flip in flips])
    files = {
        FLIPS_FILE: pack_tensors("flips", FLIPS_FORMAT, {"features": features}, record),
        JSON_FILE: json.dumps(record).encode(),
        CSV_FILE: _table(flips),
    }
    if flips.victim is not None:
        files[MODEL_FILE] = pack_model(flips.victim)
    write_together({folder / name: content for name, content in files.items()})


def load_flips(folder: str | PathLike[str]) -> Flips:
    """Read a folder that `Flips.save` or `gatecrash flip --out` wrote."""
    path = Path(folder) / FLIPS_FILE
    tensors, header = read_tensors(path, "flips", FLIPS_FORMAT)
    try:
        record = FlipsRecord.model_validate(header)
        rows = tensors["features"].split([flip.fake_nodes for flip in record.flips])
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: {first_line(error)}.") from error
    flips = tuple(
        Flip(
            **flip.model_dump(exclude={"flipped", "fake_nodes", "edges"}),
            injection=Injection(
                features, torch.tensor(flip.edges).reshape(-1, 2).T, bool(record.setting.threat.directed)
            ),
        )
        for flip, features in zip(record.flips, rows, strict=True)
    )
    victim = load_model(path.with_name(MODEL_FILE)) if record.has_model else None
    return Flips(
        flips,
        record.run,
        record.setting.read_from(path.parent),
        record.ids,
        record.history,
        record.notes,
        victim,
        record.doubts,
    )


def _table(flips: Flips) -> bytes:
    names = flips.setting.graph.class_names
    headers = ["node", "flipped", "edges", "before", "wanted", "after", "margin", "degree_test", "partners"]
    return csv_bytes(
        headers,
        (
            [
                flips.ids[flip.node],
                int(flip.flipped),
                flip.edges,
                names[flip.before],
                None if flip.to is None else names[flip.to],
                names[flip.after],
                flip.margin,
                flip.degree_test,
                json.dumps([flips.ids.get(partner, "fake") for partner in flip.partners], ensure_ascii=False),
            ]
            for flip in flips.ranked()
        ),
    )
