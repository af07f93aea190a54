"""Writes a graph's arrays and manifest into a folder."""

from pathlib import Path

import numpy as np

from gatecrash.core.graph.graph import SPLITS, Graph
from gatecrash.core.graph.packed_ids import PackedIds
from gatecrash.core.runtime.files import write_atomically
from gatecrash.core.runtime.progress import track
from gatecrash.data.store.arrays import write_array
from gatecrash.data.store.manifest import MANIFEST, Manifest


def write_store(graph: Graph, folder: Path) -> None:
    """The manifest comes last, so a folder that has one is whole."""
    arrays = list(_arrays(graph).items())
    checksums = {name: write_array(folder / f"{name}.npy", array) for name, array in track(arrays, "Writing arrays")}
    manifest = Manifest(
        fingerprint=graph.fingerprint,
        symmetric=graph.is_symmetric,
        repeated_edges=graph.structure.repeated_edges,
        class_names=graph.class_names,
        columns=graph.columns,
        edge_columns=graph.edge_columns,
        notes=graph.notes,
        checksums=checksums,  # type: ignore[arg-type]
        features=graph.feature_profile,
        split_is_made_up=graph.split_is_made_up,
        prescaled=graph.prescaled,
        other_inputs=graph.other_inputs,
        derived_as_listed=graph.derived_as_listed,
        types=graph.types,
        integer_features=graph.integer_features,
    )
    write_atomically(folder / MANIFEST, manifest.model_dump_json().encode())


def _arrays(graph: Graph) -> dict[str, np.ndarray]:
    tensors = {"x": graph.x, "edge_index": graph.edge_index.long(), "y": graph.y.long(), **graph.edge_values}
    if graph.edge_type is not None:
        tensors["edge_type"] = graph.edge_type.long()
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
    arrays |= {split: getattr(graph, split) for split in SPLITS}
    arrays |= {f"test_{name}": nodes for name, nodes in graph.test_sets.items()}
    arrays |= {"degrees": graph.degrees, "self_loops": graph.self_loops, "outgoing_pointers": graph.outgoing.pointers}
    # Tidy edges are their own neighbour lists, and symmetric ones serve both directions.
    if not np.may_share_memory(graph.outgoing.neighbours, arrays["edge_index"]):
        arrays["outgoing"] = graph.outgoing.neighbours.astype(np.int64, copy=False)
    if graph.incoming is not graph.outgoing:
        arrays["incoming"] = graph.incoming.neighbours.astype(np.int64, copy=False)
        arrays["incoming_pointers"] = graph.incoming.pointers
    if graph.node_ids is not None:
        ids = PackedIds.of(graph.node_ids)
        arrays |= {"id_letters": ids.letters, "id_pointers": ids.pointers}
    return arrays
