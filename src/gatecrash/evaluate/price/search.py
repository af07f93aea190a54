"""Chooses the budgets to attack at, so that few attacks find the cheapest one that reaches a level.

Each attack takes the direction, role and manner that did most at the ceiling. Under `white-box` access it also starts
from the nearest larger injections so far, cut down, and from the best smaller ones.
"""

import math
from dataclasses import dataclass

from gatecrash.evaluate.audit.ladder import Ladder
from gatecrash.evaluate.audit.situation import Situation
from gatecrash.evaluate.price.ceiling import afforded, just_under
from gatecrash.results.run import Run
from gatecrash.results.size import Costs, Size

ELASTICITY = 0.7
"""Harm grows about as this power of the cost."""
SHORT, LONG = 0.3, 1.5
"""Shares of a restart's queries."""
MOST_DESCENTS, NEAR_ENOUGH = 4, 1.1
MOST_RESHAPINGS, FIRST_STRIDE, LEAST_STRIDE = 6, 2.2, 1.3
POLISHES, FIRST_GAP, NARROWING, LEAST_RISE = 7, 0.06, 0.6, 1.05
CONTENDING = 1.25
"""A way of attacking is followed while it promises a cost within this factor of the best."""
SHAVING_PASSES = 5
SWEPT_SPLITS = (1e-9, 1 / 27, 1 / 9, 1 / 3, 1, 3, 9, 1e9)


