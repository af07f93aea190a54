"""Generated graphs of the sizes of published ones. They share nothing else with their namesakes.

python benchmarks/graphs.py CACHE aminer 0.1      # writes the tables, and prints their folder
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np

import gatecrash
from gatecrash.core.graph.graph import SPLITS


@dataclass(frozen=True)
class Size:
    """A denser graph averages more noise away, so its classes mix more: a GCN must not always be right."""

    nodes: int
    edges: int
    features: int
    classes: int
    homophily: float
    separation: float


SIZES = {
    "170k": Size(170_000, 1_200_000, 128, 40, homophily=0.6, separation=0.75),
    "flickr": Size(89_250, 449_878, 500, 7, homophily=0.6, separation=0.7),
    "aminer": Size(659_574, 2_878_577, 100, 18, homophily=0.6, separation=1.1),
    "amazon2m": Size(2_449_029, 61_859_140, 100, 47, homophily=0.35, separation=0.65),
}


def generated(name: str, scale: float = 1.0, seed: int = 0) -> gatecrash.Graph:
    """In memory, with `scale` times the nodes and edges, and split 60% / 10% / 30%."""
    size = SIZES[name]
    counts = round(size.nodes * scale), round(size.edges * scale), size.features, size.classes
    return gatecrash.generate(
        *counts, binary=False, seed=seed, homophily=size.homophily, separation=size.separation, train=0.6, exact=True
    )


def tables(cache: Path, name: str, scale: float = 1.0, seed: int = 0) -> Path:
    """A folder with nodes.parquet and edges.parquet, made once."""
    folder = Path(cache, f"{_title(name, scale, seed)}-tables")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "tables")
            draft.mkdir()
            _write_tables(generated(name, scale, seed), draft, seed)
            draft.rename(folder)
    return folder


def store(cache: Path, name: str, scale: float = 1.0, seed: int = 0) -> Path:
    """The store of those tables, made once."""
    folder = Path(cache, _title(name, scale, seed))
    if not folder.exists():
        gatecrash.convert(tables(cache, name, scale, seed), folder)
    return folder


def _title(name: str, scale: float, seed: int) -> str:
    return f"{name}-x{scale:g}" + (f"-seed{seed}" if seed else "")


def _write_tables(graph: gatecrash.Graph, folder: Path, seed: int) -> None:
    """Each edge is listed once and in no order, as an export would have it."""
    part = np.zeros(graph.num_nodes, dtype=np.int64)
    for number, split in enumerate(SPLITS, 1):
        part[getattr(graph, split)] = number
    features = {f"f{i}": values for i, values in enumerate(graph.x.T.contiguous().numpy())}
    source, target = graph.edge_index.numpy()
    listed = np.random.default_rng(seed).permutation(np.flatnonzero(source < target))

    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    database.register("nodes", {"id": np.arange(graph.num_nodes), "label": graph.y.numpy(), "split": part, **features})
    database.register("edges", {"source": source[listed], "target": target[listed]})
    database.sql(f"SELECT * REPLACE ({list(SPLITS)}[split] AS split) FROM nodes").to_parquet(f"{folder}/nodes.parquet")
    database.sql("FROM edges").to_parquet(f"{folder}/edges.parquet")


if __name__ == "__main__":
    print(tables(Path(sys.argv[1]), sys.argv[2], *map(float, sys.argv[3:])))
