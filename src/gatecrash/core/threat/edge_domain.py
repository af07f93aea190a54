"""What a new edge's weight and attributes may be: what `realistic` allows a row, by the real edges of its relation."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.domains.columns import Columns
from gatecrash.core.threat.domains.limits import Bounded, ColumnName, Fixed, Limit, column_named, limited, limits_on
from gatecrash.core.threat.domains.realistic import realistic
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.edge_values import EdgeEntries, FakeEdge, fake_edge_values, stated_values

WEIGHT_NAMES = ("weight", "edge_weight")
MOST_EXAMPLES = 1024


@dataclass(frozen=True, eq=False)
class EdgeRows:
    """One relation's rows, which fill the `places` of a whole row. `examples` are real ones, within the limits."""

    places: Tensor
    domain: Domain
    examples: Tensor


@dataclass(frozen=True, eq=False)
class EdgeDomain:
    """A whole row holds an edge's attributes and then its weight, in float64. A relation shares its reverse's rules.

    The graph's edges are read only when something is asked, since most models are given no edge values.
    """

    graph: Graph
    fixed: Sequence[Fixed] = ()
    bounds: Sequence[Bounded] = ()
    fake_edge: FakeEdge = None

    @property
    def is_fixed(self) -> bool:
        return all(rows.domain.is_fixed for rows in self.by_relation.values())

    def typical(self, relations: Ints) -> EdgeEntries:
        """For each relation, the real entry nearest to the medians, moved within the limits."""
        return self.entries(self._typical[relations])

    def changed(self, values: EdgeEntries, relations: Ints, rng: np.random.Generator) -> EdgeEntries:
        """Each entry with other values in a column or a few: an end of its range, a real edge's, or a nearby one."""
        rows = self.rows(values)
        for chosen, own in self._parts(relations):
            domain, before = own.domain, rows[chosen][:, own.places]
            if domain.is_fixed:
                continue
            count, free = len(before), np.flatnonzero(domain.width.numpy())
            is_drawn = rng.random(before.shape) < 0.5 / len(free)
            is_drawn[np.arange(count), rng.choice(free, count)] = True
            steps = torch.from_numpy(rng.normal(size=before.shape) * 10 ** rng.uniform(-3, 0, (count, 1)))
            ends = torch.where(steps > 0, domain.upper, domain.lower)
            options = torch.stack([ends, own.examples[rng.integers(len(own.examples), size=count)]])
            options = torch.cat([options, (before + steps * domain.width)[None]])
            wanted = options[rng.integers(len(options), size=count), np.arange(count)]
            after = domain.changed(before, torch.where(torch.from_numpy(is_drawn), wanted, before), rng)
            # A draw may round to what was there. The far end of the range never does.
            far = torch.where(before - domain.lower > domain.upper - before, domain.lower, domain.upper)
            far = domain.changed(before, torch.where(torch.from_numpy(is_drawn), far, before), rng)
            rows[chosen[:, None], own.places] = torch.where((after == before).all(1, keepdim=True), far, after)
        return self.entries(rows)

    def admitted(self, values: EdgeEntries, relations: Ints) -> EdgeEntries:
        """Valid entries stay as they are, and the others move to near ones."""
        given, rows = self.rows(values), self._typical[relations]
        for chosen, own in self._parts(relations):
            rows[chosen[:, None], own.places] = own.domain.admitted(given[chosen][:, own.places])
        return self.entries(rows)

    def violations(self, values: EdgeEntries, relations: Ints) -> Iterator[tuple[Bools, str]]:
        """For each rule: which entries break it, and the rule in words."""
        rows, rest = self.rows(values), self._typical[relations]
        for chosen, own in self._parts(relations):
            rest[chosen[:, None], own.places] = part = rows[chosen][:, own.places]
            for broken, why in own.domain.violations(part):
                yield np.isin(np.arange(len(rows)), chosen[broken].numpy()), why
        yield (rows != rest).any(1).numpy(), "it differs from `fake_edge`, or has a column that its relation lacks"

    @cached_property
    def usual(self) -> EdgeChoice:
        """The typical values for every link."""
        tables = self.entries(self._typical)
        nowhere = np.zeros(self.graph.num_nodes + 1, dtype=np.int64)
        return EdgeChoice(
            {name: torch.stack([rows, rows])[:, :, None] for name, rows in tables.items()}, nowhere, nowhere
        )

    def rows(self, values: EdgeEntries) -> Tensor:
        return torch.cat([values[name].reshape(-1, size).double() for name, size in self._sizes.items()], dim=1)

    def entries(self, rows: Tensor) -> EdgeEntries:
        """Whole rows, in the graph's own shapes and types."""
        parts = dict(zip(self._sizes, rows.split(list(self._sizes.values()), dim=-1), strict=True))
        return {
            name: parts[name].reshape(*rows.shape[:-1], *real.shape[1:]).to(real.dtype)
            for name, real in self.graph.edge_values.items()
        }

    @cached_property
    def leading(self) -> Ints:
        """For each relation, the one whose rules it keeps to."""
        types = self.graph.types
        return np.array([types.valued(number) for number in range(len(types.relations))] if types else [0])

    @cached_property
    def by_relation(self) -> dict[int, EdgeRows]:
        """For the leading relations that have real edges, and values that `fake_edge` leaves open."""
        found, unused = {}, {name for name, _ in (*self.fixed, *self.bounds)}
        for relation in np.unique(self.leading).tolist():
            if (table := self._real_rows(relation)) is None:
                continue
            places, real = table
            names = {name: own for name, _ in (*self.fixed, *self.bounds) if (own := self._named(name, relation, real))}
            unused -= names.keys()
            fixed, bounds = (
                [(names[name], value) for name, value in pairs if name in names] for pairs in (self.fixed, self.bounds)
            )
            limits = [self._rounded(limit, int(places[limit.start])) for limit in limits_on(real, fixed, bounds)]  # type: ignore[arg-type]
            # Flags may sum to 1 by chance, and real edges may have none set.
            domain = limited(Columns.of(real) if all(real.feature_profile.whole) else realistic(real), limits)
            examples = real.rows(stream(0, "edge examples").integers(real.num_nodes, size=MOST_EXAMPLES))
            found[relation] = EdgeRows(places, domain, domain.admitted(examples))
        for name in sorted(unused, key=str):
            raise InputError(self._unknown(name))
        return found

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return {name: prod(values.shape[1:]) for name, values in reversed(self.graph.edge_values.items())}

    @cached_property
    def _typical(self) -> Tensor:
        rows = self.rows(fake_edge_values(self.graph, self.fake_edge))[self.leading]
        for chosen, own in self._parts(self.leading):
            rows[chosen[:, None], own.places] = own.domain.admitted(rows[chosen][:, own.places])
        return rows

    def _parts(self, relations: Ints) -> Iterator[tuple[Tensor, EdgeRows]]:
        leading = self.leading[relations]
        for relation in np.unique(leading).tolist():
            if relation in self.by_relation:
                yield torch.from_numpy(np.flatnonzero(leading == relation)), self.by_relation[relation]

    def _real_rows(self, relation: int) -> tuple[Tensor, Graph] | None:
        """The places of the relation's open columns in a whole row, and its real edges as the nodes of a graph."""
        graph, stated = self.graph, stated_values(self.graph, self.fake_edge)
        sizes = {name: size * (name not in stated) for name, size in self._sizes.items()}
        if graph.types is not None and graph.types.is_hetero:
            held = {each.field: prod(each.shape) for each in graph.types.relations[relation].values}
            sizes = {name: min(size, held.get(name, 0)) for name, size in sizes.items()}
        attributes, weights = sizes.get("edge_attr", 0), sizes.get("edge_weight", 0)
        places = torch.cat([torch.arange(attributes), self._sizes.get("edge_attr", 0) + torch.arange(weights)])
        chosen: Any = slice(None) if graph.edge_type is None else graph.edge_type == relation
        x = self.rows({name: values[chosen] for name, values in graph.edge_values.items()})[:, places]
        if not x.numel():
            return None
        named = (Column(name, attributes, attributes + weights) for name in WEIGHT_NAMES if weights)
        columns = (*named, *(self._columns(relation) if attributes else ()))
        return places, Graph(x, graph.edge_index[:, :0], torch.full((len(x),), UNLABELLED), columns=columns)

    def _columns(self, relation: int) -> tuple[Column, ...]:
        return self.graph.types.relations[relation].columns if self.graph.types else self.graph.edge_columns

    def _named(self, name: ColumnName, relation: int, real: Graph) -> str | None:
        """With types, `relation.column` is one relation's column, and a bare name stands for each that has it."""
        types, (prefix, _, rest) = self.graph.types, str(name).partition(".")
        names = [str(name)]
        with suppress(InputError):
            names += [rest] * bool(types and relation in self.leading[types.relation_numbers(prefix)])
        for own in names:
            with suppress(InputError):
                column_named(real, own)
                # Without the attributes, the weight would take their first number.
                return None if own.isdecimal() and "edge_attr" in stated_values(self.graph, self.fake_edge) else own
        return None

    def _rounded(self, limit: Limit, place: int) -> Limit:
        """In the field's own type, or a value at the limit could be past it once it is stored."""
        field = self.graph.edge_values["edge_attr" if place < self._sizes.get("edge_attr", 0) else "edge_weight"]
        if not field.is_floating_point():
            return limit.in_whole_numbers()
        lowest, highest = field.new_tensor([limit.lowest, limit.highest]).tolist()
        return replace(limit, lowest=lowest, highest=highest)

    def _unknown(self, name: ColumnName) -> str:
        names = [column.name for relation in self.leading.tolist() for column in self._columns(relation)]
        names += WEIGHT_NAMES[: "edge_weight" in self._sizes]
        known = [*map(repr, dict.fromkeys(names)), f"a number from 0 to {sum(self._sizes.values()) - 1}"]
        stated = " `fake_edge` fixes its own columns already." * (self.fake_edge is not None)
        return f"Unknown edge column {name!r}. Give one of: {', '.join(known)}.{stated}"
