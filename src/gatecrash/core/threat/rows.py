"""The rules for the rows of fake nodes of one type."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from gatecrash.core.errors import InputError
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.core.graph.types import Types
from gatecrash.core.threat.domains import DOMAINS, Domain
from gatecrash.core.threat.domains.box import Box
from gatecrash.core.threat.domains.columns import Columns
from gatecrash.core.threat.domains.copies import Copies
from gatecrash.core.threat.domains.limits import Bounded, ColumnName, Fixed, Limit, column_named, limited, limits_on
from gatecrash.core.threat.domains.padded import Padded


@dataclass(frozen=True, eq=False)
class RowRules:
    """`real` has the type's real rows, in its own columns. It is None for a type without features."""

    graph: Graph
    node_type: int
    real: Graph | None
    limits: tuple[Limit, ...]

    @classmethod
    def of(
        cls, graph: Graph, node_types: Sequence[int], fixed: Sequence[Fixed], bounds: Sequence[Bounded]
    ) -> dict[int, RowRules]:
        """With types, `type.column` is one type's column, and a bare name stands for each type that has it."""
        if graph.types is None:
            return {0: cls(graph, 0, graph, limits_on(graph, fixed, bounds))}
        types, tables = graph.types, {number: own_rows(graph, number) for number in node_types}
        for name, _ in (*fixed, *bounds):
            if all(_column_in(types, number, real, name) is None for number, real in tables.items()):
                raise InputError(_unknown(types, tables, name))

        def limits(number: int, real: Graph) -> tuple[Limit, ...]:
            def own(pairs: Sequence[tuple[ColumnName, Any]]) -> list[Any]:
                found = ((_column_in(types, number, real, name), value) for name, value in pairs)
                return [pair for pair in found if pair[0] is not None]

            return limits_on(real, own(fixed), own(bounds))

        return {n: cls(graph, n, real, () if real is None else limits(n, real)) for n, real in tables.items()}

    def domain(self, features: str, inside: Domain | None = None) -> Domain:
        """Copies are also kept `inside` another domain, since the limits may have widened a range there."""
        types = self.graph.types
        if self.real is None:
            assert types is not None
            (row,) = types.padded(self.node_type, self.graph.x.new_empty(1, 0))
            return Box(row, row)
        # The model is given whole numbers, and may look them up.
        is_whole = types.nodes[self.node_type].is_whole if types and types.is_hetero else self.graph.integer_features
        make = Columns.integer_box if is_whole and features == "box" else DOMAINS[features]
        own = limited(make(self.real), [each.in_whole_numbers() for each in self.limits] if is_whole else self.limits)
        if inside is not None and isinstance(own, Copies):
            own = own.inside(inside.own if isinstance(inside, Padded) else inside)
        return own if types is None else Padded.of(own, types, self.node_type)


def features_named(graph: Graph, name: ColumnName) -> list[tuple[int, Column]]:
    """Each node type that has such a column, with the column."""
    if graph.types is None:
        return [(0, column_named(graph, name))]
    tables = {number: own_rows(graph, number) for number in range(len(graph.types.nodes))}
    names = ((number, real, _column_in(graph.types, number, real, name)) for number, real in tables.items())
    found = [(number, column_named(real, own)) for number, real, own in names if real is not None and own is not None]
    if not found:
        raise InputError(_unknown(graph.types, tables, name))
    return found


def own_rows(graph: Graph, node_type: int) -> Graph | None:
    """A type's nodes with their own columns, and no edges."""
    assert graph.types is not None
    found, nodes = graph.types.nodes[node_type], torch.from_numpy(graph.nodes_of(node_type))
    if found.width == graph.num_features:
        return graph
    if not found.width:
        return None
    x, y = graph.x[:, : found.width].index_select(0, nodes), torch.full_like(nodes, UNLABELLED)
    return Graph(x, graph.edge_index[:, :0], y, columns=found.columns)


def _column_in(types: Types, number: int, real: Graph | None, name: ColumnName) -> ColumnName | None:
    for own in (name, str(name).removeprefix(f"{types.nodes[number].name}.")) if real is not None else ():
        with suppress(InputError):
            assert real is not None
            column_named(real, own)
            return own
    return None


def _unknown(types: Types, tables: dict[int, Graph | None], name: ColumnName) -> str:
    names = [types.nodes[number].name for number in tables]
    prefix, _, column = str(name).partition(".")
    if prefix in names and (real := tables[types.node_number(prefix)]) is not None:
        column_named(real, column)
    return f"Unknown column {name!r}. Write it as type.column, for one of these types: {', '.join(names)}."
