"""Which relations an edge table holds, and the node types at their ends."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.data.reading import Options
from gatecrash.data.tables import roles, screening
from gatecrash.data.tables.ends import Ends, Pair, in_direction, several_ends, stated_ends
from gatecrash.data.tables.links import TYPE_NAMES
from gatecrash.data.text.cells import Cells, Table, is_unnamed, key
from gatecrash.data.text.words import places_among
from gatecrash.data.typed.names import refuse_twins, relation_in_name, type_called, type_in_header
from gatecrash.data.typed.node_tables import NodeTable
from gatecrash.data.typed.parts import part_of, stacked, without
from gatecrash.data.typed.relations import Key
from gatecrash.data.wording import listing, quote

END_TYPE_NAMES = (
    ("sourcetype", "srctype", "fromtype", "starttype"),
    ("targettype", "dsttype", "totype", "endtype", "destinationtype"),
)
UNKNOWN = -1

EdgeTable = tuple[Table, Pair]


def by_relation(
    table: Table, ends: Pair, words: Sequence[str], nodes: Mapping[str, NodeTable], options: Options
) -> Iterator[tuple[Key, EdgeTable]]:
    """`words` are those of the file's name. Rows of one name that join several pairs of types are several relations."""
    types, (source, own_name, target) = list(nodes), relation_in_name(words, nodes)
    if not (size := len(table.fetch(ends[0]).codes)):
        raise InputError(f"There are no edges in {table.name}.")
    ignored = table.named_by(options.ignore)
    typed = [c for c, header in enumerate(table.headers) if key(header) in TYPE_NAMES or header == "~label"]
    typed = [column for column in typed if column not in (*ends, *ignored)][:1]
    names = table.fetch(typed[0]) if typed else Cells([""], np.zeros(size, dtype=np.int64))
    limits.require_at_most(len(names.words), limits.MAX_RELATIONS, f"relations in {table.name}")
    refuse_twins(names.words, table.name)

    stated = [table.called(called)[:1] for called in END_TYPE_NAMES]
    near, far = (
        _end_types(table, end, column, in_name, nodes, names.codes)
        for end, column, in_name in zip(ends, stated, (source, target), strict=True)
    )
    found, group = np.unique((names.codes * len(types) + near) * len(types) + far, return_inverse=True)
    limits.require_at_most(len(found), limits.MAX_RELATIONS, f"relations in {table.name}")
    spent = [*typed, *stated[0], *stated[1]]
    rest, end_headers = without(table, spent), [table.headers[end] for end in ends]
    for number, code in enumerate(found.tolist()):
        name, one, other = np.unravel_index(code, (len(names.words), len(types), len(types)))
        part = part_of(rest, group == number, _places(rest, end_headers))
        yield (types[one], names.words[name] or own_name, types[other]), (part, _places(part, end_headers))


def merged(parts: Sequence[tuple[Key, EdgeTable]]) -> dict[Key, EdgeTable]:
    """One table for each relation."""
    groups = defaultdict(list)
    for relation, part in parts:
        groups[relation].append(part)
    return {relation: _merged(group) for relation, group in groups.items()}


def _merged(parts: Sequence[EdgeTable]) -> EdgeTable:
    names = [parts[0][0].headers[end] for end in parts[0][1]]
    tables = [
        replace(table, headers=[names[ends.index(c)] if c in ends else h for c, h in enumerate(table.headers)])
        for table, ends in parts
    ]
    table = stacked(tables, [len(table.fetch(ends[0]).codes) for table, ends in parts])
    return table, _places(table, names)


def _places(table: Table, headers: Sequence[str]) -> Pair:
    first = table.headers.index(headers[0])
    return first, table.headers.index(headers[1], first + 1 if headers[0] == headers[1] else 0)


def find_ends(table: Table, words: Sequence[str], nodes: Mapping[str, NodeTable], options: Options) -> Ends:
    """`words` are those of the file's name. One like `user_rates_item` states the direction."""
    if stated := stated_ends(table, options, partial(_mostly_ids, nodes=nodes), is_typed=True):
        return Ends(stated)
    found = in_direction(table, _two_columns(table, nodes, options), is_typed=True)
    source, _, target = relation_in_name(words, nodes)
    for pair in (found.columns, found.columns[::-1]) if found.question and source != target else ():
        if [_type_of_header(table.headers[end], nodes) for end in pair] == [source, target]:
            return Ends(pair)
    return found


