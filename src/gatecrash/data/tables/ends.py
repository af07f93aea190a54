"""Which two columns of an edge table hold its ends, and which of them is the source."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from gatecrash.core.errors import InputError
from gatecrash.core.graph.split_fields import words_of
from gatecrash.data.reading import Options
from gatecrash.data.tables.files import table_stem
from gatecrash.data.tables.screening import by_name, saved_index
from gatecrash.data.text.cells import Cells, Table, is_unnamed, key
from gatecrash.data.text.numbers import is_plain_number
from gatecrash.data.wording import listing, quote

Pair = tuple[int, int]

END_NAMES = [
    (source + tail, target + tail)
    for source, target in [
        *(("source", "target"), ("source", "destination"), ("src", "dst"), ("src", "dest"), ("src", "tgt")),
        *(("from", "to"), ("start", "end"), ("sender", "receiver"), ("sender", "recipient"), ("outv", "inv")),
    ]
    for tail in ("id", "", "node", "nodeid", "account", "user")
] + [("id1", "id2"), ("node1", "node2")]
SPANS = {("start", "end"): 1, ("from", "to"): 2}
"""Names that times have too, each with the number of further columns of ids that puts it in doubt."""
SOURCE_WORDS = (
    *("source", "src", "from", "start", "sender", "payer", "orig", "origin", "originator"),
    *("follower", "citing", "caller", "rater"),
)
TARGET_WORDS = (
    *("target", "tgt", "dst", "dest", "destination", "to", "end", "receiver", "recipient", "payee", "beneficiary"),
    *("followed", "followee", "following", "cited", "callee", "rated", "ratee"),
)
QUANTITY_WORDS = {
    *("weight", "weights", "edgeweight", "w", "amount", "fee", "price", "value", "count", "quantity", "score"),
    *("rating", "stars", "time", "timestamp", "ts", "date", "year", "month", "day", "hour", "step", "duration"),
}
_OF_A_NODE = re.compile(r"(id|name|node|account|user)*")


class Ends(NamedTuple):
    """`question` asks for the direction, if the headers do not state it."""

    columns: Pair
    question: str | None = None


def named_ends(headers: Sequence[str]) -> Pair | None:
    return next(iter(_named_pairs(headers)), None)


def asked_ends(table: Table, asked: Sequence[str]) -> Pair | None:
    """The pair of --ends that this table has. One written as FILE.COLUMN comes before one for every table."""
    pairs, prefix = list(zip(asked[::2], asked[1::2], strict=True)), _prefix(table)
    own = [[name.removeprefix(prefix) for name in pair] for pair in pairs if any(n.startswith(prefix) for n in pair)]
    fitting = own or [list(pair) for pair in pairs if all(map(table.matches, pair))]
    found = {(table.find(source, "--ends"), table.find(target, "--ends")) for source, target in fitting}
    if len(found) > 1 or any(source == target for source, target in found):
        raise InputError(f"--ends must name one source and another target in {table.name}.")
    return next(iter(found), None)


def refuse_unused_ends(tables: Sequence[Table], asked: Sequence[str]) -> None:
    for pair in zip(asked[::2], asked[1::2], strict=True):
        if not any(asked_ends(table, pair) for table in tables):
            held = "; ".join(f"{table.name} has {listing(table.headers, 30)}" for table in tables)
            raise InputError(f"--ends: no edge table has both {quote(pair[0])} and {quote(pair[1])}. {held}.")


def possible_ends(table: Table, options: Options) -> Sequence[int]:
    """By the headers and the options alone."""
    sure = [pair for pair in _named_pairs(table.headers) if not _may_be_a_span(table, pair)]
    return asked_ends(table, options.ends) or [end for pair in sure for end in pair] or candidates(table, options)


def stated_ends(table: Table, options: Options, holds_ids: Callable[[Cells], bool], *, is_typed: bool) -> Pair | None:
    """Those that --ends or the headers name, unless other columns could be meant. Without a header, the first two."""
    if asked := asked_ends(table, options.ends):
        return asked
    if all(map(is_unnamed, table.headers)):
        return 0, 1
    ignored = table.named_by(options.ignore)
    named = [pair for pair in _named_pairs(table.headers) if not ignored & {*pair}]
    sure = [pair for pair in named if not _may_be_a_span(table, pair)]
    taken = ignored.union(*named)
    pairs = named + [pair for pair in pairs_of_roles(table.headers) if not taken & {*pair}]
    # Gephi writes an edge's lifetime as `start` and `end`, beside its `source` and `target`.
    pairs = [pair for pair in pairs if _may_be_a_span(table, pair) != 1] or pairs
    if len(pairs) == len(sure) == 1:
        return sure[0]
    fitting = [pair for pair in pairs if all(holds_ids(table.fetch(end)) for end in pair)]
    if len(fitting) > 1 or (fitting and sure and fitting[0] not in sure):
        raise several_ends(table, {end for pair in [*fitting, *sure] for end in pair}, is_typed=is_typed)
    if (found := next(iter([*fitting, *named]), None)) is None:
        return None
    holds_text = bool(fitting) and not all(map(is_plain_number, table.fetch(found[0]).filled))
    if (enough := _may_be_a_span(table, found)) and not holds_text:
        others = [column for column in columns_of_ids(table, options, holds_ids) if column not in found]
        if len(others) >= enough:
            raise several_ends(table, [*found, *others], is_typed=is_typed)
    return found


def columns_of_ids(table: Table, options: Options, holds_ids: Callable[[Cells], bool]) -> list[int]:
    return [column for column in candidates(table, options) if holds_ids(table.fetch(column))]


def candidates(table: Table, options: Options) -> list[int]:
    """The columns whose names do not rule them out. Small amounts and times would pass for numbered nodes.

    A saved index counts only where it is needed, as `level_0` and `level_1` are after stacking a matrix.
    """
    ignored = table.named_by(options.ignore).union(table.called(["id"]))
    free = [c for c, header in enumerate(table.headers) if c not in ignored and not _names_a_quantity(header)]
    index = saved_index(table.headers)
    return rest if len(rest := [column for column in free if column not in index]) >= 2 else free


def in_direction(table: Table, pair: Sequence[int], *, is_typed: bool) -> Ends:
    """The source first, if the headers say which it is."""
    first, second = pair
    for source, target in ((first, second), (second, first)):
        if _is_directed(table.headers[source], table.headers[target]):
            return Ends((source, target))
    one, other = _spelt(table, pair, is_typed)
    question = (
        f"The direction of the edges matters here, and the headers of {table.name} do not state it. Pass "
        f"--ends {shlex.quote(f'{one},{other}')} if they go from {table.names([first])} to {table.names([second])}, "
        f"or else --ends {shlex.quote(f'{other},{one}')}"
    )
    return Ends((first, second), question)


def several_ends(table: Table, columns: Iterable[int], *, is_typed: bool) -> InputError:
    return InputError(
        f"Cannot tell which two columns of {table.name} hold the ends of its edges. Pass --ends SOURCE,TARGET with "
        f"two of: {listing(_spelt(table, sorted(columns), is_typed), 30)}."
    )


def _prefix(table: Table) -> str:
    return f"{table_stem(Path(table.name))}."


def _spelt(table: Table, columns: Iterable[int], is_typed: bool) -> list[str]:
    """As --ends takes them. A comma would split a name, and a column is found without its punctuation too."""
    return [_prefix(table) * is_typed + table.headers[column].replace(",", " ") for column in columns]


def _names_a_quantity(header: str) -> bool:
    return bool(QUANTITY_WORDS.intersection(words_of(header))) and not by_name(header)


def _named_pairs(headers: Sequence[str]) -> list[Pair]:
    keys = [key(header) for header in headers]
    return [(keys.index(source), keys.index(target)) for source, target in END_NAMES if {source, target} <= set(keys)]


def _may_be_a_span(table: Table, pair: Pair) -> int:
    """Its entry in `SPANS`, or 0. Gremlin's `~from` is no time."""
    source, target = (table.headers[end] for end in pair)
    return 0 if source.startswith("~") else SPANS.get((key(source), key(target)), 0)


