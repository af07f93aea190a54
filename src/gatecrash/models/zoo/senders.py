"""The rules that say which nodes are established: a list of them, or a range of one column."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.selection import select
from gatecrash.core.threat.domains.limits import column_named
from gatecrash.core.threat.rows import own_rows

CONDITION = re.compile(r"\s*(.+?)\s*(>=|<=|=)\s*(.+?)\s*")
EVERY_TYPE = ""


@dataclass(frozen=True, eq=False)
class Listed:
    """Nodes past the end of the mask are new. With `ids`, the mask can be made again for another graph that has ids."""

    mask: Tensor
    ids: tuple[str, ...] | None = None

    def __call__(self, x: Tensor | None, count: int) -> Tensor:
        if len(self.mask) > count:
            raise InputError(f"The mask of established nodes has {len(self.mask):,} entries, for {count:,} nodes.")
        return torch.cat([self.mask, self.mask.new_zeros(count - len(self.mask))])

    def on(self, graph: Graph, nodes: Ints) -> Listed:
        if self.ids is None or graph.node_ids is None:
            return self
        known = set(self.ids)
        return replace(self, mask=torch.tensor([graph.node_ids[n] in known for n in nodes.tolist()], dtype=torch.bool))


@dataclass(frozen=True)
class Within:
    """`text` is the condition as the user wrote it. An end that is None is open."""

    text: str
    feature: int
    lowest: float | None
    highest: float | None

    def __call__(self, x: Tensor | None, count: int) -> Tensor:
        if x is None or self.feature >= x.flatten(1).shape[1]:
            raise InputError(f"The nodes have no feature {self.feature}, which the rule {self.text!r} reads.")
        values, (lowest, highest) = x.detach().flatten(1)[:, self.feature], self.ends
        return (values >= lowest) & (values <= highest)

    @property
    def ends(self) -> tuple[float, float]:
        return -math.inf if self.lowest is None else self.lowest, math.inf if self.highest is None else self.highest


Rule = Listed | Within
Rules = dict[str, Rule]
"""By node type, or under `EVERY_TYPE` for nodes that share one numbering."""


def rules_from(established: Any, graph: Graph | None, columns: tuple[Column, ...] = ()) -> Rules:
    """With a graph of several types, every node of a type that has no rule yet is established."""
    given = dict(established) if isinstance(established, Mapping) else {EVERY_TYPE: established}
    if not given:
        raise InputError("established names no node type.")
    if graph is None or graph.types is None or not graph.types.is_hetero:
        if graph is not None and set(given) != {EVERY_TYPE}:
            return {EVERY_TYPE: _rule(select(graph, established, "established"), graph, None, ())}
        return {name: _rule(each, graph, None, columns) for name, each in given.items()}
    types = graph.types
    if EVERY_TYPE in given:
        given = _by_type(given[EVERY_TYPE], graph)
    for name in given:
        types.node_number(name)
    return {each.name: _rule(given.get(each.name, "*"), graph, each.name, ()) for each in types.nodes}


def _by_type(established: Any, graph: Graph) -> dict[str, Any]:
    """A condition on `type.column` is for that type, and any other for the labelled one. A list is for its types."""
    assert graph.types is not None
    names = [each.name for each in graph.types.nodes]
    if is_condition(established):
        prefix, _, rest = established.partition(".")
        return {prefix: rest} if prefix in names else {graph.types.labelled_name or names[0]: established}
    is_listed = np.isin(np.arange(graph.num_nodes), select(graph, established, "established"))
    masks = {name: is_listed[graph.nodes_of(name)] for name in names}
    return {name: mask for name, mask in masks.items() if mask.any() or name == graph.types.labelled_name}


def is_condition(established: Any) -> bool:
    return isinstance(established, str) and CONDITION.fullmatch(established) is not None


def _rule(established: Any, graph: Graph | None, node_type: str | None, columns: tuple[Column, ...]) -> Rule:
    if is_condition(established):
        if graph is not None and graph.types is not None and node_type is not None:
            graph = own_rows(graph, graph.types.node_number(node_type))
            if graph is None:
                raise InputError(f"Nodes of type {node_type!r} have no columns, so {established!r} cannot be read.")
        return _within(established, graph, columns)
    if (
        isinstance(established, str)
        and established not in ((graph and graph.node_ids) or ())
        and set(established) & set("<>")
    ):
        raise InputError(f"The rule {established!r} must compare by >=, <= or =.")
    if graph is None:
        mask = None if isinstance(established, str) or established is None else np.asarray(established)
        if mask is None or mask.dtype != np.bool_ or mask.ndim != 1:
            raise InputError(
                'established must be a boolean mask or a condition such as "age_days>=30". For ids or node numbers, '
                "pass graph= too."
            )
        return Listed(torch.from_numpy(mask.copy()))
    nodes = np.arange(graph.num_nodes) if node_type is None else graph.nodes_of(node_type)
    chosen = select(graph, established if node_type is None else {node_type: established}, "established")
    ids = None if graph.node_ids is None else tuple(graph.node_ids[node] for node in chosen.tolist())
    return Listed(torch.from_numpy(np.isin(nodes, chosen)), ids)


def _within(text: str, graph: Graph | None, columns: tuple[Column, ...]) -> Within:
    name, sign, value = CONDITION.fullmatch(text).groups()  # type: ignore[union-attr]
    if graph is not None:
        column = column_named(graph, name)
    elif name.isdecimal() or name in (named := {each.name: each for each in columns}):
        column = Column(name, int(name), int(name) + 1) if name.isdecimal() else named[name]
    else:
        raise InputError(
            f"The model does not know its columns' names. Pass graph= too, or give {name!r} by its number."
        )
    if column.categories and sign == "=":
        require_choice(f"category of {name!r}:", value, column.categories)
        return Within(text, column.start + column.categories.index(value), 1.0, None)
    if column.categories or column.stop - column.start > 1:
        raise InputError(f"Column {name!r} holds {'categories' if column.categories else 'lists'}, not one number.")
    try:
        number = float({"true": "1", "false": "0"}.get(value.lower(), value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"The rule {text!r} needs a finite number after {sign}.")
    return Within(text, column.start, None if sign == "<=" else number, None if sign == ">=" else number)


def renumbered(rules: Rules, graph: Graph) -> Rules:
    """With each list's nodes in the places that their ids have in this graph."""
    pairs = ((name, rules[name], nodes) for name, (_, nodes) in _governed(rules, graph).items())
    return {name: rule.on(graph, nodes) if isinstance(rule, Listed) else rule for name, rule, nodes in pairs}


