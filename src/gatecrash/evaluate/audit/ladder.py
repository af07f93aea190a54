"""Attacks at budgets below the audited one, which start from the pool. The curve and the price both come from them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.core.arrays import Ints, rank_in_group
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.roles import recast
from gatecrash.core.threat.threat import Budget
from gatecrash.evaluate.audit import scope_search, suite
from gatecrash.evaluate.audit.annealing import anneal_within
from gatecrash.evaluate.audit.parts import part_of
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.situation import Situation
from gatecrash.results.run import SMALLER_BUDGET, Run
from gatecrash.results.size import Size

CUT_DOWN, GROWN = 2, 2
"""How many of the pool's larger and smaller injections an attack starts from."""


class Ladder:
    """It goes on in the way that did most under the whole budget: that direction, role and manner of rows.

    `lines` has that way for fake nodes and, if the threat has controlled ones, that for their links.
    """

    def __init__(self, searched: list[Situation], whole: Budget) -> None:
        self.subject, self._pool = searched[0].subject, searched[0].runner.pool
        self.judged, self.judge = self._pool.judged, self._pool.judged.judge
        # Copies may match free rows by chance, and would then hold every rung back.
        ranked = sorted(searched, key=lambda s: ("copies" in s.scope.changes, -s.harm(*s.named(""))))
        self.lines = list({s.scope.adds_own_links: s for s in reversed(ranked)}.values())
        self.lines.sort(key=ranked.index)
        self._whole = whole
        self.ceiling, self._turns = Size.allowed_by(self.judge.budget), count(1)

    def size(self, run: Run) -> Size:
        return self.judged.size(run)

    def adopt(self, run: Run) -> Run:
        return self._pool.adopt(run, self.subject)

    def left(self, run: Run) -> float:
        return self.subject.left(run.verdict)

    def ranked(self, among: Callable[[Size], bool] = lambda _: True) -> list[Run]:
        """The pool's runs of such sizes: the most harmful first, and the smaller of equals."""
        runs = (run for run in self._pool.runs if among(self.size(run)))
        return sorted(runs, key=lambda run: (self.left(run), sum(self.size(run))))

    def best_within(self, size: Size) -> Run:
        return min(
            [*self.ranked(lambda own: own.fits(size))[:1], self.judged.nothing(self.lines[0].strongest_access)],
            key=self.left,
        )

    def attack(
        self,
        size: Size,
        line: Situation,
        share: float,
        *,
        afresh: bool = True,
        rows: Domain | None = None,
        name: str | None = None,
    ) -> Run | None:
        """One search with that share of a restart's queries. None if nothing can be built at that size.

        Unless `afresh`, it only goes on from the pool. With `rows`, it keeps to those and to even degrees. Otherwise,
        with types, a short annealing in all roles follows.
        """
        if (budget := self._budget(size, line, rows)) is None:
            return None
        changes = (*line.scope.changes, _in_words(size, self.ceiling))
        s = replace(line, scope=Scope(line.scope.graph, budget, changes), wider=line.wider or line)
        s.accesses = (line.strongest_access,)
        starts = self._starts(size, s)
        scope_search.run(
            suite.rung(name or f"{SMALLER_BUDGET}{next(self._turns)}", share, afresh or not starts, starts), s
        )
        run = s.own()[0].run
        if rows is not None or budget.role is None or s.strongest_access != WhiteBox.access or not self.left(run):
            return run
        cut = self.judged.part(self.ranked()[0], size, self.subject.aim.targets)
        return anneal_within(size, self._whole, s, [self.best_within(size), cut, run], share)

    def _budget(self, size: Size, line: Situation, rows: Domain | None) -> Budget | None:
        own, role = line.scope.budget, line.scope.budget.role
        is_own = line.scope.adds_own_links
        if not size.edges or not (size.accounts if is_own else size.nodes):
            return None
        accounts = self._accounts(size.accounts, own.controlled) if is_own else own.controlled[:0]
        if role is None:
            budget: Budget | None = own.resized(size.nodes, size.edges, accounts)
        else:
            whole = replace(self._whole, nodes=size.nodes, edges=size.edges, controlled=accounts)
            budget = recast(whole, role, self.subject.aim.targets)
        if budget is None or rows is None:
            return budget
        even = min(-(-budget.edges // budget.nodes), budget.max_degree)
        return budget.narrowed(rows, features="realistic", max_degree=even)

    def _accounts(self, most: int, controlled: Ints) -> Ints:
        """Those that did most so far, and then the controlled targets."""
        if most >= min(len(controlled), self.ceiling.accounts):
            return controlled
        used = [
            self.judged.ranking(run, self.subject.aim.targets).accounts
            for run in self.ranked(lambda size: size.accounts > 0)[:3]
        ]
        listed = np.concatenate([*used, np.intersect1d(controlled, self.subject.aim.targets), controlled])
        listed = listed[np.isin(listed, controlled)]
        return np.sort(listed[np.sort(np.unique(listed, return_index=True)[1])][:most])

    def _starts(self, size: Size, s: Situation) -> list[Injection]:
        """The nearest larger injections, cut down, and the best that fit already. Choosing them takes labels."""
        if s.strongest_access != WhiteBox.access:
            return []
        budget, graph = s.scope.budget, self.judge.graph
        usable = [
            run
            for run in self.ranked(lambda own: own.edges > 0 and (own.accounts > 0) == s.scope.adds_own_links)
            if budget.role is not None or run.injection.directed == budget.directed
        ]
        smaller = [run for run in usable if self.size(run).fits(size)][:GROWN]
        least = self.left(smaller[0]) if smaller else 1.0
        larger = [run for run in usable if self.left(run) < least and not self.size(run).fits(size)]
        larger = sorted(larger, key=lambda run: sum(np.maximum(self.size(run), size)))[:CUT_DOWN]
        starts = []
        for run in (*larger, *smaller):
            made = run.injection if budget.role is None else budget.role.stripped(run.injection)
            is_allowed = ~made.joins_real_nodes(graph) | np.isin(made.edges[0].numpy(), budget.controlled)
            # The search gives its links the screened values.
            made = replace(made, edge_values=None).with_edges(is_allowed)
            order = self.judged.ranking(run, self.subject.aim.targets, made)
            made = part_of(made, order, Size.allowed_by(budget), graph, budget)
            ends = made.edges.numpy()
            is_over = budget.max_degree <= rank_in_group(ends.T.ravel()).reshape(-1, 2).T
            made = made.with_edges(~(is_over[0] | (is_over[1] & (ends[1] >= graph.num_nodes))))
            if made.num_edges:
                starts.append(made.with_features(budget.domain.admitted(made.features)))
        return starts


def _in_words(size: Size, ceiling: Size) -> str:
    counts = {"node": size.nodes, "account": size.accounts * (size.accounts < ceiling.accounts), "edge": size.edges}
    return ", ".join(f"{number:,} {noun}{'s' * (number > 1)}" for noun, number in counts.items() if number)
