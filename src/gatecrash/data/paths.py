"""Which reader a file or a folder needs."""

import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.data.file_limits import check_zip
from gatecrash.data.layouts import benchmarks, hgb, networks, planetoid
from gatecrash.data.layouts.matlab import read_mat
from gatecrash.data.layouts.npz import read_npz
from gatecrash.data.layouts.pyg import read_saved_data
from gatecrash.data.reading import Options, reading, unread_files, visible_entries
from gatecrash.data.spill import spill_folder
from gatecrash.data.tables.files import SUFFIXES, TableCache, table_suffix
from gatecrash.data.tables.folder import read_beside_matrix, read_tables, table_files
from gatecrash.data.tables.joins import is_bare_matrix
from gatecrash.data.tables.roles import SeveralTypesError
from gatecrash.data.typed.folder import read_typed_tables
from gatecrash.data.wording import listing

Reader = Callable[[Path, Options], Graph]

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")


def _without_columns(read: Reader) -> Reader:
    def reader(path: Path, options: Options) -> Graph:
        options.refuse_columns(path.name)
        return read(path, options)

    return reader


FILES: dict[str, Reader] = {
    ".npz": _without_columns(read_npz),
    ".mat": read_mat,
    ".pt": read_saved_data,
    ".pth": read_saved_data,
    ".graph": _without_columns(planetoid.read_planetoid),
    ".gml": networks.read_gml,
    ".graphml": networks.read_graphml,
}
FOLDERS_BY_TELLTALE: dict[str, Reader] = {
    "adj.npz": _without_columns(benchmarks.read_grb),
    "adj_full.npz": _without_columns(benchmarks.read_graphsaint),
    "raw/edge.csv*": _without_columns(benchmarks.read_ogb),
    "ind.*.graph": _without_columns(planetoid.read_planetoid_folder),
    "[!.]*.edge": _without_columns(benchmarks.read_plain_text),
}


def read_path(path: Path, options: Options) -> Graph:
    with reading(path):
        if path.is_dir():
            return _read_folder(path, options)
        if not path.is_file():
            raise InputError(f"{path} is neither a file nor a folder.")
        if path.suffix.lower() == ".zip":
            return _read_archive(path, options)
        if path.suffix.lower() in FILES:
            return FILES[path.suffix.lower()](path, options)
    _refuse_workbooks([path])
    if table_suffix(path) in SUFFIXES:
        raise InputError(f"{path.name} is one table. Give the folder that holds the node table and the edge table.")
    raise InputError(f"Cannot read {path.name}. Give a folder, or a file that ends in {', '.join(FILES)} or .zip.")


def _refuse_workbooks(paths: list[Path]) -> None:
    for path in paths:
        if path.suffix.lower() in WORKBOOKS:
            raise InputError(
                f"{path.name} is a workbook. Save its sheets as CSV UTF-8, as nodes.csv and edges.csv in one folder, "
                "and give that folder."
            )


def _read_archive(path: Path, options: Options) -> Graph:
    check_zip(path)
    with tempfile.TemporaryDirectory(dir=spill_folder()) as scratch, zipfile.ZipFile(path) as archive:
        folder = Path(scratch, path.name)
        folder.mkdir()
        archive.extractall(folder)
        return _read_folder(folder, options)


def _read_tables(folder: Path, options: Options) -> Graph:
    """What can be read as one node table and one edge table is a plain graph."""
    cache = TableCache()
    with suppress(SeveralTypesError):
        return read_tables(folder, options, cache)
    return read_typed_tables(folder, options, cache)


def _read_folder(folder: Path, options: Options) -> Graph:
    for telltale, read in FOLDERS_BY_TELLTALE.items():
        if any(folder.glob(telltale)):
            return read(folder, options)
    entries, tables = visible_entries(folder), table_files(folder)
    graphs = [path for path in entries if path.is_file() and path.suffix.lower() in FILES]
    if len(tables) == len(graphs) == 1 and is_bare_matrix(graphs[0]):
        return read_beside_matrix(tables[0], graphs[0], options)
    if len(tables) < 2 and not graphs:
        if hgb.is_hgb(folder):
            return hgb.read_hgb(folder, options)
        _refuse_workbooks(entries)
    if len(tables) > 1 or (tables and not graphs):
        return _read_tables(folder, options)
    inner = graphs or [path for path in entries if path.is_dir() and not path.is_symlink()]
    if len(inner) > 1 and (folder / "raw") in inner:
        inner = [folder / "raw"]
    if len(inner) != 1:
        holds = listing(path.name for path in entries) or "nothing"
        raise InputError(
            f"{folder.name} holds {holds}. Give one graph's file, or a folder with a node and an edge table."
        )
    graph = read_path(inner[0], options)
    return replace(graph, notes=(*graph.notes, *unread_files(folder, inner)))
