"""The options that state a threat, for every command that takes one."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gatecrash.cli.options import split_names
from gatecrash.core.errors import InputError
from gatecrash.core.threat import Threat

Nodes = Annotated[int | None, Option(help="Fake nodes.", show_default="1% of the nodes, at most 500")]
Edges = Annotated[int | None, Option(help="New edges in total.", show_default="the mean degree each")]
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
    Option(metavar="NUMBERS", help="A fake edge's weight, or its attributes with commas.", show_default="typical"),
]
Stealth = Annotated[
    bool, Option("--stealth", help="Every fake node stays within the real nodes' usual range of CAD and homophily.")
]
Threshold = Annotated[
    float | None, Option(help="With two classes: the probability of the second above which a node is taken for it.")
]


def threat_from(
    nodes: int | None,
    edges: int | None,
    max_degree: int | None = None,
    features: str = "realistic",
    *,
    one_way: bool | None = None,
    linkable: list[str] | None = None,
    linkable_file: Path | None = None,
    no_target_links: bool = False,
    fix: list[str] | None = None,
    bound: list[str] | None = None,
    fake_edge: str | None = None,
    stealth: bool = False,
) -> Threat:
    edge = None if fake_edge is None else tuple(number("--fake-edge", part) for part in fake_edge.split(","))
    return Threat(
        nodes,
        edges,
        max_degree,
        features,
        linkable=ids_from(linkable, linkable_file),
        directed=one_way,
        link_targets=not no_target_links,
        fixed=tuple(map(_fixed, fix or ())),
        bounds=tuple(map(_bounded, bound or ())),
        fake_edge=edge[0] if edge and len(edge) == 1 else edge,
        stealth=stealth,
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


def _fixed(text: str) -> tuple[str, str]:
    column, _, value = text.partition("=")
    if not column or not value:
        raise InputError(f"--fix takes COLUMN=VALUE, not {text!r}.")
    return column, value


def _bounded(text: str) -> tuple[str, tuple[float | None, float | None]]:
    column, _, ends = text.rpartition("=")
    low, colon, high = ends.partition(":")
    if not column or not colon or not (low or high):
        raise InputError(f"--bound takes COLUMN=LOW:HIGH, not {text!r}.")
    return column, (number("--bound", low) if low else None, number("--bound", high) if high else None)
