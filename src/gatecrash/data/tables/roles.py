"""Which columns hold the ids, the classes and the ends of the edges. Position alone never decides the first two."""

import re
from collections.abc import Sequence
from functools import partial

from gatecrash.core.errors import InputError
from gatecrash.core.graph.limits import MAX_CLASSES
from gatecrash.data.reading import Options
from gatecrash.data.tables import screening
from gatecrash.data.tables.ends import (
    Ends,
    candidates,
    columns_of_ids,
    in_direction,
    pairs_of_roles,
    possible_ends,
    several_ends,
    stated_ends,
)
from gatecrash.data.text.cells import Cells, Table
from gatecrash.data.text.numbers import is_missing, is_plain_number, read_lists
from gatecrash.data.text.words import places_among
from gatecrash.data.wording import listing, quote

ID_NAMES = ("id", "nodeid", "node", "vertex", "vertexid")
LABEL_NAMES = (
    *("label", "labels", "class", "y", "target", "nodelabel", "classlabel", "classname"),
    *("fraud", "isfraud", "spam", "isspam"),
)
WEIGHT_NAMES = ("weight", "weights", "edgeweight", "w")
FEW_CLASSES = 50
# Kinds of thing, as against roles such as `payer` and `friend`, which nodes of one kind may have.
KINDS = {
    *("item", "product", "merchant", "business", "shop", "store", "device", "ip", "song", "book", "video", "page"),
    *("card", "phone", "email", "address", "review", "movie", "paper", "post", "transaction", "order"),
}
PEOPLE = {"user", "account", "customer", "client", "member", "author", "buyer", "cardholder", "reviewer"}
_ID_SPACE = re.compile(r".*:(?:id|start_id|end_id)\((.+?)\)(\{.*\})?", re.I)


class SeveralTypesError(InputError):
    """The tables are not those of a plain graph. They may be those of a typed one."""


def id_space(header: str) -> str | None:
    """`User` for Neo4j's `:ID(User)` or `:START_ID(User)`."""
    return match[1] if (match := _ID_SPACE.fullmatch(header)) else None


def find_ends(edges: Table, ids: Cells, options: Options) -> Ends:
    holds_ids = partial(_covers, ids)
    if stated := stated_ends(edges, options, holds_ids, is_typed=False):
        return Ends(stated)
    everything = range(len(edges.headers))
    found = everything if len(everything) == 2 else columns_of_ids(edges, options, holds_ids)
    if len(found) < 2:
        # Reading the likeliest pair says why its ids are not the nodes'.
        found = [end for pair in pairs_of_roles(edges.headers) for end in pair] or candidates(edges, options)
    if len(found) != 2:
        raise several_ends(edges, found if len(found) > 2 else everything, is_typed=False)
    return in_direction(edges, found, is_typed=False)


def _kind(header: str) -> str | None:
    """The last that the header names: `device` for `user_device_id`."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", header)]
    named = [word for word in (each.removesuffix("id") for each in words) if word in KINDS or word in PEOPLE]
    return None if not named else "person" if named[-1] in PEOPLE else named[-1]


def check_id_spaces(nodes: Table, id_column: int, edges: Table, ends: tuple[int, int]) -> None:
    """Account 7 and device 7 are different things, though their ids are alike."""
    headers = [nodes.headers[id_column], *(edges.headers[end] for end in ends)]
    declared = list(filter(None, map(id_space, headers)))
    kinds = list(filter(None, map(_kind, headers[1:])))
    if len(set(declared)) > 1:
        raise SeveralTypesError(f"The ids of {nodes.name} and {edges.name} are from different spaces.")
    if len(set(kinds)) > 1 and _shared(*map(edges.fetch, ends)):
        raise InputError(
            f"{edges.names(ends)} of {edges.name} seem to hold different kinds of node that share some ids. Give "
            "every node an id of its own or, if both hold one kind, name the columns source and target."
        )


def find_id(nodes: Table, edges: Table, options: Options) -> int:
    """The column that is named like an id, or else the one whose values the edges use."""
    named = nodes.called(ID_NAMES)
    ends = [edges.fetch(column) for column in possible_ends(edges, options)]

    def is_used(column: int) -> bool:
        cells = nodes.fetch(column)
        return 2 * len(cells.words) > len(cells.codes) and sum(_covers(cells, end) for end in ends) >= 2

    # Columns of fractions come last, since they are slow to read as text and seldom ids.
    everything = range(len(nodes.headers))
    tries = named, (column for column in everything if not nodes.holds_fractions(column)), everything
    found = next(filter(None, (list(filter(is_used, columns)) for columns in tries)), named)
    if len(found) != 1:
        raise InputError(
            f"Cannot tell which column of {nodes.name} holds the ids that {edges.name} uses. "
            f"Pass --id with one of: {nodes.names(found or range(len(nodes.headers)))}."
        )
    if any(nodes.headers[found[0]] in end for end in ends) and not named:
        raise InputError(f"{nodes.name} starts with the node {quote(nodes.headers[found[0]])}. Add a header row.")
    return found[0]


def _shared(one: Cells, other: Cells) -> int:
    return int((places_among(other.filled, one.filled) >= 0).sum())


def _covers(ids: Cells, end: Cells) -> bool:
    return 2 * _shared(ids, end) > len(end.filled)


def find_label(nodes: Table, free: Sequence[int], names: Sequence[str]) -> int | None:
    """The one column that is named like a label, or else the only one that could be it, if it holds words."""
    named = [column for column in nodes.called(names) if column in free]
    found = named_labels(nodes, free, names)
    if len(found) == 1:
        return found[0]
    if not found:
        found = possible_labels(nodes, free)
        worded = [column for column in found if not all(map(is_plain_number, nodes.fetch(column).filled))]
        if len(found) == 1 and worded and not named:
            return found[0]
        found = worded + [column for column in found + named if column not in worded]
    if not found:
        return None
    raise InputError(
        f"Cannot tell which column of {nodes.name} holds the classes. Pass --label with one of: "
        f"{listing(nodes.headers[column] for column in found)}; or --label '' if there are none."
    )


def named_labels(nodes: Table, free: Sequence[int], names: Sequence[str]) -> list[int]:
    # Gephi's `Label` is a caption, and Neo4j's `:LABEL` is often the same for every node.
    named = [column for column in nodes.called(names) if column in free]
    return [column for column in named if _could_be_classes(nodes.fetch(column), MAX_CLASSES, share=0.9)]


def possible_labels(nodes: Table, free: Sequence[int]) -> list[int]:
    unnamed = [column for column in free if not screening.by_name(nodes.headers[column])]
    unnamed = [column for column in unnamed if not nodes.holds_fractions(column)]
    return [column for column in unnamed if _could_be_classes(nodes.fetch(column), FEW_CLASSES, share=0.5)]


def _could_be_classes(cells: Cells, most: int, share: float) -> bool:
    if not 2 <= len(cells.filled) <= min(most, max(share * cells.num_filled, 2)):
        return False
    fractions = any(is_plain_number(word) and not float(word).is_integer() for word in cells.filled)
    return not fractions and not all(map(is_missing, cells.words)) and not (screening.dates(cells) or read_lists(cells))
