"""An injection and its effect as CSV tables, in the user's own ids, columns and units."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product, starmap
from math import prod

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.graph.column import Column, named_or_numbered
from gatecrash.core.graph.graph import UNLABELLED
from gatecrash.core.graph.types import LinkType, Types
from gatecrash.core.runtime.spreadsheet import csv_bytes
from gatecrash.core.threat.injection import Injection
from gatecrash.report.tables import falls
from gatecrash.results.audit import AuditFigures
from gatecrash.results.setting import GraphRecord

LARGEST_EXACT_INTEGER = 2**53


def fake_nodes(injection: Injection, graph: GraphRecord, prefix: str) -> bytes:
    rows = injection.features.numpy()
    ids = [f"{prefix}{fake}" for fake in range(len(rows))]
    if graph.types is None or graph.types.width == graph.features:
        columns = [
            cells for column in named_or_numbered(graph.columns, graph.features, "x") for cells in _cells(column, rows)
        ]
    else:
        columns = list(_typed_cells(graph.types, injection.features))
    headers = [name for name, _ in columns]
    return csv_bytes(
        ["fake id" if "id" in headers else "id", *headers], zip(ids, *(cells for _, cells in columns), strict=True)
    )


def fake_edges(injection: Injection, graph: GraphRecord, prefix: str, partner_ids: Mapping[int, str]) -> bytes:
    real, types = graph.nodes, graph.types

    def name(node: int) -> str:
        return partner_ids[node] if node < real else f"{prefix}{node - real}"

    def table(headers: list[str], rows: Iterable[list[str]]) -> bytes:
        values = edge_cells(injection, graph)
        headers = headers + [f"edge {header}" if header in headers else header for header in values]
        return csv_bytes(headers, ([*row, *cells] for row, *cells in zip(rows, *values.values(), strict=True)))

    edges = injection.edges.T.tolist()
    if types is None or injection.relations is None:
        return table(["source", "target"], ([name(source), name(target)] for source, target in edges))

    def typed(ends: list[int], link: LinkType) -> list[str]:
        """Once, in the direction of the relation that the link is called by."""
        source, relation, target = types.key(stated := types.stated(link))
        names = zip(ends if stated == link.out else ends[::-1], (source, target), strict=True)
        bare = [
            name(node) if kind == types.labelled_name else name(node).removeprefix(f"{kind}:") for node, kind in names
        ]
        return [*bare, source, relation, target]

    rows = map(typed, edges, starmap(LinkType, injection.relations.T.tolist()), strict=False)
    return table(["source", "target", "source_type", "relation", "target_type"], rows)


def edge_cells(injection: Injection, graph: GraphRecord) -> dict[str, list[object]]:
    """Each link's values by column. A column is empty where the link's relation lacks it."""
    types, found = graph.types, dict[str, list[object]]()
    relations = np.zeros(injection.num_edges, dtype=np.int64)
    if types is not None and injection.relations is not None:
        relations = np.array([types.valued(max(link)) for link in injection.relations.T.tolist()], dtype=np.int64)
    for relation, (field, values) in product(np.unique(relations).tolist(), (injection.edge_values or {}).items()):
        links = np.flatnonzero(relations == relation)
        rows = values[links].reshape(len(links), -1)
        rows = (rows if rows.dtype == torch.float32 else rows.double()).numpy()
        width, named = rows.shape[1], types.relations[relation].columns if types else graph.edge_columns
        if types is not None and types.is_hetero:
            width = sum(prod(each.shape) for each in types.relations[relation].values if each.field == field)
        weights = [Column("weight", 0, width)] * bool(width)
        for column in named_or_numbered(named, width, "attr") if field == "edge_attr" else weights:
            for header, cells in _cells(column, rows):
                filled = found.setdefault(header, [None] * injection.num_edges)
                for link, cell in zip(links, cells, strict=True):
                    filled[link] = cell
    return found


def targets(result: AuditFigures) -> bytes:
    details, names = result.details, result.setting.graph.class_names
    columns: dict[str, Sequence[object]] = {
        "id": details.ids,
        "label": [None if label == UNLABELLED else names[label] for label in details.labels],
        "degree": details.degrees,
        "clean_prediction": [names[number] for number in details.clean.classes],
        "clean_margin": details.clean.margins,
    }
    for prefix, finding, injection in zip(("", "rare_class_"), result.findings, details.injections, strict=False):
        flipped = set(result.runs[finding.run].verdict.flipped)
        columns[f"{prefix}attacked_prediction"] = [names[number] for number in injection.predictions.classes]
        columns[f"{prefix}attacked_margin"] = injection.predictions.margins
        columns[f"{prefix}flipped"] = [int(node in flipped) for node in result.setting.goal.targets]
    columns["runs_that_flipped_it"] = falls(result)
    return csv_bytes(list(columns), zip(*columns.values(), strict=True))


def _typed_cells(types: Types, rows: Tensor) -> Iterator[tuple[str, Sequence[object]]]:
    """Each type that occurs has its own columns, which are empty in the other types' rows."""
    kinds = types.of_rows(rows).tolist()
    yield "type", [types.nodes[number].name for number in kinds]
    for number in sorted(set(kinds)):
        own = types.nodes[number]
        for column in named_or_numbered(own.columns, own.width, "x"):
            for name, cells in _cells(column, rows.numpy()[np.equal(kinds, number)]):
                values = iter(cells)
                yield f"{own.name}.{name}", [next(values) if kind == number else None for kind in kinds]


def _cells(column: Column, rows: np.ndarray) -> Iterator[tuple[str, Sequence[object]]]:
    values = rows[:, column.start : column.stop]
    if column.categories and np.isin(values, (0, 1)).all() and (values.sum(1) <= 1).all():
        yield column.name, [column.categories[row.argmax()] if row.any() else None for row in values]
    elif column.categories:
        for category, part in zip(column.categories, values.T, strict=True):
            yield f"{column.name}={category}", _numbers(part)
    else:
        for position, part in enumerate(values.T):
            yield column.name if values.shape[1] == 1 else f"{column.name}[{position}]", _numbers(part)


def _numbers(values: np.ndarray) -> Sequence[object]:
    if (values == values.round()).all() and (np.abs(values) < LARGEST_EXACT_INTEGER).all():
        return values.astype(np.int64).tolist()
    # By way of text, so that a float32 reads 0.1 and not 0.10000000149.
    return values.astype(str).astype(float).tolist()
