"""The reference attacker: blind Metropolis annealing over everything that the judge allows.

It shares no search code with the library. It starts from the injection of `plain.py`, edits it at random, and scores
each whole injection by a forward pass. The targets' margins steer where an edit is tried; no gradient does.
"""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from plain import goal_margins, plain_attack
from torch import Tensor

from gatecrash import Injection, InvalidInjectionError
from gatecrash.core.graph.types import NO_RELATION, LinkType
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.validation import validate
from gatecrash.engine import build_engine
from gatecrash.evaluate.judge import Judge

TEMPERATURES = 0.07, 0.01
"""First and last, in targets."""
WIDTHS = 0.6, 0.15
"""Of the loss's step, first and last, in median clean margins. A wide one sees targets that are far from falling."""
TUNING_TEMPERATURE = 0.1
"""The share of the temperature for edits of values, of which there are so many that the whole would be noise."""
TRIAL_SHARE = 0.1
"""Of the time, for each direction where the threat allows both."""
PLAIN_LINK = LinkType(0, 0)


class Link(NamedTuple):
    """`owner` is a fake or a controlled node, and `kind` is the link's type as that end sees it."""

    owner: int
    partner: int
    kind: LinkType
    values: Tensor | None


class Fake(NamedTuple):
    node_type: int
    row: Tensor


class Rules(NamedTuple):
    """For one type of fake node: how many there may be, their rows, and the least and most links of each kind."""

    count: int
    domain: Domain
    links: dict[LinkType, tuple[int, int]]


@dataclass
class Draft:
    """An injection under edit. Fake nodes have any numbers past the real ones."""

    fakes: dict[int, Fake]
    links: list[Link]
    directed: bool
    margins: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def copy(self) -> Draft:
        return Draft(dict(self.fakes), list(self.links), self.directed, self.margins)

    def remove(self, fake: int) -> None:
        del self.fakes[fake]
        self.links = [link for link in self.links if fake not in link[:2]]

    def loss(self, width: float) -> float:
        """Half a point for each target that stands, and up to half for its margin."""
        return float(((self.margins > 0) / 2 + self.margins / (width + np.abs(self.margins)) / 4).sum())

    @property
    def rank(self) -> tuple[int, float]:
        return int((self.margins > 0).sum()), self.loss(1.0)


class Found(NamedTuple):
    injection: Injection
    edits: int


def reference_attack(judge: Judge, seconds: float, rng: np.random.Generator) -> Found:
    """The best injection within so many CPU seconds, which include the start's."""
    deadline, start = time.process_time() + seconds, Injection.empty(judge.graph)
    # The plain attacker knows no limits on columns.
    with suppress(InvalidInjectionError):
        start = plain_attack(judge, rng)
    annealer = Annealer(judge, rng)
    directed = judge.budget.threat.directed
    drafts = [annealer.draft_of(start, each) for each in ((False, True) if directed is None else (directed,))]
    if len(drafts) > 1:
        drafts = [annealer.anneal(draft, TRIAL_SHARE * seconds) for draft in drafts]
    best = annealer.anneal(min(drafts, key=lambda draft: draft.rank), deadline - time.process_time())
    return Found(max(annealer.injection(best), start, key=lambda injection: judge(injection).success), annealer.edits)


