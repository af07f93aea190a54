"""Another tool's injection, from NumPy and SciPy files. Nothing here unpickles."""

from os import PathLike
from pathlib import Path
from typing import Any

from gatecrash.core.errors import InputError
from gatecrash.data.array_files import open_npz, read_npy, read_sparse
from gatecrash.data.wording import listing

KEYS = {"features": ("features", "x"), "edges": ("edges", "edge_index", "adj")}


def read_arrays(features: Any, edges: Any) -> tuple[Any, Any]:
    """Each of the two from the file that it names, or as it is. With no features, the edges' file holds both."""
    edge_array = _array(edges, "edges")
    if features is None and not _holds_features(edges):
        raise InputError(
            "The injection has no features. Give them too (--injection-features), or save both in one .npz, "
            "as `features` and `edges`."
        )
    return _array(edges if features is None else features, "features"), edge_array


def _holds_features(source: Any) -> bool:
    if not isinstance(source, str | PathLike) or Path(source).suffix.lower() != ".npz":
        return False
    with open_npz(Path(source)) as file:
        return len(file) > 1 and "shape" not in file and any(key in file for key in KEYS["features"])


def _array(source: Any, what: str) -> Any:
    if not isinstance(source, str | PathLike):
        return source
    path = Path(source)
    if not path.is_file():
        raise InputError(f"The injection's {what} cannot be read: {path} is not a file.")
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    if path.suffix.lower() != ".npz":
        raise InputError(f"Cannot read {path.name}. Write it with numpy.save, numpy.savez or scipy.sparse.save_npz.")
    with open_npz(path) as file:
        if "shape" in file:
            return read_sparse(file)
        keys = [key for key in KEYS[what] if key in file] or list(file)
        if len(keys) != 1:
            raise InputError(
                f"{path.name} holds {listing(file) or 'nothing'}, so it is unclear which are the {what}. "
                f"Give exactly one array one of the names: {', '.join(KEYS[what])}."
            )
        return file[keys[0]]
