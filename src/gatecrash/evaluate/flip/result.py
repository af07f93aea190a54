"""Flips, and their folder. `flips.safetensors` holds it all; the JSON and CSV files are views of it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.flattening import EDGE_FIELDS
from gatecrash.core.graph.selection import ids_of
from gatecrash.core.graph.types import LinkType
from gatecrash.core.runtime.files import pack_tensors, read_tensors
from gatecrash.core.runtime.spreadsheet import csv_bytes
from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.flip.figures import FlipFigures
from gatecrash.evaluate.flip.judge import Flip, FlipJudge
from gatecrash.evaluate.flip.record import FLIPS_FORMAT, FlipRecord, FlipRun, FlipSetting, FlipsRecord
from gatecrash.evaluate.flip.summary import flips_brief
from gatecrash.evaluate.folder import FolderKind
from gatecrash.models.zoo.storage import load_model, pack_model
from gatecrash.report.exports import edge_cells
from gatecrash.results.setting import GraphRecord, ModelRecord, ThreatRecord, package_versions

FLIPS_FILE, MODEL_FILE, JSON_FILE, CSV_FILE = "flips.safetensors", "flips-model.safetensors", "flips.json", "flips.csv"
PAGE_FILE = "flips.html"
FLIPS_FOLDER = FolderKind(FLIPS_FILE, views=(JSON_FILE, CSV_FILE, PAGE_FILE), data=(MODEL_FILE,))


@dataclass(frozen=True, eq=False, repr=False)
class Flips(FlipFigures):
    """One `Flip` for each node, in the order asked."""

    @classmethod
    def of(cls, judge: FlipJudge, flips: list[Flip], run: FlipRun, seed: int, notes: Sequence[str] = ()) -> Flips:
        model, graph = judge.model, judge.graph
        setting = FlipSetting(
            graph=GraphRecord.of(graph),
            model=ModelRecord.of(model, **judge.claims.recorded),
            threat=ThreatRecord(**vars(judge.budget.threat)),
            seed=int(seed),
            versions=package_versions(),
        )
        nodes = np.unique([node for flip in flips for node in (flip.node, *flip.partners) if node < graph.num_nodes])
        ids = dict(zip(nodes.tolist(), ids_of(graph, nodes), strict=True))
        history = tuple(judge.edge_by_edge(flips[0])) if len(flips) == 1 else ()
        return cls(tuple(flips), run, setting, ids, history, (*notes, *model.notes), model.storable, judge.doubts())

    def __repr__(self) -> str:
        return f"Flips({sum(flip.flipped for flip in self)} of {len(self)} flipped by {self.run.attack})"

    def to_dict(self) -> dict[str, Any]:
        """The content of `flips.json`."""
        return _describe(self, Path()).model_dump(mode="json")

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the injections, `flips.json`, `flips.csv`, `flips.html` and a built-in model."""
        record = _describe(self, Path(folder)).model_dump(mode="json")
        injections = [flip.injection for flip in self]
        tensors = {"features": torch.cat([each.features for each in injections])}
        for name in injections[0].edge_values or ():
            tensors[name] = torch.cat([each.tensors[name] for each in injections])
        files = {
            FLIPS_FILE: pack_tensors("flips", FLIPS_FORMAT, tensors, record),
            JSON_FILE: json.dumps(record).encode(),
            CSV_FILE: _table(self),
            PAGE_FILE: flips_brief(self).html(),
        }
        if self.victim is not None:
            files[MODEL_FILE] = pack_model(self.victim)
        FLIPS_FOLDER.write(Path(folder), files, self.setting.graph, overwrite)


def load_flips(folder: str | PathLike[str]) -> Flips:
    """Read a folder that `Flips.save` or `gatecrash flip --out` wrote."""
    path = Path(folder) / FLIPS_FILE
    tensors, header = read_tensors(path, "flips", FLIPS_FORMAT)
    try:
        record = FlipsRecord.model_validate(header)
        rows = tensors["features"].split([flip.fake_nodes for flip in record.flips])
        counts = [len(flip.edges) for flip in record.flips]
        values = {name: tensors[name].split(counts) for name in EDGE_FIELDS if name in tensors}
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: {first_line(error)}.") from error
    types = record.setting.graph.types
    flips = tuple(
        Flip(
            **flip.model_dump(exclude={"flipped", "fake_nodes", "edges", "relations"}),
            injection=Injection(
                features,
                torch.tensor(flip.edges).reshape(-1, 2).T,
                bool(record.setting.threat.directed),
                None if flip.relations is None else torch.tensor(flip.relations, dtype=torch.long).reshape(-1, 2).T,
                None if flip.relations is None or types is None else types.names,
                {name: parts[place] for name, parts in values.items()},
            ),
        )
        for place, (flip, features) in enumerate(zip(record.flips, rows, strict=True))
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


def _describe(flips: Flips, folder: Path) -> FlipsRecord:
    records = tuple(
        FlipRecord(
            **{key: value for key, value in vars(flip).items() if key != "injection"},
            flipped=flip.flipped,
            fake_nodes=flip.injection.num_nodes,
            edges=tuple(map(tuple, flip.injection.edges.T.tolist())),
            relations=None if (links := flip.injection.relations) is None else tuple(map(tuple, links.T.tolist())),
        )
        for flip in flips
    )
    names = "success_rate", "doubts", "notes", "run", "history", "ids"
    shared = {name: getattr(flips, name) for name in names}
    return FlipsRecord(
        **shared, setting=flips.setting.written_in(folder), has_model=flips.victim is not None, flips=records
    )


def _table(flips: Flips) -> bytes:
    names = flips.setting.graph.class_names
    headers = ["node", "flipped", "edges", "before", "wanted", "after", "margin", "degree_test", "partners", "fall"]
    types, has_values = flips.setting.graph.types, any(flip.injection.edge_values for flip in flips)

    def typed(injection: Injection) -> list[str]:
        if types is None or types.is_plain:
            return []
        kinds = [types.nodes[number].name for number in types.of_rows(injection.features).tolist()]
        links = [] if injection.relations is None else injection.relations.T.tolist()
        relations = [types.title(types.stated(LinkType(*link))) for link in links]
        return [json.dumps(names, ensure_ascii=False) for names in (kinds, relations)]

    return csv_bytes(
        headers + ["fake_types", "relations"] * bool(types and not types.is_plain) + ["edge_values"] * has_values,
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
                round(flip.fall, 4),
                *typed(flip.injection),
                *[json.dumps(edge_cells(flip.injection, flips.setting.graph), ensure_ascii=False)] * has_values,
            ]
            for flip in flips.ranked()
        ),
    )