class Annealer:
    """A move edits a draft freely. `fit` then makes room for the edit, and `validate` has the last word."""

    def __init__(self, judge: Judge, rng: np.random.Generator) -> None:
        self.judge, self.graph, self.budget, self.rng, self.edits = judge, judge.graph, judge.budget, rng, 0
        graph, budget, self.targets = judge.graph, judge.budget, judge.aim.targets
        self.engine = build_engine(judge.model, graph, self.targets)
        self.unit = float(np.median(np.abs(goal_margins(judge, self.engine.clean)))) or 1.0
        self.place = {target: place for place, target in enumerate(self.targets.tolist())}
        self.controlled = set(budget.controlled.tolist())
        if (shapes := budget.shapes) is None:
            self.ends = {PLAIN_LINK: (0, 0)}
            self.rules = {0: Rules(budget.nodes, budget.domain, {PLAIN_LINK: (0, budget.max_degree)})}
        else:
            self.ends = {kind: shapes.types.links[kind] for kind in shapes.usable}
            self.rules = {number: Rules(fake.count, fake.domain, fake.links) for number, fake in shapes.fakes.items()}

        # A node that sends to several targets is listed, and so drawn, several times.
        near = graph.incoming.expand(self.targets)[1]
        farther = graph.incoming.expand(np.unique(near))[1]
        self.linkable = {far: np.intersect1d(budget.linkable, graph.nodes_of(far)) for _, far in self.ends.values()}
        self.rings = {
            far: [pool for ring in (self.targets, near, near, farther, own) if len(pool := ring[np.isin(ring, own)])]
            for far, own in self.linkable.items()
        }
        self.open_targets = {far: np.isin(self.targets, own) for far, own in self.linkable.items()}
        self.owned_targets = np.isin(self.targets, budget.controlled)

        has_rows = budget.nodes and not all(rules.domain.is_fixed for rules in self.rules.values())
        self.tuning = {self.change_columns: 30 * bool(has_rows), self.change_values: 15 * bool(budget.edge_domain)}
        self.moves = self.tuning | {
            self.change_partner: 14,
            self.change_owner: 8,
            self.add_links: 18,
            self.swap_partners: 4,
            self.hand_over: 8,
            self.drop_link: 1,
            self.replace_row: 4 * bool(has_rows),
            self.add_nodes: (3 if shapes is None else 30) * bool(budget.nodes),
        }

    def anneal(self, current: Draft, seconds: float) -> Draft:
        """The draft that left fewest targets."""
        best, started = current, time.process_time()
        moves = [move for move, weight in self.moves.items() for _ in range(weight)]
        while (spent := time.process_time() - started) < seconds:
            temperature, width = (first * (last / first) ** (spent / seconds) for first, last in (TEMPERATURES, WIDTHS))
            move, draft = self.pick(moves), current.copy()
            try:
                move(draft)
                if not self.fit(draft) or self.is_same(draft, current):
                    continue
            except NothingToDrawError:
                continue
            injection = self.scored(draft)
            temperature *= TUNING_TEMPERATURE if move in self.tuning else 1
            is_taken = draft.loss(width) - current.loss(width) <= temperature * self.rng.exponential()
            if (is_taken or draft.rank < best.rank) and self.is_valid(injection):
                current, best = draft if is_taken else current, min(best, draft, key=lambda each: each.rank)
        return best

    # Drafts and injections

    def draft_of(self, start: Injection, directed: bool) -> Draft:
        graph, kinds = self.graph, [PLAIN_LINK] * start.num_edges
        if self.budget.shapes is not None:
            kinds = [LinkType(*kind) for kind in start.link_types(graph).T.tolist()]
        types = graph.types.of_rows(start.features).tolist() if graph.types else [0] * start.num_nodes
        fakes = dict(enumerate(map(Fake, types, start.features, strict=False), graph.num_nodes))
        ends = start.edges.T.tolist()
        links = [Link(*pair, kind, self.typical_values(kind)) for pair, kind in zip(ends, kinds, strict=True)]
        self.scored(draft := Draft(fakes, links, directed))
        return draft

    def injection(self, draft: Draft) -> Injection:
        graph, rules = self.graph, self.budget.edge_rules
        if not draft.links:
            return Injection.empty(graph)
        numbers = {fake: number for number, fake in enumerate(draft.fakes, graph.num_nodes)}
        owners, partners, kinds, values = zip(*draft.links, strict=True)
        edges = np.array([[numbers.get(node, node) for node in ends] for ends in (owners, partners)])
        return Injection(
            torch.stack([fake.row for fake in draft.fakes.values()]) if draft.fakes else graph.x[:0],
            torch.from_numpy(edges),
            draft.directed,
            None if self.budget.shapes is None else torch.from_numpy(np.array(kinds).T.copy()),
            edge_values=None if rules is None else rules.entries(torch.stack(values)),
        ).on(graph)

    def scored(self, draft: Draft) -> Injection:
        """Fills in the draft's margins."""
        injection = self.injection(draft)
        draft.margins = goal_margins(self.judge, self.engine.scores(injection)) / self.unit
        self.edits += 1
        return injection

    def is_valid(self, injection: Injection) -> bool:
        with suppress(InvalidInjectionError):
            validate(injection, self.graph, self.budget)
            return True
        return False

    @staticmethod
    def is_same(draft: Draft, other: Draft) -> bool:
        def content(each: Draft) -> tuple[dict, Counter]:
            rows = {number: fake.row.numpy().tobytes() for number, fake in each.fakes.items()}
            return rows, Counter((*link[:3], id(link.values)) for link in each.links)

        return content(draft) == content(other)

    def fit(self, draft: Draft) -> bool:
        """Drops links or nodes until the draft is within its budget, sparing the newest. False if it is no use."""
        while len(draft.links) > self.budget.edges:
            link = draft.links.pop(self.idle_link(draft, among=self.budget.edges))
            for fake in self.misshapen(draft) & {link.owner, link.partner}:
                draft.remove(fake)
        degrees = Counter(node for link in draft.links for node in link[:2])
        draft.fakes = {number: fake for number, fake in draft.fakes.items() if degrees[number]}
        pairs = {self.identity(link, draft.directed) for link in draft.links}
        return (
            (self.budget.allows_repeats or len(pairs) == len(draft.links))
            and all(link.owner != link.partner for link in draft.links)
            and all(degrees[fake] <= self.budget.max_degree for fake in draft.fakes)
            and not self.misshapen(draft)
        )

    @staticmethod
    def identity(link: Link, directed: bool) -> tuple:
        """The same for a link and its repeat."""
        return link[:3] if directed or link.owner < link.partner else (link.partner, link.owner, link.kind.flipped)

    def misshapen(self, draft: Draft) -> set[int]:
        """The fake nodes with too few or too many links of some kind."""
        if self.budget.shapes is None:
            return set()
        counts = Counter((link.owner, link.kind) for link in draft.links)
        counts.update((link.partner, link.kind.flipped) for link in draft.links if link.partner in draft.fakes)
        return {
            number
            for number, fake in draft.fakes.items()
            for kind, (least, most) in self.rules[fake.node_type].links.items()
            if not least <= counts[number, kind] <= most
        }

    # Random draws

    def pick[Item](self, items: Sequence[Item] | np.ndarray) -> Item:
        if not len(items):
            raise NothingToDrawError
        return items[int(self.rng.random() * len(items))]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def several(self) -> int:
        return int(self.rng.geometric(0.6))

    def standing_target(self, draft: Draft, is_allowed: np.ndarray) -> int:
        """The nearest to falling, of a few."""
        standing = np.flatnonzero(is_allowed & (draft.margins > 0))
        drawn = [self.pick(standing) for _ in range(self.pick((1, 2, 4, 8)))]
        return int(self.targets[min(drawn, key=draft.margins.__getitem__)])

    def idle_link(self, draft: Draft, among: int | None = None) -> int:
        """The place of the likeliest to be spare, of a few: its target still stands, or has fallen far."""

        def idleness(index: int) -> float:
            link = draft.links[index]
            place = self.place.get(link.owner, self.place.get(link.partner))
            margin = 0.0 if place is None else draft.margins[place]
            return np.inf if margin > 0 else -margin

        places = range(among or len(draft.links))
        return max((self.pick(places) for _ in range(self.pick((1, 2, 6)))), key=idleness)

    def some_partner(self, draft: Draft, kind: LinkType) -> int:
        far = self.ends[kind][1]
        fakes = [number for number, fake in draft.fakes.items() if fake.node_type == far]
        if fakes and (self.chance(0.06) or not self.rings[far]):
            return self.pick(fakes)
        if (self.open_targets[far] & (draft.margins > 0)).any() and self.chance(0.6 if self.budget.nodes else 0.05):
            return self.standing_target(draft, self.open_targets[far])
        if (used := [link.partner for link in draft.links if link.kind == kind]) and self.chance(0.35):
            return self.pick(used)
        return int(self.pick(self.pick(self.rings[far])))

    def some_owner(self, draft: Draft, kind: LinkType) -> int:
        near = self.ends[kind][0]
        fakes = [number for number, fake in draft.fakes.items() if fake.node_type == near]
        if not self.controlled or kind.out == NO_RELATION or (fakes and self.chance(0.5)):
            return self.pick(fakes)
        if (is_owned := self.owned_targets & (self.graph.node_type[self.targets] == near)).any() and self.chance(0.8):
            return self.standing_target(draft, is_owned)
        return int(self.pick(self.budget.controlled[self.graph.node_type[self.budget.controlled] == near]))

    def some_row(self, draft: Draft, node_type: int) -> Tensor:
        """Another fake node's, a real one's, or a corner of the domain."""
        domain = self.rules[node_type].domain
        if (rows := [fake.row for fake in draft.fakes.values() if fake.node_type == node_type]) and self.chance(0.5):
            return self.pick(rows)
        row = self.real_row(node_type)
        if self.chance(0.3):
            row = torch.where(row > self.real_row(node_type), domain.upper, domain.lower)
        return domain.admitted(row[None])[0]

    def real_row(self, node_type: int) -> Tensor:
        nodes = self.targets if self.graph.types is None and self.chance(0.3) else self.graph.nodes_of(node_type)
        return self.graph.rows(np.array([self.pick(nodes)]))[0]

    def new_link(self, draft: Draft, owner: int, partner: int, kind: LinkType) -> Link:
        values = [link.values for link in draft.links if link.kind == kind]
        return Link(owner, partner, kind, self.pick(values) if values else self.typical_values(kind))

    def typical_values(self, kind: LinkType) -> Tensor | None:
        rules = self.budget.edge_rules
        return None if rules is None else rules.rows(rules.typical(np.array([max(kind)])))[0]

    def varied(self, rows: Tensor, domain: Domain, example: Tensor) -> Tensor:
        """The rows with one change to all: a few columns take an end, the example's values or a step."""
        free, draw = np.flatnonzero(domain.width.numpy()), self.rng.random()
        columns = [self.pick(free) for _ in range(self.pick((1, 1, 1, 2, 4, max(len(free) // 2, 1))))]
        rows, width = rows.clone(), domain.width[columns]
        if draw < 0.4:
            is_low = rows[0, columns] - domain.lower[columns] < width * self.rng.uniform(0.01, 0.99)
            rows[:, columns] = torch.where(is_low, domain.upper[columns], domain.lower[columns])
        elif draw < 0.55:
            rows[:, columns] = example[columns]
        elif draw < 0.6:
            rows += (example - rows) * self.rng.normal(scale=0.3)
        else:
            steps = self.rng.normal(size=len(columns)) * 10 ** self.rng.uniform(-1.7, -0.3)
            rows[:, columns] += width * torch.from_numpy(steps).to(rows)
        return domain.admitted(rows)

    # Moves

    def change_partner(self, draft: Draft) -> None:
        link = draft.links[index := self.idle_link(draft)]
        draft.links[index] = link._replace(partner=self.some_partner(draft, link.kind))

    def change_owner(self, draft: Draft) -> None:
        link = draft.links[index := self.pick(range(len(draft.links)))]
        draft.links[index] = link._replace(owner=self.some_owner(draft, link.kind))

    def swap_partners(self, draft: Draft) -> None:
        """Every node keeps its degree."""
        one = draft.links[first := self.pick(range(len(draft.links)))]
        other = draft.links[second := self.pick([i for i, link in enumerate(draft.links) if link.kind == one.kind])]
        draft.links[first], draft.links[second] = (
            one._replace(partner=other.partner),
            other._replace(partner=one.partner),
        )

    def hand_over(self, draft: Draft) -> None:
        """All the links at one real node go to another, since a target may need them all to fall."""
        old = draft.links[self.idle_link(draft)]
        end, draw = ("partner", self.some_partner)
        if old.owner in self.controlled and self.chance(0.5):
            end, draw = ("owner", self.some_owner)
        new = {end: draw(draft, old.kind)}
        draft.links = [
            link._replace(**new) if (link.kind, getattr(link, end)) == (old.kind, getattr(old, end)) else link
            for link in draft.links
        ]

    def add_links(self, draft: Draft) -> None:
        """One or a few of any kind, to one partner or from one controlled node."""
        kind = self.pick(list(self.ends))
        owner, partner = self.some_owner(draft, kind), self.some_partner(draft, kind)
        for _ in range(self.several()):
            draft.links.append(self.new_link(draft, owner, partner, kind))
            if owner in self.controlled:
                partner = self.some_partner(draft, kind)
            else:
                owner = self.some_owner(draft, kind)

    def drop_link(self, draft: Draft) -> None:
        del draft.links[self.idle_link(draft)]
        for fake in self.misshapen(draft):
            draft.remove(fake)

    def add_nodes(self, draft: Draft) -> None:
        """One or a few alike, with the links that they need. They may take the places of others."""
        node_type = self.pick(list(self.rules))
        rules = self.rules[node_type]
        count = min(self.several(), rules.count, self.budget.nodes)
        fake, lead = Fake(node_type, self.some_row(draft, node_type)), self.pick(list(rules.links))
        for _ in range(count):
            self.make_room(draft, node_type, count)
        kinds = [kind for kind, (least, _) in rules.links.items() for _ in range(max(least, kind == lead))]
        partners = [self.some_partner(draft, kind) for kind in kinds]
        for _ in range(count):
            for partner, kind in zip(partners, kinds, strict=True):
                self.free_place(draft, partner, kind.flipped)
            number = max(draft.fakes, default=self.graph.num_nodes) + 1
            draft.fakes[number] = fake
            draft.links += [self.new_link(draft, number, *end) for end in zip(partners, kinds, strict=True)]

    def make_room(self, draft: Draft, node_type: int, count: int) -> None:
        """Removes a fake node, if so many more of the type would be too many."""
        rivals = [number for number, fake in draft.fakes.items() if fake.node_type == node_type]
        if len(rivals) + count <= self.rules[node_type].count:
            rivals = list(draft.fakes) if len(draft.fakes) + count > self.budget.nodes else []
        if rivals:
            idle = draft.links[self.idle_link(draft)].owner
            draft.remove(idle if idle in rivals else self.pick(rivals))

    def free_place(self, draft: Draft, node: int, kind: LinkType) -> None:
        """A fake node that may have no more links of the kind gives up one, so that another fake node can have it."""
        if node in draft.fakes:
            own = [i for i, link in enumerate(draft.links) if (link.owner, link.kind) == (node, kind)]
            if own and len(own) >= self.rules[draft.fakes[node].node_type].links[kind][1]:
                del draft.links[self.pick(own)]

    def replace_row(self, draft: Draft) -> None:
        node_type = draft.fakes[number := self.pick(list(draft.fakes))].node_type
        draft.fakes[number] = Fake(node_type, self.some_row(draft, node_type))

    def change_columns(self, draft: Draft) -> None:
        """Of one fake node, or of all of its type."""
        node_type = draft.fakes[number := self.pick(list(draft.fakes))].node_type
        alike = [other for other, fake in draft.fakes.items() if fake.node_type == node_type]
        chosen = alike if self.chance(0.2) else [number]
        example = draft.fakes[self.pick(alike)].row if self.chance(0.5) else self.real_row(node_type)
        # Some models heed only a neighbour that is like the node.
        partners = [link.partner for link in draft.links if link.owner == number and link.partner not in draft.fakes]
        if partners and self.budget.shapes is None and self.chance(0.25):
            example = self.graph.rows(np.array([self.pick(partners)]))[0]
        rows = torch.stack([draft.fakes[each].row for each in chosen])
        rows = self.varied(rows, self.rules[node_type].domain, example)
        draft.fakes |= {each: Fake(node_type, row) for each, row in zip(chosen, rows, strict=True)}

    def change_values(self, draft: Draft) -> None:
        """Of one link, or of all of its kind."""
        rules, link = self.budget.edge_domain, draft.links[index := self.pick(range(len(draft.links)))]
        if (own := rules.by_relation.get(int(rules.leading[max(link.kind)]))) is None:
            return
        chosen = [i for i, each in enumerate(draft.links) if each.kind == link.kind] if self.chance(0.2) else [index]
        rows = torch.stack([draft.links[each].values for each in chosen])
        rows[:, own.places] = self.varied(rows[:, own.places], own.domain, self.pick(own.examples))
        for each, row in zip(chosen, rows, strict=True):
            draft.links[each] = draft.links[each]._replace(values=row)


class NothingToDrawError(Exception):
    """A move found nothing to choose from, such as a link in an empty draft."""
