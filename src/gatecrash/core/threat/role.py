"""One way to use a typed threat, which an attack sees as a plain one: one type of node, with one type of link.

The role turns what the attack makes into a typed injection. It names each link's relation, and adds the other links
that such a node must have.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, rank_in_group
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import NO_RELATION, LinkType
from gatecrash.core.threat.companions import Companions
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.edge_domain import EdgeDomain
from gatecrash.core.threat.injection import Injection


class Need(NamedTuple):
    """Every fake node must have at least so many links of this type."""

    link: LinkType
    least: int
    companions: Companions


class Support(NamedTuple):
    """Every fake node must have one such link, to a further fake node, which has one of the `rows`.

    That node takes from `least` to `most` of them, and has `needs` of its own.
    """

    link: LinkType
    rows: Tensor
    least: int
    most: int
    needs: tuple[Need, ...]

    def added_to(self, ends: Ints, links: Ints, first: int) -> tuple[Ints, Ints, Tensor]:
        """The edges, their types and the further rows, which count from `first`. A node without one is unlinked."""
        linked, places = np.unique(ends[0], return_index=True)
        count = min(len(self.rows), len(linked) // max(self.least, 1))
        linked, anchors = linked[: count * self.most], ends[1, places[:count]]
        kept, own = np.isin(ends[0], linked), first + np.arange(count)
        parts = [(ends[:, kept], links[:, kept])]
        parts.append((np.stack([linked, np.resize(own, len(linked))]), _repeated(self.link, len(linked))))
        for link, least, companions in self.needs:
            parts.append((np.stack([own.repeat(least), companions(anchors).ravel()]), _repeated(link, count * least)))
        ends, links = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
        return ends, links, self.rows[:count]


@dataclass(frozen=True, eq=False)
class Role:
    """`node_type` is that of the fake nodes or, without `is_fake`, of the controlled ones.

    `edges` is the most that its own part may have. `background` is what other roles have made, and stays as it is.
    """

    graph: Graph = field(repr=False)
    node_type: int
    link: LinkType
    is_fake: bool
    edges: int
    needs: tuple[Need, ...] = ()
    support: Support | None = None
    background: Injection | None = None
    edge_rules: EdgeDomain | None = field(default=None, repr=False)

    @cached_property
    def rivals(self) -> Ints:
        """How many links of its type each real partner has already."""
        assert self.graph.edge_type is not None
        end, relation = (0, self.link.back) if self.link.out == NO_RELATION else (1, self.link.out)
        receivers = self.graph.edge_index[end, self.graph.edge_type == relation].numpy()
        return np.bincount(receivers, minlength=self.graph.num_nodes)

    @property
    def title(self) -> str:
        types = self.graph.types
        assert types is not None
        who = f"{'controlled ' * (not self.is_fake)}{types.nodes[self.node_type].name}"
        words = [f"{who} via {types.title(types.stated(self.link))}"]
        return ", ".join(words + ([] if self.background is None else [f"beside {self.background.num_edges:,} edges"]))

    def realised(self, made: Injection, choice: EdgeChoice | None = None) -> Injection:
        """The typed injection. Fake nodes without a link are left out, as they may need one."""
        whole = self.completed(made, choice)
        ends, first = whole.edges.numpy(), self.graph.num_nodes
        return whole.keeping(np.unique(ends[ends >= first]) - first, self.graph)

    def stripped(self, whole: Injection) -> Injection:
        """The part of a typed injection that an attack in this role could have made."""
        assert self.graph.types is not None
        ends, first = whole.edges.numpy(), self.graph.num_nodes
        kinds = np.concatenate([self.graph.node_type, self.graph.types.of_rows(whole.features).numpy()])
        is_own = np.equal(self.link, whole.link_types(self.graph).numpy().T).all(1) & (kinds[ends[0]] == self.node_type)
        made = whole.with_edges(is_own & ((ends[0] >= first) == self.is_fake) & (ends[1] < first))
        made, ends = (
            replace(made, directed=self.link.back == NO_RELATION, relations=None, names=None),
            made.edges.numpy(),
        )
        return made.keeping(np.unique(ends[ends >= first]) - first, self.graph)

    def completed(self, made: Injection, choice: EdgeChoice | None = None) -> Injection:
        """The same with all the attack's fake nodes, which keep their numbers. Any others come after them.

        Links without values of their own get the choice's.
        """
        assert self.graph.types is not None
        first, ends = self.graph.num_nodes, made.edges.numpy()
        if self.is_fake:
            partners, fakes = np.sort(ends[:, ends.min(0) < first], axis=0)
            fakes, partners, links = self.with_needs(fakes, partners, self.edges)
            ends = np.stack([fakes, partners])
        else:
            links = _repeated(self.link, ends.shape[1])
        rows = made.features
        if self.support is not None:
            ends, links, further = self.support.added_to(ends, links, first + len(rows))
            rows = torch.cat([rows, further.to(rows)])
        is_one_way, names = self.link.back == NO_RELATION, self.graph.types.names
        whole = Injection(rows, torch.from_numpy(ends), is_one_way, torch.from_numpy(links), names)
        background = self.background
        if self.edge_rules is not None and (made.edge_values or (background and background.edge_values)):
            choice = choice or self.edge_rules.usual
        whole = self._with_values_of(made, whole.with_values(choice, self.graph))
        if background is None:
            return whole
        background = background.with_values(choice, self.graph)
        return whole.joined(background, self.graph)

    def _with_values_of(self, made: Injection, whole: Injection) -> Injection:
        """The attack's links keep their order, so the n-th repeat of one is the n-th in the whole too."""
        if made.edge_values is None or whole.edge_values is None:
            return whole

        def keys(ends: Ints) -> Ints:
            size = self.graph.num_nodes + whole.num_nodes
            pairs = ends.max(0) * size + ends.min(0)
            return rank_in_group(pairs) * size**2 + pairs

        own = np.flatnonzero(np.equal(self.link, whole.link_types(self.graph).numpy().T).all(1))
        _, here, there = np.intersect1d(
            keys(whole.edges.numpy()[:, own]), keys(made.edges.numpy()), return_indices=True
        )
        for name, values in whole.edge_values.items():
            values[own[here]] = made.edge_values[name][there].to(values.dtype)
        return whole

    def with_needs(self, fakes: Ints, partners: Ints, most: int | None = None) -> tuple[Ints, Ints, Ints]:
        """The links with those that the linked fake nodes need, and all their types as (2, links).

        Where topping up the attack's own type of link would pass the `most` edges, spare ones of that type give way.
        """
        parts = [(fakes, partners, _repeated(self.link, len(fakes)))]
        if not self.needs:
            return parts[0]
        linked, first, counts = np.unique(fakes, return_index=True, return_counts=True)
        for link, count, companions in self.needs:
            offered = companions(partners[first])
            is_taken = np.ones(offered.shape, dtype=bool)
            if link == self.link:
                size = self.graph.num_nodes
                is_taken = ~np.isin(linked[:, None] * size + offered, fakes * size + partners)
                is_taken &= is_taken.cumsum(1) <= (count - counts)[:, None]
                if most is not None and len(fakes) <= most:
                    others = sum(need.least for need in self.needs if need.link != link) + (self.support is not None)
                    excess = len(fakes) + is_taken.sum() + others * len(linked) - most
                    spare = np.flatnonzero(rank_in_group(fakes) >= count)[::-1][: max(excess, 0)]
                    parts[0] = np.delete(fakes, spare), np.delete(partners, spare), np.delete(parts[0][2], spare, 1)
            parts.append((linked[is_taken.nonzero()[0]], offered[is_taken], _repeated(link, int(is_taken.sum()))))
        fakes, partners, links = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return fakes, partners, links


def _repeated(link: LinkType, count: int) -> Ints:
    return np.repeat(np.array(link, dtype=np.int64)[:, None], count, axis=1)
