"""Which fake node holds which anchors, and the greedy moves that change that."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from gatecrash.attacks.coverage.forecast import Forecast
from gatecrash.core.arrays import Ints, rank_in_group

BATCH_SHARE = 0.06
PRUNING_NOISE = 0.3


@dataclass(frozen=True, eq=False)
class Layout:
    """Fake node u pushes class `classes[u]`. Edge i joins `fakes[i]` to `anchors[i]`."""

    classes: Ints
    fakes: Ints
    anchors: Ints

    @property
    def edge_classes(self) -> Ints:
        return self.classes[self.fakes]

    def keeping(self, edges: Ints) -> Layout:
        return replace(self, fakes=self.fakes[edges], anchors=self.anchors[edges])


def cover(
    forecast: Forecast, edges: int, room: Ints, copies: Ints, held: tuple[Ints, Ints], most: int
) -> tuple[Ints, Ints]:
    """Up to so many more (anchor, class) pairs, each the one that saves most, which join the forecast.

    Class c takes at most `room[c]` more edges, and `copies[c]` to one anchor, counting those `held` already. No anchor
    has more than `most` in all.
    """
    room = room.copy()
    left = torch.from_numpy(copies).repeat(len(forecast.gains), 1)
    np.subtract.at(left.numpy(), held, 1)
    loads = np.bincount(held[0], minlength=len(left))
    left[np.flatnonzero(loads >= most)] = 0
    batch = max(int(BATCH_SHARE * edges), 1)
    chosen = [np.empty((2, 0), dtype=np.int64)]
    while edges > 0:
        gains, best = forecast.gains.masked_fill((left <= 0) | torch.from_numpy(room <= 0), -torch.inf).max(1)
        top = gains.topk(min(batch, edges, len(gains)))
        anchors = top.indices[top.values > 0].numpy()
        if not len(anchors):
            break
        anchors = anchors[forecast.compatible(anchors, best.numpy()[anchors])]
        classes = best.numpy()[anchors]
        fits = rank_in_group(classes) < room[classes]
        anchors, classes = anchors[fits], classes[fits]
        forecast.add(anchors, classes)
        left[anchors, classes] -= 1
        loads[anchors] += 1
        left[anchors[loads[anchors] >= most]] = 0
        room -= np.bincount(classes, minlength=len(room))
        edges -= len(anchors)
        chosen.append(np.stack([anchors, classes]))
    anchors, classes = np.concatenate(chosen, axis=1)
    return anchors, classes


def share_out(demand: Ints, fakes: int) -> Ints:
    """A class for each fake node, in proportion to the edges that each class was given."""
    quotients = demand[:, None] / (np.arange(fakes) + 0.5)
    return np.sort(np.argsort(-quotients, axis=None, kind="stable")[:fakes] // fakes)


def fill(layout: Layout, forecast: Forecast, edges: int, degree: int, most: int, kinds: Ints) -> Layout:
    """Add edges up to a total, each to the emptiest fake node of its class. No degree passes `degree`.

    Anchors of one kind are placed together, so a fake node can also lower the class that they are leaving.
    """
    width = forecast.gains.shape[1]
    copies = np.bincount(layout.classes, minlength=width)
    room = copies * degree - np.bincount(layout.edge_classes, minlength=width)
    anchors, classes = cover(
        forecast, edges - len(layout.fakes), room, copies, (layout.anchors, layout.edge_classes), most
    )

    held: list[set[int]] = [set() for _ in layout.classes]
    for fake, anchor in zip(layout.fakes.tolist(), layout.anchors.tolist(), strict=True):
        held[fake].add(anchor)
    loads = np.bincount(layout.fakes, minlength=len(layout.classes))
    likeness = np.zeros((len(loads), kinds.max() + 1))
    np.add.at(likeness, (layout.fakes, kinds[layout.anchors]), 1)
    totals = np.bincount(np.concatenate([layout.edge_classes, classes]), minlength=width)
    even = -(-totals // np.maximum(copies, 1))

    owners = np.full(len(anchors), -1)
    for edge in np.lexsort((kinds[anchors], classes)):
        anchor, kind = anchors[edge], kinds[anchors[edge]]
        members = np.flatnonzero((layout.classes == classes[edge]) & (loads < degree))
        load, alike = loads[members], likeness[members, kind]
        for fake in members[np.lexsort((-alike, load - alike, load >= even[classes[edge]]))]:
            if anchor not in held[fake]:
                owners[edge] = fake
                held[fake].add(anchor)
                loads[fake] += 1
                likeness[fake, kind] += 1
                break
    placed = owners >= 0
    forecast.remove(anchors[~placed], classes[~placed])
    return Layout(
        layout.classes,
        np.concatenate([layout.fakes, owners[placed]]),
        np.concatenate([layout.anchors, anchors[placed]]),
    )


def prune(layout: Layout, forecast: Forecast, count: int, rng: np.random.Generator) -> Layout:
    """Drop up to so many of the edges that save least, and take them out of the forecast."""
    worth = forecast.worth(layout.anchors, layout.edge_classes).numpy()
    # Without noise, a move that was turned down would be proposed again and again.
    weakest = np.argsort(worth + worth.std() * PRUNING_NOISE * rng.standard_normal(len(worth)), kind="stable")[:count]
    weakest = weakest[forecast.independent(layout.anchors[weakest])]
    forecast.remove(layout.anchors[weakest], layout.edge_classes[weakest])
    return layout.keeping(np.setdiff1d(np.arange(len(worth)), weakest))
