"""The search for the stealthy row that is nearest to a wanted one."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vecdot

from gatecrash.attacks.constraints.similarity import row_lengths
from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.resemblance import ROUNDING, Range, Resemblance

FIRST_STEP, LEAST_FIRST_STEP, LARGEST_STEP = 0.4, 0.04, 2.0
GROWTH, SHRINKAGE = 1.3, 0.5
ADVANCE = 0.6
"""A step towards a limit, as a share of a step back from beyond it, so that most tries are allowed."""
DIAL_RANGES = ((-6.0, -50.0), (12.0, 50.0))
WISH_WEIGHT = 1e-4


@dataclass(eq=False)
class StealthProjection:
    """Fake rows that are each tied to one anchor, with the best row that has been found for each.

    A try walks from the anchor towards the wanted point, turns towards or away from the neighbours' direction, and
    takes the domain's nearest row. How far it walks and turns are the multipliers of the limits on CAD and homophily.
    They are set by two dials, which move by the sign of each try's error and keep their place between calls.

    Attributes:
        axes: The direction of each fake node's neighbours.
        distances: From each row to a real one, which bounds its CAD from above.
        dials: As (row, 2): the logarithm of the walk in allowed distances, and the turn as a share of the walk.
        steps, headings: The size and sign of each dial's last move.
    """

    domain: Domain
    cad: Range
    homophily: Range
    axes: Tensor
    is_linked: Tensor
    anchors: Tensor
    rows: Tensor
    distances: Tensor
    dials: Tensor
    steps: Tensor
    headings: Tensor

    @classmethod
    def of(
        cls, domain: Domain, real: Resemblance, injection: Injection, nearest: tuple[Floats, Ints]
    ) -> StealthProjection:
        """Each fake row, tied to its `nearest` real one. Fake neighbours count with the rows that they have now."""
        sums, degrees = real.surroundings(injection)
        rows, dials = injection.features.to(sums, copy=True), sums.new_zeros(len(sums), 2)
        # Half the judge's allowance, since these sums are rounded more than its own.
        cad, homophily = (usual.widened(ROUNDING / 2) for usual in (real.cad_range, real.homophily_range))
        anchoring = real.search.rows(nearest[1]), rows, torch.from_numpy(nearest[0]).to(sums)
        surroundings = sums / row_lengths(sums), torch.from_numpy(degrees > 0)
        return cls(domain, cad, homophily, *surroundings, *anchoring, dials, dials + FIRST_STEP, dials.clone())

    @property
    def fails(self) -> Tensor:
        return self._misses(self.distances, self.cosines(self.rows), None) > 0

    def cosines(self, rows: Tensor) -> Tensor:
        return vecdot(rows, self.axes) / row_lengths(rows)[:, 0]

    def __getitem__(self, positions: Tensor) -> StealthProjection:
        return replace(self, **{name: values[positions] for name, values in self._tensors.items()})  # type: ignore[arg-type]

    def __setitem__(self, positions: Tensor, others: StealthProjection) -> None:
        for name, values in self._tensors.items():
            setattr(self, name, values.index_copy(0, positions, getattr(others, name)))

    def reanchor(self, options: Sequence[Tensor], wanted: Tensor, tries: int, floors: Tensor | None = None) -> None:
        """`approach` from the present anchors and from each of the options, and keep the anchors that do best."""
        count = len(self.rows)
        owners = torch.arange(count).repeat(len(options) + 1)
        anchors = torch.cat([self.anchors, *options])
        is_new = (anchors != self.anchors[owners]).any(1)
        is_new[:count] = True
        owners = owners[is_new]
        rivals = self[owners]
        rivals.anchors, rivals.steps = anchors[is_new], torch.full_like(rivals.steps, FIRST_STEP)
        misses, gaps = rivals.approach(wanted[owners], tries, None if floors is None else floors[owners])
        order = np.lexsort([gaps.numpy(), misses.numpy(), owners.numpy()])
        winners = order[np.searchsorted(owners.numpy()[order], np.arange(count))]
        self[torch.arange(count)] = rivals[torch.from_numpy(winners)]

    def approach(self, wanted: Tensor, tries: int, floors: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Improve the rows. Returns by how much each misses the limits, and how far it is from the wanted point.

        `floors` are homophilies to reach if the limits allow.
        """
        offsets = wanted - self.anchors
        far = row_lengths(offsets)[:, 0]
        misses, gaps = self._misses(self.distances, self.cosines(self.rows), floors), (self.rows - wanted).norm(dim=1)
        self.rows, self.steps = self.rows.clone(), self.steps.clamp(min=LEAST_FIRST_STEP)
        for _ in range(tries):
            walks = self.cad.high * self.dials[:, 0].exp()
            points = torch.addcmul(self.anchors, offsets, (walks / far)[:, None])
            rows = self.domain.nearest(self._turned(points, walks * self.dials[:, 1]))
            distances, cosines = (rows - self.anchors).norm(dim=1), self.cosines(rows)
            new_misses, new_gaps = self._misses(distances, cosines, floors), (rows - wanted).norm(dim=1)

            is_better = (new_misses < misses) | ((new_misses == misses) & (new_gaps < gaps))
            better = is_better.nonzero()[:, 0]
            self.rows.index_copy_(0, better, rows[better])
            self.distances = torch.where(is_better, distances, self.distances)
            misses, gaps = torch.where(is_better, new_misses, misses), torch.where(is_better, new_gaps, gaps)
            self._adjust(distances, cosines, floors, is_short=walks < far)
        return misses, gaps

    def _turned(self, points: Tensor, turns: Tensor) -> Tensor:
        """Moved in place at a right angle to the cone on which homophily is at its limit: inwards if positive."""
        low, high = np.clip(self.homophily, -1, 1).tolist()
        limits: Tensor = torch.where(turns > 0, low, high)
        along = vecdot(points, self.axes)
        across = (points.norm(dim=1).square() - along.square()).clamp(min=1e-30).sqrt()
        kept = (1 - turns * limits / across).clamp(0, 1e3)
        added = (1 - kept) * along + turns * (1 - limits.square()).sqrt()
        return points.mul_(kept[:, None]).addcmul_(self.axes, added[:, None])

    def _misses(self, distances: Tensor, cosines: Tensor, floors: Tensor | None) -> Tensor:
        turns = (cosines - cosines.clamp(*self.homophily)).abs()
        if floors is not None:
            turns += WISH_WEIGHT * (floors - cosines).clamp(min=0)
        return (distances - distances.clamp(*self.cad)).abs() / (self.cad.high or 1) + turns * self.is_linked

    def _adjust(self, distances: Tensor, cosines: Tensor, floors: Tensor | None, is_short: Tensor) -> None:
        walk = torch.where(distances > self.cad.high, -1.0, torch.where(is_short, ADVANCE, -ADVANCE))
        walk.masked_fill_(distances < self.cad.low, 1)
        is_low, is_high = cosines < (self.homophily.low if floors is None else floors), cosines > self.homophily.high
        turn = torch.where(is_low, 1, torch.where(is_high, -1, -ADVANCE * self.dials[:, 1].sign())) * self.is_linked
        moves = torch.stack([walk.to(turn.dtype), turn], dim=1)

        agreement = moves * self.headings
        self.steps *= torch.where(agreement > 0, GROWTH, torch.where(agreement < 0, SHRINKAGE, 1))
        moved = self.dials + moves * self.steps.clamp_(max=LARGEST_STEP)
        # A turn that is not needed stops at zero.
        moved[:, 1].masked_fill_(~(is_low | is_high) & (moved[:, 1] * self.dials[:, 1] < 0), 0)
        self.dials, self.headings = moved.clamp_(*moved.new_tensor(DIAL_RANGES)), moves

    @property
    def _tensors(self) -> dict[str, Tensor]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}


def jittered(rows: Tensor, length: float, seed: int = 0) -> Tensor:
    """Each row moved by about this length. That breaks ties between equal entries, and gives a copy a way to go."""
    noise = torch.randn(rows.shape, dtype=rows.dtype, generator=torch.Generator().manual_seed(seed))
    return noise.mul_(length / rows.shape[1] ** 0.5).add_(rows)
