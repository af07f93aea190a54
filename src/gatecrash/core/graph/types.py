"""The types of a graph's nodes and edges, and where each type's values lie in the one table of features."""

from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph.column import Column

NO_RELATION = -1
RelationName = str | tuple[str, str, str]


@dataclass(frozen=True)
class NodeType:
    """`code` is the type's number for the model. `shape` is that of one row of its `x`, if it has one.

    `id_fields` hold the nodes' own numbers, which a model looks up in a table of embeddings.
    """

    name: str
    code: int
    shape: tuple[int, ...] | None = None
    is_whole: bool = False
    id_fields: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()

    @property
    def width(self) -> int:
        return 0 if self.shape is None or "x" in self.id_fields else prod(self.shape)


class EdgeValues(NamedTuple):
    """`shape` is that of one edge's entry. `is_single` marks floats that only another relation's made float64."""

    field: str
    shape: tuple[int, ...]
    is_whole: bool
    is_single: bool = False


@dataclass(frozen=True)
class Relation:
    """`reverse` is the relation that holds every edge of this one backwards. A symmetric one is its own.

    `code` is its number for the model, and `values` are the fields that its edges have. `columns` name its attributes.
    """

    source: int
    name: str
    target: int
    code: int
    reverse: int = NO_RELATION
    values: tuple[EdgeValues, ...] = ()
    columns: tuple[Column, ...] = field(default=(), compare=False)


class LinkType(NamedTuple):
    """A link as one of its ends sees it: the relation of the edge that leaves that end, and of the one that arrives."""

    out: int
    back: int

    @property
    def flipped(self) -> LinkType:
        return LinkType(self.back, self.out)


@dataclass(frozen=True)
class Types:
    """A row of `x` holds its type's own features padded with zeros, then any ids, and last the type itself, one-hot.

    So a fake node's type goes wherever its row does. `labelled` is the type whose nodes the model scores, or None if it
    scores all. `is_hetero` says that the graph came as a `HeteroData`, whose labelled type is then numbered first.
    """

    nodes: tuple[NodeType, ...]
    relations: tuple[Relation, ...]
    labelled: int | None = None
    is_hetero: bool = True

    @property
    def is_plain(self) -> bool:
        """With one type and one relation, there is no schema for a fake node to keep to."""
        return len(self.nodes) == len(self.relations) == 1

    @property
    def labelled_name(self) -> str | None:
        return None if self.labelled is None else self.nodes[self.labelled].name

    @cached_property
    def width(self) -> int:
        """That of the widest type's own features."""
        return max(each.width for each in self.nodes)

    @cached_property
    def id_columns(self) -> dict[tuple[int, str], int]:
        fields = [(number, name) for number, each in enumerate(self.nodes) for name in each.id_fields]
        return {key: self.width + place for place, key in enumerate(fields)}

    @cached_property
    def type_columns(self) -> slice:
        """Empty for one type that has features."""
        start = self.width + len(self.id_columns)
        return slice(start, start + len(self.nodes) * (len(self.nodes) > 1 or not self.width))

    def of_rows(self, rows: Tensor) -> Tensor:
        """Each row's type."""
        marks = rows.detach()[:, self.type_columns]
        return marks.abs().argmax(1) if len(self.nodes) > 1 else rows.new_zeros(len(rows), dtype=torch.long)

    def padded(self, number: int, own: Tensor) -> Tensor:
        """Whole rows, from a type's own features."""
        rows = own.new_zeros(len(own), self.type_columns.stop)
        rows[:, : own.shape[1]] = own
        rows[:, self.type_columns.start + number :][:, :1] = 1
        return rows

    def node_number(self, name: str) -> int:
        names = [each.name for each in self.nodes]
        require_choice("node type", name, names)
        return names.index(name)

    def key(self, relation: int) -> tuple[str, str, str]:
        """As PyG names it."""
        found = self.relations[relation]
        return self.nodes[found.source].name, found.name, self.nodes[found.target].name

    def title(self, relation: int) -> str:
        """Its own name or, if another relation has that too, `source:name:target`."""
        name = self.relations[relation].name
        return name if sum(each.name == name for each in self.relations) == 1 else ":".join(self.key(relation))

    def relation_numbers(self, name: RelationName) -> list[int]:
        """A plain name may stand for several relations."""
        wanted, every = name if isinstance(name, str) else ":".join(map(str, name)), range(len(self.relations))
        if found := [r for r in every if wanted in (self.relations[r].name, ":".join(self.key(r)))]:
            return found
        raise InputError(f"Unknown relation {name!r}. Choose from: {', '.join(map(self.title, every))}.")

    @cached_property
    def links(self) -> dict[LinkType, tuple[int, int]]:
        """Every type of link, with the node types at this end and at the other."""
        found = {LinkType(r, each.reverse): (each.source, each.target) for r, each in enumerate(self.relations)}
        return found | {link.flipped: (far, near) for link, (near, far) in found.items() if link.back == NO_RELATION}

    def links_of(self, node_type: int) -> list[LinkType]:
        return [link for link, (near, _) in self.links.items() if near == node_type]

    def stated(self, link: LinkType) -> int:
        """The relation that a link is called by: of two that mirror each other, the first that is no `rev_`."""
        return min((r for r in link if r != NO_RELATION), key=lambda r: (self.relations[r].name.startswith("rev_"), r))

    def valued(self, relation: int) -> int:
        """Of a relation and its reverse, the one whose real edges say which values their links may have."""
        pair = LinkType(relation, self.relations[relation].reverse)
        return max((self.stated(pair), *pair), key=lambda r: r != NO_RELATION and bool(self.relations[r].values))

    @property
    def names(self) -> TypeNames:
        return TypeNames(tuple(each.name for each in self.nodes), tuple(map(self.key, range(len(self.relations)))))


class TypeNames(NamedTuple):
    """What the numbers of types and relations stand for."""

    nodes: tuple[str, ...]
    relations: tuple[tuple[str, str, str], ...]
