"""The answers that the user's own system gave, from a file, an array or a mapping by id."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.selection import ids_of, node_numbers_of
from gatecrash.core.runtime.files import load_weights_only
from gatecrash.core.threat.goal import require_scored
from gatecrash.data.reading import reading
from gatecrash.data.tables.files import read_table
from gatecrash.data.text.cells import Table, clean, is_unnamed, key
from gatecrash.data.text.numbers import BOOLEANS, is_missing, is_plain_number, read_lists, read_numbers
from gatecrash.data.wording import listing, quote

ID_KEYS = ("id", "nodeid", "node")
FORMS = "one column of classes, one of scores, or a column of scores for each class"


@dataclass(frozen=True, eq=False)
class Expected:
    """For each of the sorted `nodes`, a row of `scores`, or else a class by each way of reading the user's words.

    `of_class` is the class that a single score is about, if its header says so. `is_by_place` says that the graph has
    ids, and the answers came without.
    """

    nodes: Ints
    scores: np.ndarray | None = None
    classes: tuple[Ints, ...] = ()
    of_class: int | None = None
    is_by_place: bool = False


def read_expected(given: Any, graph: Graph) -> Expected:
    """An array has a row for every node that the model classifies. A missing answer is not checked."""
    if isinstance(given, str | PathLike):
        path = Path(given).expanduser()
        if not path.is_file():
            raise InputError(f"There is no file of expected answers at {path}.")
        if path.suffix.lower() not in (".npy", ".pt", ".pth"):
            return _from_table(read_table(path, [], is_header=lambda row: not _is_id(row[0], graph)), graph)
        with reading(path):
            given = np.load(path) if path.suffix.lower() == ".npy" else load_weights_only(path)
    if isinstance(given, Mapping) and graph.types is not None and graph.types.labelled_name in given:
        given = given[graph.types.labelled_name]
    if isinstance(given, Mapping):
        return _checked(node_numbers_of(graph, given), _array(list(map(_array, given.values()))), [], graph)
    if hasattr(given, "iloc"):
        frame = given.to_frame() if given.ndim == 1 else given
        columns = {str(name): frame.iloc[:, place].tolist() for place, name in enumerate(frame.columns)}
        return _from_table(Table.of("the expected answers", {"": frame.index.tolist(), **columns}), graph)
    values, nodes = _array(given), graph.scored_nodes
    if values.shape[:1] != nodes.shape:
        raise InputError(
            f"The expected answers have shape {values.shape}, but the model classifies {len(nodes):,} nodes. Give a "
            "row for each, or a mapping from some nodes' ids."
        )
    return replace(_checked(nodes, values, [], graph), is_by_place=graph.node_ids is not None)


def _array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    try:
        array = np.asarray(values)
        has_scores = array.dtype == object and any(isinstance(each, float) and each % 1 > 0 for each in array.flat)
        return array.astype(float) if has_scores else array
    except ValueError as error:
        raise InputError(f"The expected answers must be {FORMS}: {first_line(error)}.") from error


def _is_id(word: str, graph: Graph) -> bool:
    try:
        return bool(len(node_numbers_of(graph, word)))
    except InputError:
        return False


def _from_table(table: Table, graph: Graph) -> Expected:
    """Beside scores, a column of classes is left aside: it checks less, and may well be the true labels."""
    id_column, nodes = _ids(table, graph)
    # pandas saves its index first, and without a name.
    columns = [c for c in range(len(table.headers)) if c != id_column and (c or not _is_index(table.headers[c]))]
    values = {column: _column(table, column) for column in columns}
    values = {column: each for column, each in values.items() if each.dtype.kind == "f"} or values
    if not values or (len(values) > 1 and not all(each.dtype.kind == "f" for each in values.values())):
        raise InputError(f"Beside the ids, {table.name} must hold {FORMS}. It has {listing(table.headers)}.")
    return _checked(nodes, np.column_stack(list(values.values())), [table.headers[c] for c in values], graph)


def _is_index(header: str) -> bool:
    return is_unnamed(header) or key(header) in ("", "unnamed0", "index")


def _ids(table: Table, graph: Graph) -> tuple[int, Ints]:
    """The column that is named as the ids are or else the first that holds distinct ones. An index comes last."""
    stated = table.matches(graph.origin.id) if graph.origin and graph.origin.id else []
    every = sorted(range(len(table.headers)), key=lambda column: _is_index(table.headers[column]))
    named = [*stated, *table.called(ID_KEYS), *(c for c in every if key(table.headers[c]).endswith("id"))]
    errors = []
    for column in named[:1] or every:
        ids = table.fetch(column)
        try:
            if named or len(ids.words) == len(ids.codes):
                return column, node_numbers_of(graph, ids.words)[ids.codes]
        except InputError as error:
            errors.append(f" {table.place(column)} does not: {error}")
    raise InputError(f"One column of {table.name} must hold the nodes' ids, each once.{''.join(errors[:1])}")


def _column(table: Table, column: int) -> np.ndarray:
    """Scores as numbers, and classes as words."""
    cells = table.fetch(column)
    if all(word.lstrip("-").isdecimal() for word in cells.filled):
        return np.array(cells.words)[cells.codes]
    if (numbers := read_numbers(cells, table.place(column), table.separator, [])) is not None:
        if any(character.isdecimal() for character in "".join(cells.words)):
            return numbers[cells.codes]
    elif (lists := read_lists(cells)) is not None and len(widths := {len(r) for r in lists if r is not None}) == 1:
        missing = np.full(widths.pop(), np.nan)
        return np.stack([missing if row is None else row for row in lists])[cells.codes]
    return np.array(cells.words)[cells.codes]


def _checked(nodes: Ints, values: np.ndarray, headers: list[str], graph: Graph) -> Expected:
    if not values.size or values.ndim > 2:
        raise InputError(f"The expected answers must be {FORMS}, not of shape {values.shape}.")
    require_scored(graph, nodes)
    order = np.argsort(nodes, kind="stable")
    nodes, values = nodes[order], values.reshape(len(nodes), -1)[order]
    if len(twice := nodes[1:][nodes[1:] == nodes[:-1]]):
        raise InputError(f"The expected answers name node {quote(ids_of(graph, twice[:1])[0])} twice.")
    if values.dtype.kind == "f":
        is_given = ~np.isnan(values).any(1)
    else:
        values = np.array([clean(each) for each in values.ravel().tolist()]).reshape(values.shape)
        is_given = np.array([word in graph.class_names or not is_missing(word) for word in values[:, 0].tolist()])
    if not is_given.any():
        raise InputError("Every expected answer is missing.")
    nodes, values = nodes[is_given], values[is_given]
    if values.shape[1] == 1 and (values.dtype.kind != "f" or (values == values.round()).all()):
        return Expected(nodes, classes=_classes(values[:, 0], graph))
    if values.dtype.kind != "f" and not all(map(is_plain_number, values.ravel().tolist())):
        raise InputError(f"The expected answers must be {FORMS}.")
    scores = values if values.dtype.kind == "f" else values.astype(float)
    named = [_class_in(header, graph, len(headers) > 1) for header in headers]
    if scores.shape[1] == 1:
        return Expected(nodes, scores, of_class=named[0] if named else None)
    if len(set(named) - {None}) == scores.shape[1]:
        scores = scores[:, np.argsort(np.array(named))]
    return Expected(nodes, scores)


def _class_in(header: str, graph: Graph, by_number: bool) -> int | None:
    """`banned` for `banned`, `p_banned` or `banned score`. A lone number, as in `score_1`, may be anything."""
    words = [key(word) for word in (header, *header.replace("_", " ").split())]
    found = [number for number, name in enumerate(graph.class_names) if key(name) in words]
    found = [number for number in found if by_number or not graph.class_names[number].isdecimal()]
    return found[0] if len(found) == 1 and "not" not in words else None


def _classes(values: np.ndarray, graph: Graph) -> tuple[Ints, ...]:
    """By the classes' names, and by their numbers, as far as every answer is one."""
    distinct, codes = np.unique(values, return_inverse=True)
    words = [f"{each:.0f}" if isinstance(each, float) else each for each in distinct.tolist()]
    numbers = {str(number): number for number in range(max(graph.num_classes, 2))}
    by_name = {name: number for number, name in enumerate(graph.class_names)}
    readings = [[by_name.get(word) for word in words]]
    readings += [[(numbers | BOOLEANS[0]).get(word.casefold()) for word in words]]
    if not (whole := [np.array(reading)[codes] for reading in readings if None not in reading]):
        stray = next(word for word in words if word not in by_name)
        raise InputError(f"The expected answers hold {quote(stray)}, but the classes are {listing(graph.class_names)}.")
    return tuple(whole)
