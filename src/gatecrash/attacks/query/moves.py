"""The changes that a climb tries. Most need nothing but the victim's answers; a guide's gradient proposes the rest."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.coverage.ensemble import Ensemble, RowLoss
from gatecrash.attacks.coverage.focus import affords_link_gradient
from gatecrash.attacks.coverage.relinking import Relinker
from gatecrash.attacks.query import rows as made
from gatecrash.attacks.query.climb import Climb
from gatecrash.attacks.query.forecast import LinkForecast
from gatecrash.attacks.query.relinking import Plan, Relinking
from gatecrash.core.arrays import Ints, rank_in_group
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.threat.injection import Injection

Move = Callable[[float], None]

TUNING_STEPS = 8
COLUMNS_SWEPT = 8
PLANNING_COST, LINK_GRADIENT_COST = 1, 6
STEP_SIZES = (0.03, 0.1, 0.3, 1.0)
LARGEST_SHARE_MOVED = 0.2
PLANS_COMPARED = 2
SHARE_EMPTIED = 0.15
AGEING = 0.01
MOST_SLACK, QUERIES_PER_LINK_AND_SLACK = 6.0, 3
MEMORY = 0.95


class Corrected(Ensemble):
    """One guide, with its logits shifted to equal the victim's under the climb's injection."""

    def __init__(self, climb: Climb) -> None:
        guide = climb.scoring.guide()
        super().__init__(guide.problem, guide.engines, guide.beliefs, guide.units, guide.manner)
        exact = torch.from_numpy(climb.scores).to(self.units) * self.units
        self._errors = mirrored(exact - self.engines[0].scores(climb.injection))

    def loss(self, temperature: float) -> RowLoss:
        plain = super().loss(temperature)
        return lambda scores, model, rows: plain(scores + self._errors(scores.device)[0][rows], model, rows)


class Moves:
    """`donors` are good rows for each class. Kinds of move that lately saved most for their cost come most often."""

    def __init__(self, climb: Climb, donors: Mapping[int, Sequence[Tensor]]) -> None:
        self.climb = climb
        self._scoring = scoring = climb.scoring
        self._problem, self._rng, self._donors = scoring.problem, scoring.rng, donors
        self._forecast = LinkForecast(scoring, climb.links, climb.directions, climb.scores)
        self._measured, self._slack = climb.scores, 0.0
        self._columns, self._swept = self._rng.permutation(np.flatnonzero(scoring.budget.domain.width > 0)), 0

        has_rows, has_anchors = not scoring.budget.domain.is_fixed, len(scoring.reach.nodes) > 0
        kinds: dict[Move, tuple[float, bool]] = {
            self.relink: (4, has_anchors),
            self.relink_and_retune: (2, has_anchors and has_rows),
            self.follow_slopes: (0.5 if has_rows else 8, affords_link_gradient(scoring.guides)),
            self.exchange: (1, climb.injection.num_nodes > 1),
            self.thin: (0.2, True),
            self.retune: (1, has_rows),
            self.sweep_columns: (2, has_rows),
            self.change_columns: (1, has_rows),
            self.change_shared_columns: (1, has_rows),
            self.adopt_rows: (1, has_rows),
        }
        self._kinds = [move for move, (_, is_possible) in kinds.items() if is_possible]
        self._floors = np.array([kinds[move][0] for move in self._kinds])
        self._saved, self._costs = np.zeros(len(self._kinds)), np.ones(len(self._kinds))
        self._tries = np.ones(len(self._kinds))

    def run(self, queries: int, first: float, last: float) -> None:
        """Spend about so many queries, with the temperature falling from `first` to `last`."""
        climb, scoring, start = self.climb, self._scoring, self._scoring.left
        # A worse wiring is sometimes kept, as in annealing, as far as there are queries to recover with.
        self._slack = min(queries / (QUERIES_PER_LINK_AND_SLACK * climb.injection.num_edges), MOST_SLACK)
        while (spent := start - scoring.left) < min(queries, start) and climb.best.failures:
            temperature = first * (last / first) ** (spent / queries)
            rates = self._saved / self._costs
            shares = rates / (rates.sum() + 1e-12) + self._floors / self._floors.sum()
            chances = shares * self._tries / self._costs
            kind = self._rng.choice(len(chances), p=chances / chances.sum())
            before, left, work = climb.loss(temperature), scoring.left, scoring.work
            self._kinds[kind](temperature)
            # A move that found nothing to ask about counts too, or the loop might never end.
            scoring.left = min(scoring.left, left - 1)
            self._saved[kind] = MEMORY * self._saved[kind] + max(before - climb.loss(temperature), 0)
            self._costs[kind] = MEMORY * self._costs[kind] + max(scoring.work - work, 1)
            self._tries[kind] = MEMORY * self._tries[kind] + 1

    def relink(self, temperature: float, retune: bool = False) -> None:
        """Move links as the forecast advises, and let it learn from the answer."""
        climb, rows = self.climb, self._rows
        if climb.scores is not self._measured:
            climb.measure_directions()
            self._measured = climb.scores
        self._scoring.charge(PLANNING_COST)
        relinking = Relinking(climb, self._forecast, temperature)
        plans = [plan for _ in range(PLANS_COMPARED) if len((plan := self._plan(relinking)).changes.anchors)]
        if not plans or not len((plan := min(plans, key=lambda plan: plan.loss)).fakes):
            return
        if plan.emptied is not None:
            rows = rows.index_copy(0, torch.tensor([plan.emptied]), rows[plan.model][None])
        proposal, before = self._problem.injection(rows, plan.fakes, plan.partners), climb.scores
        if (answer := climb.ask(self._tuned(Corrected(climb), proposal, temperature) if retune else proposal)) is None:
            return
        if not retune:
            self._forecast.learn(plan.changes, before, answer[1])
        if climb.take(answer, temperature, self._slack * temperature * self._rng.exponential()):
            self._forecast.keep(plan.changes)
        self._forecast.age(AGEING)

    def _plan(self, relinking: Relinking) -> Plan:
        injection, rng = self.climb.injection, self._rng
        model, links = int(rng.integers(injection.num_nodes)), injection.num_edges
        others = np.flatnonzero(~self.climb.alike(model))
        emptied = int(rng.choice(others)) if len(others) and rng.random() < SHARE_EMPTIED else None
        most = max(LARGEST_SHARE_MOVED * links, min(injection.num_nodes, links, 10), self._scoring.budget.edges - links)
        return relinking.plan(model, self._some(most), emptied)

    def relink_and_retune(self, temperature: float) -> None:
        """A row that was tuned to its partners may need tuning again before a new link pays."""
        self.relink(temperature, retune=True)

    def follow_slopes(self, temperature: float) -> None:
        """Move links along a guide's link gradient, which also sees what a fake node passes between partners."""
        climb, guide = self.climb, Corrected(self.climb)
        count = self._some(climb.injection.num_nodes / 2)
        self._scoring.charge(LINK_GRADIENT_COST)
        moved = Relinker(guide, self._scoring.reach.nodes, self._rng).swap(climb.injection, count, temperature)
        climb.offer(moved, temperature)

    def exchange(self, temperature: float) -> None:
        """Pairs of fake nodes that lift one class swap a partner, since a row may suit some targets best."""
        climb, rng = self.climb, self._rng
        (fakes, partners), size = climb.links, self._problem.graph.num_nodes
        links = rng.permutation(len(fakes))
        links = links[rank_in_group(fakes[links]) == 0]
        links = links[np.argsort(climb.directions.argmax(1)[fakes[links]], kind="stable")]
        first, second = links[: len(links) // 2 * 2].reshape(-1, 2).T
        held = fakes * size + partners
        is_new = ~np.isin(fakes[first] * size + partners[second], held) & ~np.isin(
            fakes[second] * size + partners[first], held
        )
        chosen = rng.permutation(np.flatnonzero(is_new))[: self._some(len(first))]
        first, second = first[chosen], second[chosen]
        swapped, parts = partners.copy(), np.arange(climb.injection.num_nodes)
        swapped[first], swapped[second], parts[fakes[second]] = partners[second], partners[first], fakes[first]
        if len(chosen):
            climb.offer(self._problem.injection(climb.injection.features, fakes, swapped), temperature, parts)

    def thin(self, temperature: float) -> None:
        """Drop the links that hold least. Where a model divides by a sender's degree, the others then push harder."""
        climb, (fakes, partners) = self.climb, self.climb.links
        dropped = Relinking(climb, self._forecast, temperature).release(
            np.arange(len(fakes)), self._some(len(fakes) / 2)
        )
        if 0 < len(dropped) < len(fakes):
            kept = (np.delete(ends, dropped) for ends in (fakes, partners))
            climb.take(climb.ask(self._problem.injection(climb.injection.features, *kept)), temperature)

    def retune(self, temperature: float) -> None:
        """Feature steps on a guide."""
        self.climb.offer(self._tuned(Corrected(self.climb), self.climb.injection, temperature), temperature)

    def change_columns(self, temperature: float) -> None:
        """Some fake nodes each change a column of their own."""
        chosen = self._some_fakes()
        self._offer_rows(chosen, made.with_other_columns(self._problem, self._rows[chosen], self._rng), temperature)

    def sweep_columns(self, temperature: float) -> None:
        """Every fake node tries several columns, one in each query, and then takes all the values that helped."""
        climb, rows, domain = self.climb, self._rows, self._scoring.budget.domain
        best, together, most = rows, rows, np.zeros(len(rows))
        for _ in range(min(COLUMNS_SWEPT, len(self._columns))):
            self._swept += 1
            columns = self._columns[(self._swept + np.arange(len(rows))) % len(self._columns)]
            tried = made.with_values_in(self._problem, rows, columns, self._rng)
            if (answer := climb.ask(climb.injection.with_features(tried))) is None:
                return
            credit = climb.credit(answer, np.arange(len(rows)), temperature)
            together = torch.where(torch.from_numpy(credit > 0)[:, None] & (tried != rows), tried, together)
            best, most = torch.where(torch.from_numpy(credit > most)[:, None], tried, best), np.maximum(credit, most)
        self._offer_rows(
            np.arange(len(rows)), torch.where(domain.allows(together)[:, None], together, best), temperature
        )

    def change_shared_columns(self, temperature: float) -> None:
        """Fake nodes that push alike change the same column, which may cross a threshold that none does alone."""
        chosen = np.flatnonzero(self.climb.alike(int(self._rng.integers(len(self._rows)))))
        rows = made.with_other_columns(self._problem, self._rows[chosen], self._rng, alike=True)
        self._offer_rows(chosen, rows, temperature)

    def adopt_rows(self, temperature: float) -> None:
        """Some fake nodes take all or part of a row of their class: a screened one, or another fake node's."""
        chosen, classes, rng = self._some_fakes(), self.climb.directions.argmax(1), self._rng
        donors = []
        for fake in chosen:
            screened = self._donors.get(classes[fake], ())
            if screened and rng.random() < 0.5:
                donors.append(screened[int(rng.integers(len(screened)))])
            else:
                donors.append(self._rows[rng.choice(np.flatnonzero(classes == classes[fake]))])
        rows = torch.stack(donors)
        if rng.random() < 0.5:
            rows = made.crossed(self._problem, self._rows[chosen], rows, rng)
        self._offer_rows(chosen, rows, temperature)

    @property
    def _rows(self) -> Tensor:
        return self.climb.injection.features

    def _offer_rows(self, chosen: Ints, rows: Tensor, temperature: float) -> None:
        if not rows.equal(self._rows[chosen]):
            features = self._rows.index_copy(0, torch.from_numpy(chosen), rows)
            self.climb.offer(self.climb.injection.with_features(features), temperature)

    def _tuned(self, guide: Corrected, injection: Injection, temperature: float) -> Injection:
        self._scoring.charge(TUNING_STEPS + 1)
        size = float(self._rng.choice(STEP_SIZES))
        guide.manner = guide.manner.paced(size)
        return guide.tune(injection, guide.loss(temperature), TUNING_STEPS, 0.5).injection

    def _some_fakes(self) -> Ints:
        count = self.climb.injection.num_nodes
        return self._rng.permutation(count)[: max(self._some(count), self._some(count))]

    def _some(self, most: float) -> int:
        """From 1 to `most`, with every order of size as likely."""
        return int(np.exp(self._rng.random() * np.log(max(most, 1) + 1)))
