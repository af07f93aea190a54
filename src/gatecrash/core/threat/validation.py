"""The judge's first half: does an injection keep to its threat?"""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Bools, Ints, rank_in_group
from gatecrash.core.errors import InvalidInjectionError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import NO_RELATION
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.domains.limits import Limit
from gatecrash.core.threat.injection import Injection, refuse_edges
from gatecrash.core.threat.received import past_limit
from gatecrash.core.threat.resemblance import Resemblance
from gatecrash.core.threat.shapes import Shapes
from gatecrash.core.threat.threat import Budget

Repeats = Iterator[tuple[Ints, Bools, str]]
"""Some edges, which of them repeat another, and that in words."""


def validate(injection: Injection, graph: Graph, budget: Budget) -> None:
    """Raise `InvalidInjectionError`, naming the first rule that the injection breaks."""
    for what, used, allowed in (
        ("nodes", injection.num_nodes, budget.nodes),
        ("edges", injection.num_edges, budget.edges),
    ):
        if used > allowed:
            raise InvalidInjectionError(f"The injection has {used:,} {what}, but the threat allows {allowed:,}.")
    injection.check_fits(graph)
    if injection.num_edges:
        _check_edges(injection, graph, budget)
    if injection.edge_values is not None and budget.edge_rules is not None:
        values = {name: each.to(graph.edge_values[name].dtype) for name, each in injection.edge_values.items()}
        for broken, why in budget.edge_rules.violations(values, _relations(injection, graph, budget)):
            refuse_edges(injection.edges.numpy(), broken, f"has values that the threat does not allow: {why}")
    rows = injection.features.to(graph.x.dtype)
    if budget.shapes is None:
        _check_rows(rows, np.arange(len(rows)), budget.limits, budget.domain, budget.threat.features)
    else:
        _check_types(injection, rows, budget.shapes, budget.threat.features)
    if budget.stealth is not None and injection.num_nodes:
        _check_stealth(injection, budget.stealth)


def _relations(injection: Injection, graph: Graph, budget: Budget) -> Ints:
    if budget.role is not None and injection.relations is None:
        return np.full(injection.num_edges, max(budget.role.link))
    return injection.link_relations(graph)


def _check_rows(rows: Tensor, fakes: Ints, limits: Sequence[Limit], domain: Domain, features: str) -> None:
    for limit in limits:
        values = rows[:, limit.start : limit.stop]
        if (broken := ((values < limit.lowest) | (values > limit.highest)).any(1).numpy()).any():
            raise InvalidInjectionError(f"Fake node {fakes[broken][0]} breaks the limit on column {limit.name!r}.")
    for outside, why in domain.violations(rows):
        if outside.any():
            raise InvalidInjectionError(
                f"Fake node {fakes[outside.numpy()][0]} is outside the {features} domain: {why}."
            )


def _check_types(injection: Injection, rows: Tensor, shapes: Shapes, features: str) -> None:
    types, kinds = shapes.types, shapes.types.of_rows(rows).numpy()
    for number in np.unique(kinds).tolist():
        fakes, allowed = np.flatnonzero(kinds == number), shapes.fakes.get(number)
        if allowed is None or len(fakes) > allowed.count:
            raise InvalidInjectionError(
                f"The injection has {len(fakes):,} nodes of type {types.nodes[number].name!r}, but the threat allows "
                f"{allowed.count if allowed else 0:,}."
            )
        _check_rows(rows[fakes], fakes, allowed.rows.limits, allowed.domain, features)
    is_usable = [link in shapes.usable for link in map(tuple, injection.link_types(shapes.graph).T.tolist())]
    refuse_edges(injection.edges.numpy(), ~np.array(is_usable, dtype=bool), "is of a relation that is not allowed")
    for fake, link, count in shapes.misshapen(injection):
        least, most = shapes.fakes[kinds[fake]].links[link]
        raise InvalidInjectionError(
            f"Fake node {fake}, of type {types.nodes[kinds[fake]].name!r}, has {count:,} links in "
            f"{types.title(types.stated(link))!r}, but must have {least:,} to {most:,}."
        )


