"""An injection and its effect as CSV tables, in the user's own ids, columns and units."""

from collections.abc import Iterator, Sequence

import numpy as np

from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import UNLABELLED
from gatecrash.core.runtime.spreadsheet import csv_bytes
from gatecrash.report.tables import falls
from gatecrash.results.audit import AuditFigures, Finding
from gatecrash.results.setting import GraphRecord

LARGEST_EXACT_INTEGER = 2**53


def fake_nodes(result: AuditFigures, finding: Finding) -> bytes:
    rows = result.runs[finding.run].injection.features.numpy()
    ids = [f"{result.details.fake_prefix}{fake}" for fake in range(len(rows))]
    columns = [cells for column in _columns(result.setting.graph) for cells in _cells(column, rows)]
    headers = [name for name, _ in columns]
    return csv_bytes(
        ["fake id" if "id" in headers else "id", *headers], zip(ids, *(cells for _, cells in columns), strict=True)
    )


def fake_edges(result: AuditFigures, finding: Finding) -> bytes:
    details, real = result.details, result.setting.graph.nodes

    def name(node: int) -> str:
        return details.partner_ids[node] if node < real else f"{details.fake_prefix}{node - real}"

    edges = result.runs[finding.run].injection.edges.T.tolist()
    return csv_bytes(["source", "target"], ((name(source), name(target)) for source, target in edges))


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


def _columns(graph: GraphRecord) -> list[Column]:
    """The user's columns, and one for each feature that they leave unnamed."""
    named = {feature for column in graph.columns for feature in range(column.start, column.stop)}
    unnamed = [Column(f"x{feature}", feature, feature + 1) for feature in range(graph.features) if feature not in named]
    return sorted([*graph.columns, *unnamed], key=lambda column: column.start)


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