def _two_columns(table: Table, nodes: Mapping[str, NodeTable], options: Options) -> Sequence[int]:
    if len(table.headers) == 2 and _holds_ids(table.fetch(0), nodes):
        return 0, 1
    spent = table.named_by(options.ignore) | screening.saved_index(table.headers)
    free = {column: header for column, header in enumerate(table.headers) if column not in spent}
    of_types = [column for column, header in free.items() if _type_of_header(header, nodes)]
    like_ids = [column for column, header in free.items() if screening.by_name(header) and not is_unnamed(header)]
    only_two = [column for column in free if len(free) == 2 and _holds_ids(table.fetch(column), nodes)]
    for found in (of_types, like_ids, only_two):
        if len(found) == 2 and len(of_types) <= 2:
            return found
    if len(several := {*of_types, *like_ids}) > 2:
        raise several_ends(table, several, is_typed=True)
    raise InputError(
        f"Cannot tell whether {table.name} holds nodes or edges: it has {listing(table.headers)}. Name a node table's "
        "column of ids id, or pass an edge table's ends as --ends SOURCE,TARGET."
    )


def _mostly_ids(cells: Cells, nodes: Mapping[str, NodeTable]) -> bool:
    is_id = np.any([places_among(cells.filled, each.ids.words) >= 0 for each in nodes.values()], axis=0)
    return 2 * int(is_id.sum()) > len(cells.filled)


def _holds_ids(cells: Cells, nodes: Mapping[str, NodeTable]) -> bool:
    return any((places_among(cells.words, each.ids.words) >= 0).any() for each in nodes.values())


def _type_of_header(header: str, nodes: Mapping[str, NodeTable]) -> str | None:
    """The type that it names, or the only one whose ids are under the same header."""
    alike = [name for name, each in nodes.items() if key(each.table.headers[each.id_column]) == key(header)]
    return type_in_header(header, nodes) or (
        alike[0] if len(alike) == 1 and key(header) not in roles.ID_NAMES else None
    )


def _end_types(
    table: Table, end: int, stated: list[int], in_name: str | None, nodes: Mapping[str, NodeTable], relation: Ints
) -> Ints:
    """For each row, the place among the types of the node at this end."""
    types, header = list(nodes), table.headers[end]
    if (space := roles.id_space(header)) and space not in nodes:
        raise InputError(
            f"{table.place(end)} holds ids of the space {quote(space)}, but there are node tables only for "
            f"{listing(types)}. Ids from different spaces name different nodes. Add a table of those nodes."
        )
    if stated and not space:
        cells = table.fetch(stated[0])
        called = [type_called(word, types) for word in cells.words]
        if None in called:
            stray = quote(cells.words[called.index(None)])
            raise InputError(f"{table.place(stated[0])} holds {stray}, but the node types are {listing(types)}.")
        return np.array([types.index(name) for name in called if name])[cells.codes]
    if name := space or _type_of_header(header, nodes) or in_name:
        return np.full(len(relation), types.index(name))

    found = _by_ids(table, end, nodes)
    # An unknown id counts with the commonest type of its relation, whose reader then reports it.
    for code in np.unique(relation[found == UNKNOWN]):
        rows = relation == code
        found[rows & (found == UNKNOWN)] = np.bincount(found[rows & (found != UNKNOWN)], minlength=1).argmax()
    return found


def _by_ids(table: Table, end: int, nodes: Mapping[str, NodeTable]) -> Ints:
    cells, types = table.fetch(end), list(nodes)
    owner = np.full(len(cells.words), UNKNOWN)
    for number, each in enumerate(nodes.values()):
        is_its = places_among(cells.words, each.ids.words) >= 0
        for code in np.flatnonzero(is_its & (owner != UNKNOWN))[:1]:
            first, second = types[owner[code]], types[number]
            raise InputError(
                f"{table.place(end)} holds {quote(cells.words[code])}, which is an id in both {quote(first)} and "
                f"{quote(second)}. Say which it is: name the column after the type, as in {quote(first + '_id')}, "
                "or add the columns source_type and target_type."
            )
        owner[is_its] = number
    return owner[cells.codes]