@dataclass(eq=False)
class PriceSearch:
    """It finds the size, then the split of the cost between nodes and edges, and then closes in with long searches.

    A split is the odds of the cost that goes into nodes or accounts. `effort` scales the long searches' number.
    """

    ladder: Ladder
    below: float
    costs: Costs
    effort: float = 1.0

    @property
    def best(self) -> Run | None:
        """The cheapest run so far that is below the level, and the more harmful of equals."""
        runs = [self.ladder.best_within(Size(0, 0)), *self.ladder.ranked()]
        return min((run for run in runs if self.ladder.left(run) < self.below), key=self.cost, default=None)

    def cost(self, run: Run) -> float:
        return self.costs.of(self.ladder.size(run))

    def run(self, min_cost: float | None = None) -> Run | None:
        if self.best is None or not self._price:
            return self.best
        self._shave(self.best)
        found = [(*self._reshaped(line, *self._descended(line)), line) for line in self.ladder.lines]
        least = min(promise for promise, _, _ in found)
        for promise, split, line in sorted(found, key=lambda each: each[0]):
            if promise <= CONTENDING * least:
                self._polish(line, promise, split)
        if min_cost is not None:
            for line in self.ladder.lines:
                self._sweep(line, just_under(min_cost))
        return self.best

    def _sweep(self, line: Situation, cost: float) -> None:
        """Before a gate passes, its cost is tried in every mix, from one node with all the edges to one edge each."""
        for split in {self._size(line, cost, split): split for split in SWEPT_SPLITS}.values():
            if self._price > cost:
                self._probe(line, cost, split, SHORT)

    @property
    def _price(self) -> float:
        assert self.best is not None
        return self.cost(self.best)

    def _promise(self, run: Run | None, cost: float) -> float:
        """The cost at which an attack like this one should just reach the level."""
        clean = self.ladder.left(self.ladder.best_within(Size(0, 0)))
        half_a_target = 0.5 / len(self.ladder.subject.aim.targets)
        harm = max(0 if run is None else clean - self.ladder.left(run), half_a_target)
        return cost * min(((clean - self.below + half_a_target) / harm) ** (1 / ELASTICITY), 4)

    def _descended(self, line: Situation) -> tuple[float, float]:
        is_own = line.scope.adds_own_links
        runs = self.ladder.ranked(lambda size: size.edges > 0 and (size.accounts > 0) == is_own)
        run = min(runs, key=lambda run: self._promise(run, self.cost(run)), default=None)
        size = self.ladder.ceiling if run is None else self.ladder.size(run)
        on_units = self.costs.of(size._replace(edges=0))
        split = min(max(on_units / (self.costs.edge * size.edges or 1), 0.1), 10)
        promise = self._price if run is None else self._promise(run, self.cost(run))
        for _ in range(MOST_DESCENTS):
            cost = min(promise, self._price)
            promise = self._probe(line, cost, split, SHORT)
            if cost / NEAR_ENOUGH < promise < cost * NEAR_ENOUGH or promise > cost >= self._price:
                break
        return promise, split

    def _reshaped(self, line: Situation, promise: float, split: float) -> tuple[float, float]:
        """At one cost, it strides towards fewer or more nodes while that pays, and then takes shorter strides."""
        cost, stride = min(promise, self._price), 1 / FIRST_STRIDE
        seen = {self._size(line, cost, split)}
        has_turned = False
        for _ in range(MOST_RESHAPINGS):
            size = self._size(line, cost, split * stride)
            if size not in seen and (tried := self._probe(line, cost, split * stride, SHORT)) < promise:
                promise, split, has_turned = tried, split * stride, True
            elif has_turned:
                stride, has_turned = math.sqrt(stride), False
            else:
                stride, has_turned = 1 / stride, True
            seen.add(size)
            if max(stride, 1 / stride) < LEAST_STRIDE:
                break
        return promise, split

    def _polish(self, line: Situation, promise: float, split: float) -> None:
        """Just below the best cost, and nearer to it after each failure."""
        gap, turns = FIRST_GAP, max(round(self.effort * POLISHES), 1)
        for turn in range(turns):
            before = self._price
            cost = min(promise, (1 - gap) * before)
            if self._size(line, cost, split) is None:
                return
            promise = self._probe(line, cost, split, LONG * min(self.effort, 1), afresh=turn % 3 == 0)
            if self._price >= before:
                # A near miss would promise the same budget again and again.
                promise = max(promise, cost * min((before / cost) ** (1 / max(turns - turn - 1, 1)), LEAST_RISE))
                gap *= NARROWING if cost >= (1 - gap) * before else 1

    def _probe(self, line: Situation, cost: float, split: float, share: float, afresh: bool = True) -> float:
        """Attacks at that cost, and gives the promise of what it found."""
        if (size := self._size(line, cost, split)) is None:
            return self._promise(None, cost)
        run = self.ladder.attack(size, line, share, afresh=afresh)
        if run is not None and self.ladder.left(run) < self.below:
            self._shave(run)
        return self._promise(run, self.costs.of(size))

    def _size(self, line: Situation, cost: float, split: float) -> Size | None:
        """The largest one within that cost and the ceiling. What one part cannot take goes to the other."""
        ceiling, is_own = self.ladder.ceiling, line.scope.adds_own_links
        most, unit = (ceiling.accounts, self.costs.account) if is_own else (ceiling.nodes, self.costs.node)
        edge, degree = self.costs.edge, line.scope.budget.links_per_fake

        units = most if not unit else round(cost * split / (1 + split) / unit)
        units = max(
            units, afforded(cost, unit + edge * degree, most), afforded(cost - edge * ceiling.edges, unit, most)
        )
        units = min(max(units, 1), afforded(cost, unit + edge, min(most, ceiling.edges)))
        if units < 1:
            return None
        edges = afforded(cost - units * unit, edge, min(ceiling.edges, units * degree))
        return Size(0, edges, units) if is_own else Size(units, edges)

    def _shave(self, run: Run) -> None:
        """An attack spends its whole budget, and a part of it may do."""
        ladder, targets = self.ladder, self.ladder.subject.aim.targets
        least = ladder.judged.least_part(
            run, targets, lambda verdict: ladder.subject.left(verdict) < self.below, SHAVING_PASSES
        )
        if least is not run:
            ladder.adopt(least)
