"""What a column of a node table becomes."""

import re

import pytest

import gatecrash
from gatecrash.data.tables.features import encode
from gatecrash.data.text.cells import Cells, Table
from gatecrash.data.text.labels import read_classes

LABELS = Cells.of(["ok", "fraud"] * 15).codes


def encoded(cells, header="c", separator=",", labels=None):
    notes = []
    table = Table("nodes.csv", [header], lambda _: Cells.of(cells), separator)
    blocks = encode(table, [0], [LABELS[: len(cells)] if labels is None else labels], notes)
    return blocks[0].values.tolist() if blocks else None, " ".join(notes)


@pytest.mark.parametrize(
    ("cells", "rows", "note"),
    [
        (["1.234", "2e3", "−4"], [[pytest.approx(1.234)], [2000], [-4]], ""),
        (["1,234.5", "2"], [[1234.5], [2]], ""),
        (["1.234,5", "2"], [[1234.5], [2]], "decimal comma"),
        (["Yes", "no"], [[1], [0]], ""),
        (["1", "", "n/a", "8", "9", "2"], [[1], [2], [2], [8], [9], [2]], "2 empty cells, filled with its median, 2"),
        (["NA", "EU", "", "NA"], [[0, 0, 1], [0, 1, 0], [1, 0, 0], [0, 0, 1]], "a category of its own"),
        (["01", "20", "01"], [[1, 0], [0, 1], [1, 0]], ""),
        (["[1, 0.5]", "", "[2, 3]"], [[1, 0.5], [0, 0], [2, 3]], "filled with zeros"),
        (["0;1;0", "1;1;0"], [[0, 1, 0], [1, 1, 0]], ""),
        (["[2]", "[0, 1]", "[]"], [[0, 0, 1], [1, 1, 0], [0, 0, 0]], "feature ids"),
    ],
)
def test_cells_become_numbers_in_the_users_units(cells, rows, note):
    values, notes = encoded(cells)
    assert values == rows
    assert note in notes


@pytest.mark.parametrize(
    ("header", "cells", "why"),
    [
        ("merchant_id", ["1", "2", "1"], "marks it as an id"),
        ("row", [str(row) for row in range(30)], "look like ids"),
        ("phone", [str(5550000000 + 37 * row) for row in range(30)], "look like ids"),
        ("name", [f"User {row}" for row in range(30)], "free text"),
        ("joined", ["2024-01-31", "2024-01-31", "2024-02-01"], "dates"),
        ("banned", ["0", "1"] * 15, "gives the class away"),
        ("reason", ["", "spam", "", "bot", "", "spam"] * 5, "gives the class away"),
        ("days_since_ban", [str(row) if row % 2 else "" for row in range(30)], "gives the class away"),
    ],
)
def test_columns_that_would_mislead_are_left_out_with_the_reason(header, cells, why):
    values, notes = encoded(cells, header)
    assert values is None
    assert f"'{header}' of nodes.csv was left out" in notes
    assert why in notes


def test_a_number_that_separates_the_classes_is_kept_with_a_warning():
    values, notes = encoded([str(row % 2 + row / 100) for row in range(30)], "paid")
    assert len(values) == 30
    assert "alone tells the classes apart" in notes


@pytest.mark.parametrize(
    ("cells", "separator", "why"),
    [
        (["1,200", "5"], ",", "'1,200', where the mark may separate thousands or decimals"),
        (["1.200", "5"], ";", "'1.200', where the mark"),
        (["1", "2", "#DIV/0!"], ",", "holds numbers, but also '#DIV/0!'"),
        (["$1", "$2", "$1"], ",", "holds numbers, but also '$1'"),
        (["1,5", "2,5", "3.0"], ";", "holds numbers, but also '3.0'"),
        (["1e300", "2"], ",", "too large"),
        (["0,1,0", "0,1,0,0"], ",", "lists of 3 to 4 numbers"),
        (["[1000000000000]", "[1, 2]"], ",", "Too many features"),
    ],
)
def test_doubtful_numbers_are_refused(cells, separator, why):
    with pytest.raises(gatecrash.InputError, match=re.escape(why)):
        encoded(cells, separator=separator)


@pytest.mark.parametrize(
    ("cells", "labels", "names"),
    [
        (["10", "2", "2.0", "unknown"], [1, 0, 0, -1], ("2", "10")),
        (["0", "2", "-1"], [0, 2, -1], ("0", "1", "2")),
        (["1", "-1"], [1, 0], ("-1", "1")),
        (["NA", "EU", ""], [1, 0, -1], ("EU", "NA")),
    ],
)
def test_classes_keep_their_names_and_order(cells, labels, names):
    found = read_classes(Cells.of(cells), "label", [])
    assert (found[0].tolist(), found[1]) == (labels, names)


@pytest.mark.parametrize(
    ("file", "rows"),
    [
        ({"features_json": '{"b": [0, 2], "a": [1], "ghost": [0]}'}, [[5, 0, 1, 0], [6, 1, 0, 1], [7, 0, 0, 0]]),
        ({"features_json": '{"b": [0.5, 2], "a": [1, 1], "c": [0, 3]}'}, [[5, 1, 1], [6, 0.5, 2], [7, 0, 3]]),
        ({"features_csv": "node_id,feature_id,value\nb,1,0.5\na,0,2\n"}, [[5, 2, 0], [6, 0, 0.5], [7, 0, 0]]),
    ],
)
def test_a_separate_file_of_features(folder, file, rows):
    graph = gatecrash.load(folder(nodes_csv="id,age,label\na,5,x\nb,6,y\nc,7,x\n", edges_csv="a,b\n", **file))
    assert graph.x.tolist() == rows
    assert [(column.name, column.start) for column in graph.columns] == [("age", 0), ("features", 1)]