def pairs_of_roles(headers: Sequence[str]) -> list[Pair]:
    """Such as `nameOrig` and `nameDest`, but not `from_bank` and `to_bank`."""
    rests = [(_without(header, SOURCE_WORDS), _without(header, TARGET_WORDS)) for header in headers]
    sided = [column for column, sides in enumerate(rests) if any(sides)]
    return [(s, t) for s, t in permutations(sided, 2) if any(map(_OF_A_NODE.fullmatch, rests[s][0] & rests[t][1]))]


def _without(header: str, roles: Sequence[str]) -> set[str]:
    """What is left of it without a role at its start or its end."""
    name = key(header)
    return {rest for role in roles for rest in (name.removeprefix(role), name.removesuffix(role)) if rest != name}


def _is_directed(source: str, target: str) -> bool:
    """Whether an edge goes from the one to the other. Headers that only count the columns are as good as none."""
    one, other = key(source), key(target)
    if one == other or (one[:-1] == other[:-1] and one[-1:] + other[-1:] in ("01", "12", "ab", "uv")):
        return True
    sides = [(bool(words & {*SOURCE_WORDS}), bool(words & {*TARGET_WORDS})) for words in map(_words, (source, target))]
    is_mirrored = bool(_without(source, SOURCE_WORDS) & _without(target, TARGET_WORDS))
    return is_mirrored or sides == [(True, False), (False, True)]


def _words(header: str) -> set[str]:
    return {word.removeprefix("id").removesuffix("id") for word in words_of(header)}
