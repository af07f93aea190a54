"""A model in which only established nodes send messages."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData

from gatecrash.core.errors import InputError
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.runtime.signatures import signature_of
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.pruning import Filtered, along_edges, unwrapped
from gatecrash.models.zoo.senders import EVERY_TYPE, Rule, Rules, Within, renumbered, rules_from


class Trusted(Filtered):
    """Any model, given only the edges that lead out of established nodes. New nodes still hear from those.

    It is called as the model is. A `Pipeline` inside it computes its transform from those edges alone.

    Args:
        model: A module or a `Pipeline`.
        established: A boolean mask, past whose end every node is new. Or a condition on a column: `"age_days>=30"`,
            `"joined<=2024"`, `"plan=paid"`. With types, a mapping from each type to one of those.
        graph: With it, columns may be named, nodes may be given by numbers or ids, and a type that is left out has
            all its present nodes established.
    """

    def __init__(self, model: nn.Module, established: Any, graph: AnyGraph | None = None) -> None:
        super().__init__(model)
        if isinstance(model, Trusted):
            raise InputError("The model is Trusted already. Give the new rule to its `model`.")
        columns = getattr(getattr(model, "schema", None), "columns", ())
        self.rules: Rules = rules_from(established, None if graph is None else as_graph(graph), columns)

    @classmethod
    def by(cls, model: nn.Module, rules: Rules) -> Trusted:
        trusted = cls.__new__(cls)
        Filtered.__init__(trusted, model)
        trusted.rules = rules
        return trusted

    def on(self, graph: AnyGraph) -> Trusted:
        """The same model for a later graph, in which the listed ids have other numbers."""
        return Trusted.by(self.model, renumbered(self.rules, as_graph(graph)))

    def forward(self, x: Any = None, edge_index: Any = None, *args: Any, **kwargs: Any) -> Any:
        if x is None or (edge_index is None and not isinstance(x, Data | HeteroData)):
            names = [*signature_of(unwrapped(self).forward).parameters, "", ""]
            x, edge_index = kwargs.pop(names[0], x), kwargs.pop(names[1], edge_index)
        if isinstance(x, HeteroData):
            data = copy.copy(x)
            for key in data.edge_types:
                store, senders = data[key], data[key[0]]
                kept = self._kept(key, senders.get("x"), senders.num_nodes, store.edge_index)
                values = {name: along_edges(name, each, kept, -1) for name, each in store.items()}
                store.update(values | {"edge_index": store.edge_index[:, kept]})
            return self.model(data, *[edge_index] * (edge_index is not None), *args, **kwargs)
        if not isinstance(edge_index, dict):
            return super().forward(x, edge_index, *args, **kwargs)
        masks = {key: self._kept(key, x.get(key[0]), None, ends) for key, ends in edge_index.items()}

        def filtered(given: Any) -> Any:
            if not isinstance(given, dict):
                return given
            return {key: along_edges("", each, masks[key], -1) if key in masks else each for key, each in given.items()}

        edges = {key: ends[:, masks[key]] for key, ends in edge_index.items()}
        return self.model(x, edges, *map(filtered, args), **{name: filtered(each) for name, each in kwargs.items()})

    def kept(self, x: Tensor, edge_index: Tensor) -> Tensor:
        if len(self.rules) == 1:
            return self._kept((next(iter(self.rules)),) * 3, x, len(x), edge_index)
        inner = unwrapped(self)
        if not isinstance(inner, BuiltinModel) or inner.schema.types is None or (marks := inner.marks(x)) is None:
            raise InputError("The rule for established nodes is by type, so the model needs dicts or a HeteroData.")
        sends, types = x.new_zeros(len(x), dtype=torch.bool), marks.argmax(1)
        for number, name in enumerate(inner.schema.types.nodes):
            rows = x[types == number]
            sends[types == number] = self._rule(name)(rows, len(rows)).to(x.device)
        return sends[edge_index[0]] | (edge_index[0] == edge_index[1])

    def _kept(self, key: tuple[str, ...], x: Tensor | None, count: int | None, ends: Tensor) -> Tensor:
        rule = self._rule(key[0])
        if count is None:
            # A type without features has at least the nodes that its mask or its edges name.
            named = max(len(getattr(rule, "mask", ())), int(ends[0].max()) + 1 if ends.numel() else 0)
            count = named if x is None else len(x)
        return rule(x, count).to(ends.device)[ends[0]] | ((ends[0] == ends[1]) & (key[0] == key[-1]))

    def _rule(self, node_type: str) -> Rule:
        if (rule := self.rules.get(node_type, self.rules.get(EVERY_TYPE))) is None:
            raise InputError(f"There is no rule for which nodes of type {node_type!r} are established.")
        return rule

    def extra_repr(self) -> str:
        return f"established={rules_in_words(self.rules)}"


def rules_in_words(rules: Rules) -> str:
    def words(name: str, rule: Rule) -> str:
        nodes = f"{name} nodes".strip()
        return f"{nodes} with {rule.text}" if isinstance(rule, Within) else f"{int(rule.mask.sum()):,} listed {nodes}"

    return ", ".join(words(*pair) for pair in rules.items())