def _check_stealth(injection: Injection, real: Resemblance) -> None:
    for name, measure, usual in (
        ("CAD, the distance to the nearest real row,", real.cad, real.cad_range),
        ("homophily", real.homophily, real.homophily_range),
    ):
        values = measure(injection)
        if (broken := usual.excludes(values)).any():
            raise InvalidInjectionError(
                f"Fake node {broken.argmax()} is not stealthy: its {name} is {values[broken.argmax()]:.6g}, "
                f"but the real nodes' usual range is {usual}."
            )


def _check_edges(injection: Injection, graph: Graph, budget: Budget) -> None:
    if budget.shapes is None and budget.threat.directed not in (None, injection.directed):
        ways = {True: "one way", False: "both ways"}
        raise InvalidInjectionError(
            f"The injection's links go {ways[injection.directed]}, but the threat's go {ways[budget.directed]}."
        )
    edges, num_real, is_own = injection.edges.numpy(), graph.num_nodes, injection.joins_real_nodes(graph)
    if is_own.any():
        _check_own_links(injection.with_edges(is_own), graph, budget)
    if budget.shapes is None and injection.directed:
        is_stray = (edges[0] < num_real) & ~np.isin(edges[0], budget.controlled)
        refuse_edges(edges, is_stray, "starts at a real node, but one-way links start at fake ones")
    repeats = _repeats(injection, graph) if budget.shapes is None else _typed_repeats(injection.on(graph), graph)
    for listed, is_repeat, why in repeats:
        if is_repeat.any() and not budget.allows_repeats:
            refuse_edges(listed, is_repeat, why)

    partner = np.where(is_own, edges[1], edges.min(axis=0))
    refuse_edges(
        edges, (partner < num_real) & ~np.isin(partner, budget.linkable), "ends at a node that is not linkable"
    )
    if (most := budget.threat.max_received) is not None:
        refuse_edges(
            edges, past_limit(injection, graph, most), f"ends at a node that takes only {most:,} from fake ones"
        )
    degrees = np.bincount(edges[edges >= num_real] - num_real, minlength=1)
    if degrees.max() > budget.max_degree:
        raise InvalidInjectionError(
            f"Fake node {degrees.argmax()} has {degrees.max():,} edges, but max_degree is {budget.max_degree:,}."
        )


def _repeats(injection: Injection, graph: Graph) -> Repeats:
    edges = injection.edges.numpy()
    if (is_own := injection.joins_real_nodes(graph)).any():
        links = edges[:, is_own]
        owners = np.unique(links[0])
        for lists in (graph.outgoing, graph.incoming)[: 1 if injection.directed else 2]:
            owner, neighbours = lists.expand(owners)
            known = owners[owner] * graph.num_nodes + neighbours
            yield links, np.isin(links[0] * graph.num_nodes + links[1], known), "is in the graph already"
    source, target = edges if injection.directed else np.sort(edges, axis=0)
    yield edges, rank_in_group(source * (graph.num_nodes + injection.num_nodes) + target) > 0, "is repeated"


def _typed_repeats(injection: Injection, graph: Graph) -> Repeats:
    """Two nodes may be linked once in each relation."""
    assert injection.edge_type is not None
    assert graph.edge_type is not None
    edges, size = injection.edge_index.numpy(), graph.num_nodes + injection.num_nodes
    keys = (injection.edge_type.numpy() * size + edges[0]) * size + edges[1]
    yield edges, rank_in_group(keys) > 0, "is repeated"
    if (is_own := edges.max(0) < graph.num_nodes).any():
        real = graph.edge_index.numpy()
        near = np.isin(real[0], edges[0, is_own])
        known = (graph.edge_type.numpy()[near] * size + real[0, near]) * size + real[1, near]
        yield edges, np.isin(keys, known), "is in the graph already"


def _check_own_links(own: Injection, graph: Graph, budget: Budget) -> None:
    links = own.edges.numpy()
    why = "starts at a node that is not controlled" if len(budget.controlled) else "joins two real nodes"
    refuse_edges(links, ~np.isin(links[0], budget.controlled), why)
    owners, added = np.unique(links[0], return_counts=True)
    if budget.shapes is not None:
        refuse_edges(links, own.link_types(graph)[0].numpy() == NO_RELATION, "only leads into the controlled node")
    if added.max() > budget.max_degree:
        raise InvalidInjectionError(
            f"Node {owners[added.argmax()]} adds {added.max():,} edges, but max_degree is {budget.max_degree:,}."
        )
