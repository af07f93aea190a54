"""`store.json`: all that a store holds besides its arrays."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from gatecrash.core.errors import InputError
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.feature_profile import FeatureProfile
from gatecrash.core.graph.graph import Derivation
from gatecrash.core.graph.types import Types
from gatecrash.core.runtime.files import check_format
from gatecrash.data.file_limits import check_parsed_size
from gatecrash.data.reading import reading

MANIFEST = "store.json"
STORE_FORMAT = 4
# Before version 4, only a note said that gatecrash chose the test nodes.
MADE_UP_NOTES = ("No split was given", "No node has a label, so all are test nodes", "GRB's split by degree")

ArrayName = Literal[
    "x",
    "edge_index",
    "y",
    "train",
    "val",
    "test",
    "test_easy",
    "test_medium",
    "test_hard",
    "test_full",
    "edge_weight",
    "edge_attr",
    "edge_type",
    "degrees",
    "self_loops",
    "outgoing_pointers",
    "outgoing",
    "incoming_pointers",
    "incoming",
    "id_letters",
    "id_pointers",
]


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: str = "gatecrash-store"
    version: int = STORE_FORMAT
    fingerprint: str
    symmetric: bool
    repeated_edges: NonNegativeInt
    class_names: tuple[str, ...]
    columns: tuple[Column, ...]
    notes: tuple[str, ...]
    checksums: dict[ArrayName, int]
    features: FeatureProfile
    prescaled: bool = False
    other_inputs: tuple[str, ...] = ()
    derived_as_listed: dict[NonNegativeInt, Derivation] = {}
    types: Types | None = None
    integer_features: bool = False
    split_is_made_up: bool = False
    edge_columns: tuple[Column, ...] = ()


def is_store(path: Path) -> bool:
    """By its looks, so that a damaged store is reported as one. A user's own `store.json` beside tables is not."""
    return (path / MANIFEST).is_file() and any(path.glob("*.npy"))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    with reading(path):
        check_parsed_size(path)
        content = json.loads(path.read_bytes())
    check_format(path, content, "store", STORE_FORMAT)
    try:
        manifest = Manifest.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise damaged(folder, f"{MANIFEST} has a bad {'.'.join(map(str, fault['loc']))!r}") from error
    return manifest if manifest.version >= 4 else _migrated(manifest)


def _migrated(manifest: Manifest) -> Manifest:
    """What version 4 added, as far as an earlier store tells."""
    nodes = manifest.types.nodes if manifest.types else ()
    added = {
        "integer_features": any(each.is_whole for each in nodes),
        "split_is_made_up": any(note.startswith(MADE_UP_NOTES) for note in manifest.notes),
    }
    return manifest.model_copy(update=added)


def damaged(folder: Path, why: str) -> InputError:
    return InputError(f"The store {folder} is damaged: {why.rstrip('.')}. Convert its source again.")
