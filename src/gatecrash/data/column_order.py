"""A graph's columns, put in the order that a model expects."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from gatecrash.core.arrays import row_blocks
from gatecrash.core.errors import InputError
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import Graph
from gatecrash.data.array_files import read_json
from gatecrash.data.mapping import as_tensor
from gatecrash.data.reading import reading
from gatecrash.data.spill import collect
from gatecrash.data.wording import listing, quote

ColumnOrder = Sequence[str | Column] | str | os.PathLike[str]
"""Names, another graph's `columns`, or an earlier result's folder."""

ABSENT = -1


def wanted_columns(order: ColumnOrder) -> Sequence[str | Column]:
    return _of_result(Path(order)) if isinstance(order, str | os.PathLike) else order


def names_of(wanted: Sequence[str | Column]) -> tuple[str, ...]:
    return tuple(column.name if isinstance(column, Column) else column for column in wanted)


def in_order(graph: Graph, wanted: Sequence[str | Column]) -> Graph:
    """With those columns alone. A category that the model knows and the graph lacks becomes a feature of zeros."""
    if graph.types is not None and len(graph.types.nodes) > 1:
        raise InputError(
            "A graph with several node types takes no --columns. Order each type's table as the model expects."
        )
    have = {column.name: column for column in graph.columns}
    if not have:
        raise InputError(f"--columns orders a table's columns by name, and those of {graph.name} have no names.")
    names = names_of(wanted)
    if missing := [name for name in names if name not in have]:
        raise InputError(
            f"--columns: {graph.name} has no feature {listing(missing)}. It has {listing(have, 30)}. "
            "`gatecrash inspect` says why a column was left out."
        )
    if len(set(names)) < len(names):
        raise InputError("--columns must name each of the model's columns once.")

    sources: list[int] = []
    columns = []
    for name, asked in zip(names, wanted, strict=True):
        shape = asked if isinstance(asked, Column) else have[name]
        start = len(sources)
        sources += _features(have[name], shape)
        columns.append(replace(shape, start=start, stop=len(sources), gaps=have[name].gaps))
    x, places = graph.x.numpy(), np.array(sources)
    x = collect(np.where(places == ABSENT, 0, x[rows][:, places]) for rows in row_blocks(*x.shape))
    notes = [note for note in graph.notes if not note.startswith("Features are in the file's order")]
    notes.append(f"Features are in the order that was asked for: {listing(names, 5)}.")
    if rest := [name for name in have if name not in names]:
        notes.append(f"Dropped the columns that --columns does not name: {listing(rest)}.")
    features = as_tensor(np.ascontiguousarray(x))
    origin = graph.origin and replace(graph.origin, columns=names)
    moved: dict[int | None, int] = {old: new for new, old in enumerate(sources)}
    derived = {
        moved[feature]: (words, moved.get(source))
        for feature, (words, source) in graph.derived_as_listed.items()
        if feature in moved
    }
    types = graph.types and replace(
        graph.types, nodes=(replace(graph.types.nodes[0], shape=(len(sources),), columns=tuple(columns)),)
    )
    return replace(
        graph,
        x=features,
        types=types,
        columns=tuple(columns),
        notes=tuple(notes),
        origin=origin,
        derived_as_listed=derived,
    )


def _features(column: Column, shape: Column) -> list[int]:
    if column.categories and shape.categories:
        if new := [category for category in column.categories if category not in shape.categories]:
            raise InputError(f"--columns: {quote(column.name)} holds {listing(new)}, which the model has no input for.")
        places = {category: column.start + place for place, category in enumerate(column.categories)}
        return [places.get(category, ABSENT) for category in shape.categories]
    if column.categories or shape.categories or column.stop - column.start != shape.stop - shape.start:
        raise InputError(f"--columns: {quote(column.name)} does not hold the same kind of value as it did before.")
    return list(range(column.start, column.stop))


def _of_result(path: Path) -> Sequence[Column]:
    path = path / "result.json" if path.is_dir() else path
    with reading(path):
        columns = TypeAdapter(list[Column]).validate_python(read_json(path)["setting"]["graph"]["columns"])
    if not columns:
        raise InputError(f"--columns: the graph that {path.name} is about had no named columns.")
    return columns
