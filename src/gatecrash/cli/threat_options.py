"""The options that state a threat, for every command that takes one."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gatecrash.cli.options import split_names
from gatecrash.core.errors import InputError

if TYPE_CHECKING:
    from gatecrash.core.threat.threat import Threat

MaxDegree = Annotated[int | None, Option(help="Edges that one fake node may have.")]
FEATURES_HELP = "What a fake node's row may hold: copies, realistic, box or zero."
Features = Annotated[str, Option(help=FEATURES_HELP)]
OneWay = Annotated[
    bool | None,
    Option(
        "--one-way/--both-ways",
        help="Links lead out of fake nodes only, or both ways.",
        show_default="both ways; an audit of a graph with one-way edges tries each",
    ),
]
Static = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column that seems to follow from the graph, but is fixed. May be repeated."),
]
Linkable = Annotated[
    list[str] | None, Option(metavar="IDS", help="The real nodes that accept a link.", show_default="all")
]
LinkableFile = Annotated[Path | None, Option(help="The same from a file, with one id on each line.")]
NoTargetLinks = Annotated[bool, Option("--no-target-links", help="No fake node links to a target itself.")]
Fix = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="A column that the attacker cannot set. May be repeated.")
]
Bound = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=LOW:HIGH", help="A column's range in fake nodes; one end may be empty. May be repeated."),
]
FakeEdge = Annotated[
    str | None,
    Option(
        metavar="NUMBERS",
        help="Every new edge's weight, or its attributes with commas.",
        show_default="the attacker chooses",
    ),
]
FixEdge = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="A column with one value in every new edge. May be repeated.")
]
BoundEdge = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=LOW:HIGH", help="A column's range in new edges; one end may be empty. May be repeated."),
]
Stealth = Annotated[
    bool, Option("--stealth", help="Every fake node stays within the real nodes' usual range of CAD and homophily.")
]
Threshold = Annotated[
    str | None,
    Option(
        metavar="[CLASS=]FRACTION",
        help="With two classes: the probability above which a node is taken for that one, by default the second.",
    ),
]


@dataclass(frozen=True)
class Size:
    nodes: Annotated[int | None, Option(help="Fake nodes.", show_default="1% of the nodes, at most 500")] = None
    edges: Annotated[int | None, Option(help="New edges in total.", show_default="the mean degree each")] = None
    max_degree: MaxDegree = None


@dataclass(frozen=True)
class Owning:
    controlled: Annotated[
        list[str] | None,
        Option(metavar="IDS", help="Real nodes that the attacker owns, which may add edges; or: targets."),
    ] = None
    controlled_file: Annotated[Path | None, Option(help="The same from a file, with one id on each line.")] = None

    def controlled_nodes(self) -> str | list[str] | None:
        is_targets = self.controlled == ["targets"] and self.controlled_file is None
        return "targets" if is_targets else ids_from(self.controlled, self.controlled_file)


@dataclass(frozen=True)
class Limits:
    """All of a threat but its size and its features."""

    max_received: Annotated[int | None, Option(help="Links that one real node takes from fake ones.")] = None
    fix: Fix = None
    bound: Bound = None
    linkable: Linkable = None
    linkable_file: LinkableFile = None
    no_target_links: NoTargetLinks = False
    one_way: OneWay = None
    fix_edge: FixEdge = None
    bound_edge: BoundEdge = None
    fake_edge: FakeEdge = None
    static: Static = None
    nodes_of: Annotated[
        list[str] | None,
        Option(metavar="TYPE=COUNT", help="Fake nodes of one type. May be repeated.", show_default="any type"),
    ] = None
    relation: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[=LEAST:MOST]",
            help="A relation that new edges may have, and a fake node's links in it. May be repeated.",
            show_default="all, with as many as real nodes have",
        ),
    ] = None

    def threat(
        self, size: Size, features: str, stealth: bool = False, controlled: str | list[str] | None = None
    ) -> Threat:
        from gatecrash.core.threat.threat import Threat

        parts = () if self.fake_edge is None else self.fake_edge.split(",")
        edge = tuple(number("--fake-edge", part) for part in parts)
        per_type = tuple(map(_counted, self.nodes_of or ()))
        return Threat(
            size.nodes or sum(count for _, count in per_type) if per_type else size.nodes,
            size.edges,
            size.max_degree,
            features,
            linkable=ids_from(self.linkable, self.linkable_file),
            directed=self.one_way,
            link_targets=not self.no_target_links,
            fixed=tuple(_fixed("--fix", text) for text in self.fix or ()),
            bounds=tuple(_bounded("--bound", text) for text in self.bound or ()),
            fake_edge=edge[0] if len(edge) == 1 else edge or None,
            stealth=stealth,
            static=self.static or (),
            controlled=controlled,
            relations=self.relation and tuple(map(_relation, self.relation)),
            per_type=per_type,
            max_received=self.max_received,
            edge_fixed=tuple(_fixed("--fix-edge", text) for text in self.fix_edge or ()),
            edge_bounds=tuple(_bounded("--bound-edge", text) for text in self.bound_edge or ()),
        )


def ids_from(listed: list[str] | None, file: Path | None) -> list[str] | None:
    """The ids in an option, repeated or with commas, and then those on the lines of a file."""
    if file is None:
        return split_names(listed)
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(f"Cannot read {file}: {why}.") from error
    return [*(split_names(listed) or ()), *(line for line in lines if line.strip())]


def number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} needs a number, not {text!r}.") from None


def threshold_from(text: str | None) -> float | dict[str, float] | None:
    if text is None:
        return None
    name, is_named, value = text.rpartition("=")
    return {name: number("--threshold", value)} if is_named else number("--threshold", value)


def _counted(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    if not name or not count.isdecimal():
        raise InputError(f"--nodes-of takes TYPE=COUNT, not {text!r}.")
    return name, int(count)


def _relation(text: str) -> tuple[str, tuple[int | None, int | None]]:
    if (found := re.fullmatch(r"([^=]+)(?:=(\d*):(\d*))?", text)) is None:
        raise InputError(f"--relation takes NAME or NAME=LEAST:MOST, not {text!r}.")
    least, most = (int(end) if end else None for end in found.groups()[1:])
    return found[1], (least, most)


def _fixed(option: str, text: str) -> tuple[str, str]:
    column, _, value = text.partition("=")
    if not column or not value:
        raise InputError(f"{option} takes COLUMN=VALUE, not {text!r}.")
    return column, value


def _bounded(option: str, text: str) -> tuple[str, tuple[float | None, float | None]]:
    column, _, ends = text.rpartition("=")
    low, colon, high = ends.partition(":")
    if not column or not colon or not (low or high):
        raise InputError(f"{option} takes COLUMN=LOW:HIGH, not {text!r}.")
    return column, (number(option, low) if low else None, number(option, high) if high else None)
