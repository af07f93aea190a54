"""Which tables hold nodes, and of what types."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.data.reading import Options
from gatecrash.data.tables import roles, screening
from gatecrash.data.tables.ends import asked_ends, named_ends
from gatecrash.data.text.cells import Cells, Table, is_unnamed, key
from gatecrash.data.typed.assembly import NODE_TYPE
from gatecrash.data.typed.names import refuse_twins, type_called, type_in_header
from gatecrash.data.typed.parts import part_of, stacked, without
from gatecrash.data.wording import listing

TYPE_HEADERS = re.compile(r".*:label|~label|_labels|node_?(type|labels)|ntype", re.I)


@dataclass(frozen=True)
class NodeTable:
    """Nodes of one type. `is_declared` says that the table names the type, and `type_column` in which column."""

    table: Table
    id_column: int
    is_declared: bool
    type_column: str | None = None

    @cached_property
    def ids(self) -> Cells:
        return self.table.fetch(self.id_column)


def find_ids(table: Table, name: str, options: Options, *, is_named_so: bool) -> int | None:
    """A node table's column of ids, and None for an edge table. `is_named_so` says that the file is called nodes."""
    columns = range(len(table.headers))
    declared = [column for column in table.called(["id"]) if ":id" in table.headers[column].lower()]
    if (named_ends(table.headers) or asked_ends(table, options.ends)) and not (is_named_so or declared):
        return None
    like_ids = [c for c in columns if screening.by_name(table.headers[c]) and not is_unnamed(table.headers[c])]
    index = screening.saved_index(table.headers)
    # A saved index holds the ids only if no other column is named like them.
    like_ids = [column for column in like_ids if column not in index] or like_ids
    first = next((column for column in columns if column not in index), 0)
    own = [c for c in columns if (c in like_ids or c == first) and type_in_header(table.headers[c], [name])]
    found = declared or table.called(roles.ID_NAMES) or own
    asked = table.matches(options.id) if options.id else []
    if len(found) == 1:
        return asked[0] if asked else found[0]
    only = asked or (like_ids if len(like_ids) == 1 else [])
    if only and (is_named_so or len(table.fetch(only[0]).words) == len(table.fetch(only[0]).codes)):
        return only[0]
    if is_named_so:
        raise InputError(f"Cannot tell which column of {table.name} holds the ids. Name it id, or pass it to --id.")
    return None


def by_type(table: Table, id_column: int, name: str, options: Options) -> Iterator[tuple[str, NodeTable]]:
    """A type is named by its id space, else by a column of types, else by its file."""
    if repeated := [header for header, times in Counter(table.headers).items() if times > 1]:
        raise InputError(f"{table.name} has more than one column named {listing(repeated)}.")
    if not len(table.fetch(id_column).codes):
        raise InputError(f"{table.name} has no rows.")
    column, space = _type_column(table, options), roles.id_space(table.headers[id_column])
    if column is None or space:
        header = None if column is None else table.headers[column]
        yield space or name or NODE_TYPE, NodeTable(table, id_column, bool(space), header)
        return
    cells = table.fetch(column)
    names, codes = np.unique([_first_label(word) for word in cells.words], return_inverse=True)
    limits.require_at_most(len(names), limits.MAX_NODE_TYPES, f"node types in {table.name}")
    refuse_twins(names.tolist(), table.place(column))
    if not names[0]:
        raise InputError(f"{table.place(column)} gives no type in some rows. Give each node one.")
    for code, each in enumerate(names.tolist()):
        part = part_of(table, codes[cells.codes] == code, [id_column])
        yield each, NodeTable(part, part.headers.index(table.headers[id_column]), True, table.headers[column])


def merged(files: Sequence[tuple[str | None, Sequence[tuple[str, NodeTable]]]]) -> dict[str, NodeTable]:
    """One table for each type. Each file comes with the whole that it is a part of by its name, if any.

    Neo4j's users mark the nodes without a class by another label, as `UnclassifiedMovie` beside `Movie`.
    """
    groups = defaultdict(list)
    for whole, parts in files:
        fellows = [others[0][0] for other, others in files if whole and other == whole and len(others) == 1]
        for name, part in parts:
            is_marked = len(parts) == 1 and part.type_column and len(set(fellows)) > 1
            groups[min(fellows, key=len) if is_marked else name].append((name, part))
    return {name: _merged([part for _, part in group], len(dict(group)) > 1) for name, group in groups.items()}


def _merged(parts: Sequence[NodeTable], is_renamed: bool) -> NodeTable:
    id_header = parts[0].table.headers[parts[0].id_column]
    tables = [
        replace(part.table, headers=[id_header if c == part.id_column else h for c, h in enumerate(part.table.headers)])
        for part in parts
    ]
    table, said = stacked(tables, [len(part.ids.codes) for part in parts]), {part.type_column for part in parts}
    # Further labels, as in `User;Banned`, are classes or a feature.
    spent = [
        c for c, header in enumerate(table.headers) if header in said and (is_renamed or len(table.fetch(c).words) == 1)
    ]
    table = without(table, spent)
    return NodeTable(table, table.headers.index(id_header), any(part.is_declared for part in parts))


def _type_column(table: Table, options: Options) -> int | None:
    """`labels` and `type` more often hold classes or a feature, so they must show that they hold types."""
    asked = (options.label or "").rpartition(".")[0]
    taken = {*table.named_by(options.ignore), *table.matches(options.label or "")}
    for column, header in enumerate(table.headers):
        if column in taken:
            continue
        if TYPE_HEADERS.fullmatch(header):
            return column
        if key(header) in ("labels", "type", "kind"):
            names = set(map(_first_label, table.fetch(column).words))
            is_one_name = key(header) == "labels" and len(names) == 1 and min(names)[:1].isalpha()
            if is_one_name or (asked and type_called(asked, names)):
                return column
    return None


def _first_label(cell: str) -> str:
    """Of `User;Banned`, `:User:Banned` or `['User', 'Banned']`."""
    return re.split(r"[;:,|]", cell.strip("[]: "))[0].strip("'\" ")
