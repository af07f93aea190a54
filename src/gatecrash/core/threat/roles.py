"""The roles that a typed threat leaves open, each with the plain budget that an attack gets for it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.types import NO_RELATION, LinkType
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.companions import Companions
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.role import Need, Role, Support
from gatecrash.core.threat.shapes import FakeType, Shapes
from gatecrash.core.threat.threat import NO_NODES, Budget


def roles_of(budget: Budget, targets: Ints, notes: list[str] | None = None) -> list[Budget]:
    """A plain budget is its own only role. `notes` are told of a type of node that gets none."""
    if (shapes := budget.shapes) is None:
        return [budget]
    owners = np.unique(shapes.graph.node_type[budget.controlled]).tolist()
    found: list[Budget] = []
    reasons: list[str] = []
    for is_fake, number in [*((True, each) for each in shapes.fakes), *((False, each) for each in owners)]:
        links = [link for link in shapes.types.links_of(number) if link in shapes.usable]
        who, before, whys = f"{'fake' if is_fake else 'controlled'} {shapes.types.nodes[number].name}", len(found), []
        for link in (each for each in links if each.out != NO_RELATION or (is_fake and each not in shapes.unread)):
            try:
                role = Role(shapes.graph, number, link, is_fake, 0, edge_rules=budget.edge_rules)
                found.append(_budget_for(budget, role, targets))
            except InputError as error:
                whys.append(f"for a {who}, {error}")
        reasons += dict.fromkeys(whys) if len(found) == before else ()
    if not found:
        why = "; ".join(reasons) or "no relation that it allows leads out of the attacker's nodes"
        raise InputError(f"Nothing can be added under this threat: {why}.")
    if reasons and notes is not None:
        notes.append(f"Some types of node led no attack: {'; '.join(reasons)}.")
    return found


def recast(
    budget: Budget, role: Role, targets: Ints, share: float = 1.0, background: Injection | None = None
) -> Budget | None:
    """The role with a share of what the background leaves. None if that is too little."""
    with suppress(InputError):
        return _budget_for(budget, replace(role, background=background), targets, share)
    return None


def _plain(whole: Budget, role: Role) -> Budget:
    assert whole.shapes is not None
    partners, is_one_way = whole.shapes.partners(role.link, whole.linkable), role.link.back == NO_RELATION
    return replace(whole, linkable=partners, shapes=None, controlled=NO_NODES, directed=is_one_way, role=role)


def _budget_for(whole: Budget, role: Role, targets: Ints, share: float = 1.0) -> Budget:
    shapes, used = whole.shapes, role.background or Injection.empty(role.graph)
    assert shapes is not None
    edges, plain = int(share * (whole.edges - used.num_edges)), _plain(whole, role)
    if not len(partners := plain.linkable):
        raise InputError(f"no real {_far(shapes, role.link)} is linkable")
    if not role.is_fake:
        owned = whole.controlled[shapes.graph.node_type[whole.controlled] == role.node_type]
        if not edges:
            raise InputError("no edge is left")
        plain = replace(plain, controlled=owned, role=replace(role, edges=edges))
        return _sized(plain, 0, edges, whole.max_degree)

    fake = shapes.fakes[role.node_type]
    left = {n: each.count - int((shapes.types.of_rows(used.features) == n).sum()) for n, each in shapes.fakes.items()}
    total = whole.nodes - used.num_nodes
    total = total if shapes.are_named and sum(left.values()) > left[role.node_type] else int(share * total)
    least, most = fake.links[role.link]
    others = fake.least_links - least
    degree = min(most, whole.max_degree - others, len(partners))
    nodes = min(left[role.node_type], total, edges // (others + max(least, 1)))
    support = _support(whole, role, targets, left)
    needs = _needs(whole, role, targets, role.node_type, None if support is None else support.link)
    if support is not None:
        # As many fake nodes as there is room for beside the fewest further ones that can take them.
        each = sum(need.least for need in support.needs)
        counts = np.arange(nodes + 1)
        further = -(-counts // support.most)
        is_paid = counts * (others + max(least, 1)) + further * each <= edges
        nodes = int(counts[is_paid & (further <= len(support.rows)) & (counts + further <= total)].max())
        count = further[nodes] if each else min(total - nodes, nodes)
        support, edges = support._replace(rows=support.rows[:count]), edges - int(count) * each
    if nodes < max(support.least if support else 1, 1) or degree < max(least, 1):
        raise InputError(f"it needs {others + max(least, 1):,} links, which the edges, nodes or limits do not allow")
    role = replace(role, edges=edges, needs=needs, support=support)
    plain = replace(plain, domain=fake.domain, rows=fake.rows, role=role)
    return _sized(plain, nodes, min(edges - others * nodes, nodes * degree), degree)


def _support(whole: Budget, role: Role, targets: Ints, left: dict[int, int]) -> Support | None:
    """For a link that is to lead to further fake nodes, as from a fake review to its fake author."""
    shapes = whole.shapes
    assert shapes is not None
    pools = {link: len(shapes.partners(link, whole.linkable)) for link in shapes.fakes[role.node_type].links}
    for link in sorted(pools, key=pools.__getitem__):
        least, far = shapes.fakes[role.node_type].links[link][0], shapes.types.links[link][1]
        if link == role.link or least != 1 or far == role.node_type or not left.get(far):
            continue
        kind = shapes.fakes[far]
        fewest, most = kind.links[link.flipped]
        most = min(most, whole.max_degree - (kind.least_links - fewest))
        if most >= max(fewest, 1) and (shapes.are_named or not pools[link]):
            with suppress(InputError):
                needs = _needs(whole, role, targets, far, link.flipped)
                return Support(link, _plain_rows(kind, whole.threat.features, left[far]), fewest, most, needs)
    return None


def _needs(whole: Budget, role: Role, targets: Ints, node_type: int, seen_to: LinkType | None) -> tuple[Need, ...]:
    """The links to real nodes that a fake node of this type must have, but for one type of link."""
    shapes, needs = whole.shapes, []
    assert shapes is not None
    is_target = np.isin(np.arange(role.graph.num_nodes), targets)
    for link, (least, _) in shapes.fakes[node_type].links.items():
        if link == seen_to or least <= (link == role.link):
            continue
        if len(pool := shapes.partners(link, whole.linkable)) < least:
            raise InputError(f"it needs {least:,} of type {_far(shapes, link)}, and {len(pool):,} are linkable")
        needs.append(Need(link, least, Companions(role.graph, pool, is_target, least)))
    return tuple(needs)


def _plain_rows(kind: FakeType, features: str, count: int) -> Tensor:
    """Real rows where the threat allows some, so that they hold under every narrower domain too."""
    rng = stream(0, "supporting nodes")
    with suppress(InputError):
        if features != "zero":
            return kind.rows.domain("copies", inside=kind.domain).sample(count, rng)
    return kind.domain.sample(count, rng)


def _sized(budget: Budget, nodes: int, edges: int, degree: int) -> Budget:
    controlled = tuple(budget.controlled.tolist()) or None
    changes = {"nodes": nodes, "edges": edges, "max_degree": degree}
    threat = replace(budget.threat, **changes, per_type=(), directed=budget.directed, controlled=controlled)  # type: ignore[arg-type]
    return replace(budget, threat=threat, nodes=nodes, edges=edges, max_degree=min(degree, edges))


def _far(shapes: Shapes, link: LinkType) -> str:
    return shapes.types.nodes[shapes.types.links[link][1]].name
