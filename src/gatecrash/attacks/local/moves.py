"""Edits to the links. They know the threat and the targets' scores, but not the model."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gatecrash.attacks.local.freedoms import Freedoms, Linking
from gatecrash.attacks.local.round import UNVALUED, Round
from gatecrash.core.arrays import Ints
from gatecrash.engine.state.edits import NO_EDITS, Edits

Move = Callable[[Round, int], Edits]
"""From about how many edits are wanted."""
Source = Callable[[Round, Linking, int], Ints]
SOURCES: dict[str, Source] = {"near the targets": Round.near, "anywhere": Round.anywhere, "in use": Round.in_use}


def with_links(now: Round, count: int, dropped: tuple[Ints, Ints] | None, edit: Ints, links: Ints) -> Edits:
    """Without the edits in which a link lacks an end."""
    is_whole = np.bincount(edit[(links[:2] < 0).any(0)], minlength=count) == 0
    numbers, old = is_whole.cumsum() - 1, np.empty((2, 0), np.int64) if dropped is None else np.stack(dropped)
    old, edit, links = old[:, is_whole[old[0]]], edit[is_whole[edit]], links[:, is_whole[edit]]
    return Edits.of(
        int(is_whole.sum()), [numbers[old[0]], old[1]], [numbers[edit], *links[:4]], values=now.values(links)
    )


def of_any_type(now: Round, count: int) -> Ints:
    """Links without ends."""
    types = np.array([linking.link for linking in now.freedoms.linkings]).T
    links = np.full((5, count), UNVALUED)
    links[2:4] = types[:, now.rng.integers(types.shape[1], size=count)]
    return links


def add(source: Source, now: Round, count: int) -> Edits:
    links = of_any_type(now, count)
    links[0], links[1] = now.of_each_type(links, now.actors), now.of_each_type(links, partial(source, now))
    return with_links(now, count, None, np.arange(count), links)


def add_hopes(now: Round, count: int) -> Edits:
    """Those that nearly paid, some of them for another of the attacker's nodes."""
    links = now.hopes[:, np.resize(now.rng.permutation(now.hopes.shape[1]), min(count, 3 * now.hopes.shape[1]))]
    links = np.vstack([links, np.full(links.shape[1], UNVALUED)])
    links[0] = np.where(now.rng.random(links.shape[1]) < 0.3, links[0], now.of_each_type(links, now.actors))
    return with_links(now, links.shape[1], None, np.arange(links.shape[1]), links)


def add_bundle(now: Round, count: int) -> Edits:
    """Several links to one partner, from nodes that share one now. The first few may do nothing by themselves."""
    seeds = now.links[:, now.some_links(count, cheap=False)]
    partners = now.of_each_type(seeds, now.near)
    edit, places = now.links_at(1, seeds[1])
    links = now.links[:, places]
    links[1] = partners[edit]
    return with_links(now, seeds.shape[1], None, edit, links)


def drop(now: Round, count: int) -> Edits:
    places = np.unique(now.some_links(count))
    return Edits.of(len(places), [np.arange(len(places)), places])


def drop_all(end: int, now: Round, count: int) -> Edits:
    """Of one of the attacker's nodes, or of one partner."""
    nodes = np.unique(now.links[end, now.some_links(count, cheap=False)])
    return Edits.of(len(nodes), now.links_at(end, nodes))


def repartner(source: Source, now: Round, count: int) -> Edits:
    links = now.links[:, places := now.some_links(count)]
    links[1] = now.of_each_type(links, partial(source, now))
    return with_links(now, len(places), (edit := np.arange(len(places)), places), edit, links)


def retype(now: Round, count: int) -> Edits:
    """A link gives way to one of another relation, which needs no room at its node."""
    links, edit = of_any_type(now, len(places := now.some_links(count))), np.arange(len(places))
    source = now.near if now.rng.random() < 0.7 else now.anywhere
    links[0], links[1] = now.links[0, places], now.of_each_type(links, source)
    for linking in now.freedoms.linkings:
        links[0, linking.is_type_of(links) & ~linking.is_actor[links[0]]] = -1
    return with_links(now, len(places), (edit, places), edit, links)


def reassign(now: Round, count: int) -> Edits:
    """A link goes to another of the attacker's nodes, which makes their degrees uneven."""
    links = now.links[:, places := now.some_links(count, cheap=False)]
    links[0] = now.of_each_type(links, now.actors)
    return with_links(now, len(places), (edit := np.arange(len(places)), places), edit, links)


