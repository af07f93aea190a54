"""Whether a model takes new nodes, and how it reads the edges that it is given."""

from contextlib import ExitStack
from functools import cache

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from gatecrash.core.agreement import REPEATABLE, agree, attempt
from gatecrash.core.arrays import Bools
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import NO_RELATION, LinkType
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.threat.injection import Injection
from gatecrash.models.adapter.runner import Runner
from gatecrash.models.adapter.trial import trial_injection

PER_NODE_TABLE = (
    "The model keeps a table of embeddings with a row for each node ({}), so a new node has no row in it. "
    "Only a model that computes from features and edges can be audited."
)
PER_TYPE_TABLE = (
    "Fake nodes of type {!r} cannot be made: the model looks that type up in a table of embeddings ({}), where a new "
    "node has no row. Real ones may still be linked to."
)


def run_with(model: nn.Module, graph: Graph, runner: Runner, trial: Injection, features: Tensor) -> Tensor:
    edge_index = joined(graph.edge_index, trial.edge_index, dim=1)
    return runner(model, joined(graph.x, features), edge_index, trial.edge_numbers(graph))


def closed_types(model: nn.Module, graph: Graph, runner: Runner, clean: Tensor) -> dict[int, str]:
    """The types of which the model takes no new node, each with the reason. Without a schema, that is an error."""
    closed = {}
    for number in range(len(graph.types.nodes) if graph.types else 1):
        if (table := _table_of(model, graph, runner, clean, number)) is None:
            continue
        if graph.types is None or not graph.has_schema:
            raise InputError(PER_NODE_TABLE.format(table))
        closed[number] = PER_TYPE_TABLE.format(graph.types.nodes[number].name, table)
    if graph.num_edges and any(isinstance(module, MessagePassing) for module in model.modules()):
        _check_reads_edges(model, graph, runner, clean)
    return closed


def links_read_backwards(model: nn.Module, graph: Graph, runner: Runner, open_types: list[int]) -> list[LinkType]:
    """Links that only arrive at a new node, and still move real ones, as where a transform adds the reverse edges."""
    if graph.types is None or not graph.has_schema:
        return []
    trial, found = trial_injection(graph, open_types), []
    kinds, x = trial.link_types(graph).numpy().T, joined(graph.x, trial.features)

    def scores(chosen: Bools) -> Tensor:
        output = run_with(model, graph, runner, trial.with_edges(chosen), trial.features)
        return runner.call.for_all_nodes(output.reshape(len(output), -1), x)[: graph.num_nodes]

    unlinked = cache(lambda: scores(kinds[:, 0] < NO_RELATION))
    for link in (each for each in graph.types.links if each.out == NO_RELATION):
        if (is_of_type := (kinds == link).all(1)).any() and not agree(scores(is_of_type), unlinked(), REPEATABLE):
            found.append(link)
    return found


def _table_of(model: nn.Module, graph: Graph, runner: Runner, clean: Tensor, node_type: int) -> str | None:
    trial, sizes = trial_injection(graph, [node_type]), (len(graph.nodes_of(node_type)), graph.num_nodes)
    fitting = [name for name, weight in model.named_parameters() if weight.dim() and len(weight) in sizes]
    tables: dict[nn.Module, str] = {each: name for name, each in model.named_modules() if type(each) is nn.Embedding}
    if _reads_ids(model, graph, runner, clean, node_type):
        return next(iter([*fitting, *tables.values(), "by id"]))
    looked_up = []

    def watch(table: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs and any(inputs[0].flatten().long().equal(torch.arange(size + trial.num_nodes)) for size in sizes):
            looked_up.append(tables[table])

    hooks = [table.register_forward_pre_hook(watch) for table in tables]
    try:
        output = run_with(model, graph, runner, trial, trial.features)
        if len(output) != (count := len(clean) + trial.num_nodes * (not node_type or not runner.call.splits_types)):
            raise ValueError(f"it returns {len(output):,} rows for {count:,} nodes")
    except Exception as error:
        if fitting:
            return fitting[0]
        raise InputError(f"The model fails once a node is added to the graph: {first_line(error)}.") from error
    finally:
        for hook in hooks:
            hook.remove()
    return next(iter(looked_up), None)


def _reads_ids(model: nn.Module, graph: Graph, runner: Runner, clean: Tensor, node_type: int) -> bool:
    columns = [place for key, place in (graph.types.id_columns if graph.types else {}).items() if key[0] == node_type]
    if not columns:
        return False
    x = joined(graph.x)
    x[:, columns] = 0
    with attempt():
        return not agree(runner(model, x, joined(graph.edge_index)), clean, REPEATABLE)
    return True


def _check_reads_edges(model: nn.Module, graph: Graph, runner: Runner, clean: Tensor) -> None:
    """A model that passes messages over a stored copy of the clean edges would look immune."""
    following = torch.arange(graph.num_nodes)
    for number in range(len(graph.types.nodes) if graph.types else 1):
        nodes = torch.from_numpy(graph.nodes_of(number))
        following[nodes] = nodes.roll(1)
    scrambled = joined(graph.edge_index)
    scrambled[0] = following[scrambled[0]]
    if not ((clean != clean[0]).any() and runner(model, joined(graph.x), scrambled).equal(clean)):
        return
    # Senders that are all alike can only be missed.
    half = torch.arange(0, graph.num_listed, 2)
    passed: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in (module for module in model.modules() if isinstance(module, MessagePassing)):
            hooks.enter_context(layer.register_propagate_forward_pre_hook(lambda _, given: passed.append(given[0])))
        is_same = runner(model, joined(graph.x), graph.edge_index[:, half], half).equal(clean)
    # Layers that are given no edges may be so on purpose.
    if is_same and any(
        getattr(edges, "layout", None) != torch.strided or (edges[0] != edges[1]).any() for edges in passed
    ):
        raise InputError("The model ignores the edges that it is given. Does it keep its own copy of the graph?")
