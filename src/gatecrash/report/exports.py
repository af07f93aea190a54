"""An injection and its effect as CSV tables, in the user's own ids, columns and units."""

from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np
from torch import Tensor

from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import UNLABELLED
from gatecrash.core.graph.types import LinkType, Types
from gatecrash.core.runtime.spreadsheet import csv_bytes
from gatecrash.report.tables import falls
from gatecrash.results.audit import AuditFigures, Finding

LARGEST_EXACT_INTEGER = 2**53


def fake_nodes(result: AuditFigures, finding: Finding) -> bytes:
    rows = result.runs[finding.run].injection.features.numpy()
    ids = [f"{result.details.fake_prefix}{fake}" for fake in range(len(rows))]
    graph = result.setting.graph
    if graph.types is None or graph.types.width == graph.features:
        columns = [cells for column in _columns(graph.columns, graph.features) for cells in _cells(column, rows)]
    else:
        columns = list(_typed_cells(graph.types, result.runs[finding.run].injection.features))
    headers = [name for name, _ in columns]
    return csv_bytes(
        ["fake id" if "id" in headers else "id", *headers], zip(ids, *(cells for _, cells in columns), strict=True)
    )


def fake_edges(result: AuditFigures, finding: Finding) -> bytes:
    details, real = result.details, result.setting.graph.nodes

    def name(node: int) -> str:
        return details.partner_ids[node] if node < real else f"{details.fake_prefix}{node - real}"

    injection, types = result.runs[finding.run].injection, result.setting.graph.types
    edges = injection.edges.T.tolist()
    if types is None or injection.relations is None:
        return csv_bytes(["source", "target"], ((name(source), name(target)) for source, target in edges))

    def typed(ends: list[int], link: LinkType) -> list[str]:
        """Once, in the direction of the relation that the link is called by."""
        source, relation, target = types.key(stated := types.stated(link))
        names = zip(ends if stated == link.out else ends[::-1], (source, target), strict=True)
        bare = [
            name(node) if kind == types.labelled_name else name(node).removeprefix(f"{kind}:") for node, kind in names
        ]
        return [*bare, source, relation, target]

    rows = map(typed, edges, starmap(LinkType, injection.relations.T.tolist()))
    return csv_bytes(["source", "target", "source_type", "relation", "target_type"], rows)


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
        for column in _columns(own.columns, own.width):
            for name, cells in _cells(column, rows.numpy()[np.equal(kinds, number)]):
                values = iter(cells)
                yield f"{own.name}.{name}", [next(values) if kind == number else None for kind in kinds]


def _columns(columns: Sequence[Column], width: int) -> list[Column]:
    """The user's columns, and one for each feature that they leave unnamed."""
    named = {feature for column in columns for feature in range(column.start, column.stop)}
    unnamed = [Column(f"x{feature}", feature, feature + 1) for feature in range(width) if feature not in named]
    return sorted([*columns, *unnamed], key=lambda column: column.start)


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