def exchange(now: Round, count: int) -> Edits:
    """Two links of one type swap their partners, which needs no room at either node."""
    first, second = (now.some_links(count, cheap) for cheap in (True, False))
    is_alike = (now.links[2:4, first] == now.links[2:4, second]).all(0) & (first != second)
    first, second = first[is_alike], second[is_alike]
    links, edit = now.links[:, places := np.append(first, second)], np.tile(np.arange(len(first)), 2)
    links[1] = now.links[1, np.append(second, first)]
    return with_links(now, len(first), (edit, places), edit, links)


def pile(source: Source, now: Round, count: int) -> Edits:
    """All the links of one partner go to another."""
    seeds = now.links[:, now.some_links(count)]
    partners = now.of_each_type(seeds, partial(source, now))
    edit, places = now.links_at(1, seeds[1])
    links = now.links[:, places]
    links[1] = partners[edit]
    is_alike = (links[2:4] == seeds[2:4, edit]).all(0)
    return with_links(now, seeds.shape[1], (edit[is_alike], places[is_alike]), edit[is_alike], links[:, is_alike])


def clone(now: Round, count: int) -> Edits:
    """A fake node starts again with another's row and links, one of which may take a new partner."""
    first, kinds, rng = now.graph.num_nodes, now.freedoms.kinds, now.rng
    seeds = now.some_links(count, cheap=False)
    degrees = np.bincount(now.links[0, now.links[0] >= first] - first, minlength=len(kinds) - first)
    some = rng.integers(len(degrees), size=(2, len(seeds)))
    fakes, models = first + np.where(degrees[some[0]] < degrees[some[1]], some[0], some[1]), now.links[0, seeds]
    is_fit = (models >= first) & (models != fakes) & (kinds[models] == kinds[fakes])
    seeds, fakes, models = seeds[is_fit], fakes[is_fit], models[is_fit]
    partners = now.of_each_type(now.links[:, seeds], now.near)
    partners = np.where((partners < 0) | (rng.random(len(seeds)) < 0.3), now.links[1, seeds], partners)
    edit, places = now.links_at(0, models)
    links = now.links[:, places]
    links[0], links[1] = fakes[edit], np.where(places == seeds[edit], partners[edit], links[1])
    changed, rows = [np.arange(len(fakes)), fakes - first], now.state.injection.features[models - first]
    return Edits.of(len(fakes), now.links_at(0, fakes), [edit, *links[:4]], changed, rows, now.values(links))


def repeat(now: Round, count: int) -> Edits:
    links = now.links[:, now.some_links(count, cheap=False)]
    return with_links(now, links.shape[1], None, np.arange(links.shape[1]), links)


def revalue(now: Round, count: int) -> Edits:
    """A link takes another's values, or other ones in a column or a few."""
    domain, places = now.freedoms.budget.edge_domain, now.some_links(count, cheap=False)
    links, edit = now.links[:, places], np.arange(len(places))
    links[4, now.rng.random(len(places)) < 0.3] = UNVALUED
    if domain is None or (values := now.values(links)) is None or not len(places):
        return NO_EDITS
    changed = domain.changed(values, links[2:4].max(0), now.rng)
    for name, each in values.items():
        each[links[4] != UNVALUED] = changed[name][links[4] != UNVALUED]
    return Edits.of(len(places), [edit, places], [edit, *links[:4]], values=values)


LINK_MOVES: dict[str, Move] = {
    **{f"add {name}": partial(add, source) for name, source in SOURCES.items()},
    "add hopes": add_hopes,
    "add a bundle": add_bundle,
    "drop": drop,
    "drop a node's links": partial(drop_all, 0),
    "drop a partner's links": partial(drop_all, 1),
    **{f"repartner {name}": partial(repartner, source) for name, source in SOURCES.items()},
    "reassign": reassign,
    "exchange": exchange,
    "pile near the targets": partial(pile, Round.near),
    "pile in use": partial(pile, Round.in_use),
}


def link_moves(freedoms: Freedoms) -> list[Move]:
    is_open = {
        retype: len(freedoms.linkings) > 1,
        repeat: freedoms.budget.allows_repeats,
        revalue: freedoms.choice and freedoms.budget.edge_domain,
    }
    return [*LINK_MOVES.values(), *(move for move, is_so in is_open.items() if is_so)]
