"""The roles that a typed threat leaves open, each with the plain budget that an attack gets for it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.types import NO_RELATION, LinkType
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.companions import RULES, Companions
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.role import Need, Role, Support
from gatecrash.core.threat.shapes import FakeType, Shapes
from gatecrash.core.threat.threat import NO_NODES, Budget


def roles_of(budget: Budget, targets: Ints) -> list[Budget]:
    """A plain budget is its own only role."""
    if (shapes := budget.shapes) is None:
        return [budget]
    owners = np.unique(shapes.graph.node_type[budget.controlled]).tolist()
    found, reasons = [], []
    for is_fake, number in [*((True, each) for each in shapes.fakes), *((False, each) for each in owners)]:
        # An edge that only arrives at the attacker's node carries nothing to a real one.
        for link in (each for each in shapes.types.links_of(number) if each in shapes.usable):
            try:
                if link.out != NO_RELATION:
                    found.append(_budget_for(budget, Role(shapes.graph, number, link, is_fake, RULES[0], 0), targets))
            except InputError as error:
                reasons.append(
                    f"for a {'fake' if is_fake else 'controlled'} {shapes.types.nodes[number].name}, {error}"
                )
    if not found:
        why = "; ".join(dict.fromkeys(reasons)) or "no relation that it allows leads out of the attacker's nodes"
        raise InputError(f"Nothing can be added under this threat: {why}.")
    return found


def recast(
    budget: Budget,
    role: Role,
    targets: Ints,
    rule: str | None = None,
    share: float = 1.0,
    background: Injection | None = None,
) -> Budget | None:
    """The role with another rule, or with a share of what the background leaves. None if that is too little."""
    with suppress(InputError):
        return _budget_for(budget, replace(role, rule=rule or role.rule, background=background), targets, share)
    return None


def extending(budget: Budget, role: Role, injection: Injection) -> Budget | None:
    """For giving the injection's fake nodes of the role's type more of the role's links. None if there is no room."""
    shapes, graph = budget.shapes, role.graph
    assert shapes is not None
    is_own = (shapes.types.of_rows(injection.features) == role.node_type).numpy()
    injection, count = injection.keeping(np.argsort(~is_own, kind="stable"), graph), int(is_own.sum())
    fake, ends = shapes.fakes[role.node_type], injection.edges.numpy()
    degrees = np.bincount(ends[ends >= graph.num_nodes] - graph.num_nodes, minlength=count)[:count]
    room = np.minimum(
        fake.links[role.link][1] - shapes.counts(injection, role.link)[:count], budget.max_degree - degrees
    )
    if (edges := min(budget.edges - injection.num_edges, int(room.sum()))) < 1:
        return None
    role = replace(role, edges=edges, needs=(), support=None, background=injection, room=room)
    plain = replace(_plain(budget, role), domain=fake.domain, rows=fake.rows)
    return _sized(plain, count, edges, int(room.max()))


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
    needs, supporter = _needs(whole, role, targets, left)
    least, most = fake.links[role.link]
    others = fake.least_links - least
    degree = min(most, whole.max_degree - others, len(partners))
    nodes = min(left[role.node_type], total, edges // (others + max(least, 1)))
    support = None
    if supporter is not None:
        kind = shapes.fakes[number := shapes.types.links[supporter][1]]
        fewest, fullest = kind.links[supporter.flipped]
        count = min(left[number], nodes if shapes.are_named else total // 2, total - 1)
        nodes = min(nodes, count * min(fullest, whole.max_degree), total - min(count, nodes))
        support = Support(supporter, _plain_rows(kind, whole.threat.features, max(count, 1)), fewest)
    if nodes < 1 or degree < max(least, 1):
        raise InputError(f"it needs {others + max(least, 1):,} links, which the edges, nodes or limits do not allow")
    role = replace(role, edges=edges, needs=needs, support=support)
    plain = replace(plain, domain=fake.domain, rows=fake.rows, role=role)
    return _sized(plain, nodes, min(edges - others * nodes, nodes * degree), degree)


def _needs(whole: Budget, role: Role, targets: Ints, left: dict[int, int]) -> tuple[tuple[Need, ...], LinkType | None]:
    """Also the type of link, if any, that leads to further fake nodes, as from a fake review to its fake author."""
    shapes, needs, supporter = whole.shapes, [], None
    assert shapes is not None
    is_target = np.isin(np.arange(role.graph.num_nodes), targets)
    for link, (least, _) in shapes.fakes[role.node_type].links.items():
        if least <= (link == role.link):
            continue
        pool, far = shapes.partners(link, whole.linkable), shapes.types.links[link][1]
        kind = shapes.fakes.get(far) if far != role.node_type and left.get(far) else None
        fewest, fullest = (0, 0) if kind is None else kind.links[link.flipped]
        can_be_fake = kind is not None and least == 1 and fullest > 0 and kind.least_links == fewest
        if can_be_fake and supporter is None and (shapes.are_named or not len(pool)):
            supporter = link
        elif len(pool) >= least:
            needs.append(Need(link, least, Companions(role.graph, pool, is_target, role.rule, least)))
        else:
            raise InputError(f"it needs {least:,} of type {_far(shapes, link)}, and {len(pool):,} are linkable")
    return tuple(needs), supporter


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
