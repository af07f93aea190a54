"""The answers that the user's own system gave, from a file, an array or a mapping by id."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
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

    `of_class` is the class that a single score is about, if its header says so.
    """

    nodes: Ints
    scores: np.ndarray | None = None
    classes: tuple[Ints, ...] = ()
    of_class: int | None = None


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
        headers = list(map(str, getattr(given, "columns", [given.name] if given.ndim == 1 else [])))
        if given.ndim == 2 and set(map(key, headers)) & set(ID_KEYS):
            columns = {name: given.iloc[:, place].tolist() for place, name in enumerate(headers)}
            return _from_table(Table.of("the expected answers", columns), graph)
        return _checked(node_numbers_of(graph, given.index), _array(given), headers, graph)
    values, nodes = _array(given), graph.scored_nodes
    if values.shape[:1] != nodes.shape:
        raise InputError(
            f"The expected answers have shape {values.shape}, but the model classifies {len(nodes):,} nodes. Give a "
            "row for each, or a mapping from some nodes' ids."
        )
    return _checked(nodes, values, [], graph)


def _array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        return (values.double() if values.is_floating_point() else values).numpy(force=True)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"The expected answers must be {FORMS}: {first_line(error)}.") from error


def _is_id(word: str, graph: Graph) -> bool:
    try:
        return bool(len(node_numbers_of(graph, word)))
    except InputError:
        return False


def _from_table(table: Table, graph: Graph) -> Expected:
    stated = table.matches(graph.origin.id) if graph.origin and graph.origin.id else []
    every = range(len(table.headers))
    named = [column for column in every if key(table.headers[column]).endswith("id")]
    id_column = [*stated, *table.called(ID_KEYS), *named, 0][0]
    # pandas saves its index before the columns.
    columns = [c for c in every if c != id_column and not (c < id_column and is_unnamed(table.headers[c]))]
    ids = table.fetch(id_column)
    try:
        nodes = node_numbers_of(graph, ids.words)[ids.codes]
    except InputError as error:
        raise InputError(f"{table.place(id_column)} must hold the nodes' ids. {error}") from None
    values = [_column(table, column) for column in columns]
    if not values or (len(values) > 1 and not all(each.dtype.kind == "f" for each in values)):
        raise InputError(f"Beside the ids, {table.name} must hold {FORMS}. It has {listing(table.headers)}.")
    return _checked(nodes, np.column_stack(values), [table.headers[column] for column in columns], graph)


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
    scores, named = values.astype(float), [_class_in(header, graph) for header in headers]
    if scores.shape[1] == 1:
        return Expected(nodes, scores, of_class=named[0] if named else None)
    if len(set(named) - {None}) == scores.shape[1]:
        scores = scores[:, np.argsort(np.array(named))]
    return Expected(nodes, scores)


def _class_in(header: str, graph: Graph) -> int | None:
    """`banned` for `banned`, `p_banned` or `banned score`. A number is taken for a position, and so names none."""
    words = [key(word) for word in (header, *header.replace("_", " ").split())]
    found = [number for number, name in enumerate(graph.class_names) if key(name) in words and not name.isdecimal()]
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
