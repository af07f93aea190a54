"""Seeded splits for graphs that come without one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.core.graph.split_fields import Split, looks_like_a_split
from gatecrash.core.runtime.seeds import stream
from gatecrash.data.wording import count, listing

RENAME_THE_SPLIT = (
    "Give the labelled nodes train_mask, val_mask and test_mask, or train_idx, val_idx and test_idx. "
    "If it is no split, remove or rename it."
)


def stratified_split(labels: Ints, train: float, val: float, seed: int = 0) -> Split:
    """Train, validation and test nodes, with each class shared out in the same proportions."""
    rng = stream(seed, "split")
    part = np.full(len(labels), -1)
    for label in np.unique(labels[labels >= 0]):
        members = rng.permutation(np.flatnonzero(labels == label))
        ends = np.cumsum([max(round(share * len(members)), 1) for share in (train, val)])
        part[members] = np.searchsorted(ends, np.arange(len(members)), side="right")
    return np.flatnonzero(part == 0), np.flatnonzero(part == 1), np.flatnonzero(part == 2)


def refuse_unread_split(graph: Graph, unread: Iterable[str], advice: str) -> None:
    """A made-up split must not stand in for one that the source holds in a form that was not understood."""
    suspects = list(filter(looks_like_a_split, unread))
    if suspects and not any(map(len, (graph.train, graph.val, graph.test))) and (graph.y != UNLABELLED).any():
        raise InputError(f"{listing(suspects)} may hold a split, which cannot be read in that form. {advice}")


def with_split(graph: Graph, train: float = 0.4, val: float = 0.2) -> Graph:
    """The graph with its own split if it has one, and otherwise with a seeded one.

    The default leaves enough training nodes that a rare class can be learnt.
    """
    parts = [graph.train, graph.val, graph.test]
    if any(map(len, parts)):
        shared = int((np.bincount(np.concatenate(parts)) > 1).sum())
        overlap = [f"The split puts {count(shared, 'node')} in more than one part."] if shared else []
        return replace(graph, notes=(*graph.notes, *overlap))
    labels = graph.y.numpy()
    if (labels == UNLABELLED).all():
        note = "No node has a label, so all are test nodes."
        return replace(graph, test=graph.scored_nodes, split_is_made_up=True, notes=(*graph.notes, note))
    made = stratified_split(labels, train, val)
    note = (
        f"No split was given, so a seeded, stratified one was made of the labelled nodes: {train:.0%} train, "
        f"{val:.0%} val, {1 - train - val:.0%} test."
    )
    return replace(graph, train=made[0], val=made[1], test=made[2], split_is_made_up=True, notes=(*graph.notes, note))