def _governed(rules: Rules, graph: Graph) -> dict[str, tuple[int | None, Ints]]:
    """For each rule, the number of its node type, if it has one, and its nodes."""
    names = [each.name for each in graph.types.nodes] if graph.types and graph.types.is_hetero else []
    if set(rules) == {EVERY_TYPE} and len(names) < 2:
        return {EVERY_TYPE: (None, np.arange(graph.num_nodes))}
    if set(rules) == set(names):
        return {name: (number, graph.nodes_of(number)) for number, name in enumerate(names)}
    wanted = f"one for each node type: {', '.join(names)}" if names else "one rule, since it has no HeteroData's types"
    raise InputError(f"The rules for established nodes do not fit this graph, which needs {wanted}.")


@dataclass(frozen=True, eq=False)
class Senders:
    """Rules as they apply to one graph. `real` marks its established nodes. `conditions` decide about further ones, by
    their type's number, or for all under None."""

    real: Tensor
    conditions: dict[int | None, Within]
    graph: Graph = field(repr=False)

    @classmethod
    def of(cls, rules: Rules, graph: Graph) -> Senders:
        real, conditions = torch.zeros(graph.num_nodes, dtype=torch.bool), {}
        for name, (number, nodes) in _governed(rules, graph).items():
            if isinstance(rule := rules[name], Within):
                real[nodes], conditions[number] = rule(graph.x, graph.num_nodes)[nodes], rule
                continue
            real[nodes] = rule.on(graph, nodes)(None, len(nodes))
            # The model itself is never given ids, so its figures would be another model's.
            if len(rule.mask) > len(nodes) or not real[nodes].equal(rule(None, len(nodes))):
                raise InputError("The established nodes have other numbers in this graph. Use model.on(graph) for it.")
        return cls(real, conditions, graph)

    def __deepcopy__(self, _: object) -> Senders:
        return self

    def with_further(self, rows: Tensor) -> Tensor:
        """The marks of the real nodes, and then those of nodes with these rows."""
        further, types = torch.zeros(len(rows), dtype=torch.bool, device=rows.device), self.graph.types
        for number, rule in self.conditions.items():
            is_of_type = True if number is None or types is None else types.of_rows(rows) == number
            further |= rule(rows, len(rows)) & is_of_type
        return torch.cat([self.real.to(rows.device), further])

    def without(self, nodes: np.ndarray) -> Senders:
        return replace(self, real=self.real.index_fill(0, torch.from_numpy(nodes), False))
