"""The names that files and headers give to node types and relations."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from gatecrash.core.errors import InputError
from gatecrash.data.tables.files import table_stem
from gatecrash.data.tables.folder import EDGE_WORDS, NODE_WORDS
from gatecrash.data.text.labels import near_twins
from gatecrash.data.typed.relations import UNNAMED
from gatecrash.data.wording import quote

ROLE_WORDS = {"source", "src", "from", "start", "target", "tgt", "dst", "dest", "destination", "to", "end", "id"}
# A type or a relation may well be called so.
TABLE_WORDS = (EDGE_WORDS | NODE_WORDS) - {"cites", "content"}
_PART = re.compile(r"[-_. ]*(?<![a-z])part[-_]?\d+$", re.I)
_SOME = re.compile(r"_with(out)?_.+|^(un)?labell?ed_|_(un)?labell?ed$", re.I)
_BREAK = re.compile(r"[\W_]+")


def file_names(paths: Sequence[Path]) -> dict[Path, list[str]]:
    """The words of each name, without `nodes`, `edges`, `part1`, and the words that all start with."""
    words = [list(filter(None, _BREAK.split(_PART.sub("", table_stem(path))))) for path in paths]
    words = [[word for word in each if word.lower() not in TABLE_WORDS] for each in words]
    while all(len(each) > 1 and each[0] == words[0][0] for each in words):
        words = [each[1:] for each in words]
    return dict(zip(paths, words, strict=True))


def refuse_twins(names: Sequence[str], place: str) -> None:
    if twins := near_twins(names):
        raise InputError(f"{place} holds both {quote(twins[0])} and {quote(twins[1])}. Spell each type one way.")


def whole_of(words: Sequence[str]) -> str | None:
    """`movies` for a table of some of them, such as `movies_without_genre` or `labelled_movies`."""
    whole = _SOME.sub("", name := "_".join(words))
    return whole if whole and whole != name else None


def loose(name: str) -> str:
    """The same for `Users` and `user`, or `companies` and `Company`."""
    name = _BREAK.sub("", name).casefold()
    return re.sub(r"y$", "i", re.sub(r"(?<=.)(?<!s)s$", "", name).removesuffix("e") or name)


def type_called(name: str, types: Iterable[str]) -> str | None:
    types = list(types)
    found = [name] if name in types else [each for each in types if loose(each) == loose(name)]
    return found[0] if len(found) == 1 else None


def type_in_header(header: str, types: Iterable[str]) -> str | None:
    """`users` for `user_id`, `srcUser` or `user2`."""
    types, words = list(types), re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+", header)
    rest = "".join(word for word in words if word.lower() not in ROLE_WORDS)
    return type_called(rest, types) or type_called(rest.lower().removesuffix("id"), types)


def relation_in_name(words: Sequence[str], types: Iterable[str]) -> tuple[str | None, str, str | None]:
    """The three parts of `user_rates_item`. Most names hold the relation alone."""
    types = list(types)
    for start in reversed(range(1, len(words))):
        for stop in range(start, len(words)):
            source, target = (type_called("_".join(part), types) for part in (words[:start], words[stop:]))
            if source and target:
                return source, "_".join(words[start:stop]) or UNNAMED, target
    return None, "_".join(words) or UNNAMED, None
