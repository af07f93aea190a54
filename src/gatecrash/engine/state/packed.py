"""A state for a model without a trace. Edits that lie far apart share a pass."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array

from gatecrash.core.arrays import Floats, Ints
from gatecrash.engine.rows import RowSet
from gatecrash.engine.state.base import State
from gatecrash.engine.state.edits import Edits, Moved

HOPS, MOST_PAIRS = 2, 2**18
MOST_OVERLAP = 0.25


class PackedState(State):
    """What a target does in a pass is put down to the nearest edit, so only a commit is exact."""

    def try_apart(self, edits: Edits) -> Moved:
        targets, nearness = self._nearness(edits)
        parts = []
        for pack in _packs(edits, nearness):
            moved = self.try_one(edits.as_one(pack))[0]
            near = nearness[pack][:, targets.locate(moved.target)]
            owned = np.flatnonzero(near.any(0) | (len(pack) == 1))
            parts.append(Moved(np.array(pack)[near.argmax(0)][owned], moved.target[owned], moved.scores[owned]))
        return self._joined(parts)

    def _nearness(self, edits: Edits) -> tuple[RowSet, Floats]:
        """The targets near any edit, and each edit's weight at them. One more column, of zeros, stands for the rest."""
        graph, links = self.graph, self.injection.edges.numpy()
        ends = np.hstack([np.vstack([edits.dropped[0], links[:, edits.dropped[1]]]), edits.added[:3]])
        # A fake node acts at all its partners if its row changes, or if it is linked to another.
        between = ends[:, ends[1:].min(0) >= graph.num_nodes]
        edit, fakes = np.hstack([edits.changed + np.array([[0], [graph.num_nodes]]), between[:2], between[::2]])
        which, places = np.nonzero((fakes[:, None, None] == links).any(1))
        ends = np.hstack([ends, np.vstack([edit[which], links[:, places]])])
        edit, nodes = np.hstack([ends[:2], ends[::2]])
        steps = [(edit[is_real := nodes < graph.num_nodes], nodes[is_real], np.ones(is_real.sum()))]
        while len(steps) <= HOPS and graph.outgoing.degree(steps[-1][1]).sum() <= MOST_PAIRS:
            edit, nodes, weights = steps[-1]
            owner, others = graph.outgoing.expand(nodes)
            degrees = (graph.incoming.degree(nodes)[owner] + 2) * np.sqrt(graph.incoming.degree(others) + 1)
            steps.append((edit[owner], others, weights[owner] / degrees))
        edit, nodes, weights = map(np.concatenate, zip(*steps, strict=True))
        is_target = (positions := RowSet(self.targets).locate(nodes)) >= 0
        targets = RowSet.of(positions[is_target])
        cells = edit[is_target], targets.locate(positions[is_target])
        return targets, coo_array((weights[is_target], cells), shape=(edits.count, len(targets) + 1)).toarray()


def _packs(edits: Edits, nearness: Floats) -> Iterator[list[int]]:
    """No two edits of a pack drop the same link or change the same row."""
    claims: list[Ints] = [edits.dropped, edits.changed * np.array([[1], [-1]]) - np.array([[0], [1]])]
    owners, claimed = np.hstack(claims)
    waiting: Ints = np.arange(edits.count)
    while len(waiting):
        pack, load, fitting = [], np.zeros(nearness.shape[1]), waiting
        while len(fitting):
            pack.append(edit := int(fitting[0]))
            load, rest = load + nearness[edit], fitting[1:]
            is_apart = np.minimum(nearness[rest], load).sum(1) <= MOST_OVERLAP * nearness[rest].sum(1)
            fitting = rest[is_apart & ~np.isin(rest, owners[np.isin(claimed, claimed[owners == edit])])]
        waiting = np.setdiff1d(waiting, pack)
        yield pack
