"""Which type's column holds the classes, and which columns the user wants ignored."""

from collections.abc import Mapping, Sequence

from gatecrash.core.errors import InputError
from gatecrash.data.tables import roles
from gatecrash.data.text.cells import Table
from gatecrash.data.typed.names import type_called
from gatecrash.data.wording import listing, quote


def find_label(
    tables: Mapping[str, Table], free: Mapping[str, Sequence[int]], asked: str | None
) -> tuple[str | None, int | None]:
    """The labelled type and its column. `asked` is COLUMN or TYPE.COLUMN, and an empty COLUMN means no classes."""
    if asked is None:
        return _unasked(tables, free)
    is_header = any(asked in table.headers for table in tables.values())
    prefix, dot, column = asked.partition(".")
    if dot and not is_header and (name := type_called(prefix, tables)):
        return name, tables[name].find(column, "--label") if column else None
    if not asked:
        return None, None
    having = [name for name, table in tables.items() if table.matches(asked)]
    if not having:
        raise InputError(f"--label: no node table has a column {quote(asked)}. They have {_titles(tables, free)}.")
    if len(having) > 1:
        choices = _titles(tables, {name: tables[name].matches(asked) for name in having})
        raise InputError(f"--label: several node types have a column {quote(asked)}. Pass one of: {choices}.")
    return having[0], tables[having[0]].find(asked, "--label")


def find_ignored(tables: Sequence[tuple[str, Table]], asked: Sequence[str]) -> list[list[int]]:
    """For each table of a type or a relation, its columns that are named as COLUMN or as NAME.COLUMN."""

    def columns(entry: str) -> list[list[int]]:
        prefix, _, column = entry.partition(".")
        return [t.matches(entry) or (t.matches(column) if type_called(prefix, [name]) else []) for name, t in tables]

    found: list[list[int]] = [[] for _ in tables]
    for entry in asked:
        for name in [entry] if any(columns(entry)) else entry.split(","):
            if not any(matched := columns(name)):
                every = dict.fromkeys(header for _, table in tables for header in table.headers)
                raise InputError(f"--ignore: no table has a column {quote(name)}. They have {listing(every, 30)}.")
            found = [earlier + more for earlier, more in zip(found, matched, strict=True)]
    return found


def _unasked(tables: Mapping[str, Table], free: Mapping[str, Sequence[int]]) -> tuple[str | None, int | None]:
    """With many tables, a column that merely could hold classes is never taken for them."""
    named = {name: roles.named_labels(table, free[name], roles.LABEL_NAMES) for name, table in tables.items()}
    found = [(name, column) for name, columns in named.items() for column in columns]
    if len(found) == 1:
        return found[0]
    possible = named if found else {name: roles.possible_labels(table, free[name]) for name, table in tables.items()}
    if not any(possible.values()):
        return None, None
    raise InputError(
        f"Cannot tell which column holds the classes. Pass --label with one of: {_titles(tables, possible)}; "
        "or --label '' if there are none."
    )


def _titles(tables: Mapping[str, Table], columns: Mapping[str, Sequence[int]]) -> str:
    return listing((f"{name}.{tables[name].headers[column]}" for name in columns for column in columns[name]), 30)
