"""The judge: checks an injection against the threat, then scores it by the victim's own forward pass."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from gatecrash.core.agreement import REPEATABLE, agree
from gatecrash.core.arrays import Ints, distinct, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import SPLITS, UNLABELLED, Graph
from gatecrash.core.threat.goal import Aim
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget
from gatecrash.core.threat.validation import validate
from gatecrash.defences.trust import leaks
from gatecrash.engine.real_pass import real_scores
from gatecrash.evaluate.claims import NO_CLAIMS, Claims
from gatecrash.evaluate.doubts import doubts_about
from gatecrash.evaluate.doubts.edges import NOTHING_MOVED, EdgeUse, scores_without_edges
from gatecrash.metrics.classes import positive_class, ranking_areas, recalls
from gatecrash.metrics.detectability import Detector
from gatecrash.metrics.margins import margins, share
from gatecrash.models.adapter.classifier import Classifier, as_classifier
from gatecrash.results.alarms import Alarms
from gatecrash.results.setting import GoalRecord, GraphRecord, ModelRecord, Setting, ThreatRecord, package_versions
from gatecrash.results.verdict import Verdict

NOTICEABLE_CHANGE = 1e-5


class Outcome(NamedTuple):
    """For each target: the predicted class, and the logit of its label less the best other.

    For a random model those are by its mean logits, and `drawn` has a row of classes for each draw.
    """

    classes: Tensor
    margins: Tensor
    drawn: Tensor


class Judge:
    """It takes no shortcut and trusts no attack: every reported figure comes from here.

    `labels` are the targets' true classes or, where there is none, the model's clean predictions. A random model is
    served one draw at a time, so its figures are the means of its draws' figures.
    """

    def __init__(
        self,
        model: nn.Module,
        graph: Graph,
        budget: Budget,
        aim: Aim,
        threshold: float | None = None,
        claims: Claims = NO_CLAIMS,
    ) -> None:
        self.model = as_classifier(model, graph, budget.threat.fake_edge, threshold)
        claims.check(self.model, graph)
        self.graph, self.claims, self._draws = graph, claims, self.model.each_draw()
        self.budget = budget.sparing(aim.targets).for_model(self.model.closed_types, self.model.read_backwards)
        self.aim = aim
        self._clean_draws = self._drawn(Injection.empty(graph), aim.targets)
        self.clean_scores = _mean_scores(self._clean_draws)
        self.graph = graph.with_classes(self.clean_scores.shape[1])
        self._labelled = graph.y[aim.targets] != UNLABELLED
        self.labels = torch.where(self._labelled, graph.y[aim.targets], self.clean_scores.argmax(1))
        self.positive_class = positive_class(self.graph)
        self._outcomes: WeakKeyDictionary[Injection, Outcome] = WeakKeyDictionary()
        self._moving: list[Injection] = []
        self.clean_outcome = self._outcome(self._clean_draws)
        self.clean = self._verdict(self._clean_draws, self.clean_outcome)

    def __call__(self, injection: Injection) -> Verdict:
        draws = self._drawn(injection, self.aim.targets)
        self._outcomes[injection] = self._outcome(draws)
        if not agree(draws[0], self._clean_draws[0], REPEATABLE):
            self._moving.append(injection)
        return self._verdict(draws, self._outcomes[injection])

    def outcome(self, injection: Injection) -> Outcome:
        """From the injection's last judging, if it has had one."""
        return self._outcomes.get(injection) or self._outcome(self._drawn(injection, self.aim.targets))

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Those that need no attack."""
        found = doubts_about(self.model, self.graph, self.budget.threat, self.aim.targets, self.clean_scores)
        return (*found, *self._edge_use.doubts(self.budget.threat))

    def doubts_after_attack(self) -> tuple[str, ...]:
        """That no injection so far has moved a score is one too, unless its cause is known."""
        use = self._edge_use
        is_known = use.is_declared_free or use.ignores_edges or self.is_proven
        return (*self.doubts, *[NOTHING_MOVED] * (not is_known and not any(map(self._moves_by_edges, self._moving))))

    def _moves_by_edges(self, injection: Injection) -> bool:
        """New rows alone shift a norm over all nodes, or a stream of random numbers."""
        if self.model.is_plain_chain:
            return True
        unlinked = injection.with_edges(np.arange(0))
        scores = (judged_scores(self._draws[0], self.graph, each, self.aim.targets) for each in (injection, unlinked))
        return not agree(next(scores), next(scores), REPEATABLE)

    @cached_property
    def without_edges(self) -> Verdict | None:
        """None if the model fails without any."""
        others = (scores_without_edges(model, self.graph, self.aim.targets) for model in self._draws[1:])
        draws = [scores for scores in (self._edge_use.without_edges, *others) if scores is not None]
        return self._verdict(draws, self._outcome(draws)) if len(draws) == len(self._draws) else None

    @cached_property
    def _edge_use(self) -> EdgeUse:
        return EdgeUse(self._draws[0], self.graph, self.aim.targets, self._clean_draws[0], self.claims.graph_free)

    @property
    def is_proven(self) -> bool:
        """That no fake node moves a real one."""
        return self.model.senders is not None and not self.leaks

    @cached_property
    def leaks(self) -> tuple[str, ...]:
        """Of a `Trusted` model."""
        return leaks(self.model, self.graph, self.budget.threat, self.aim.targets)

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.graph, self.budget.stealth)

    @cached_property
    def white_box_graph(self) -> Graph:
        """The graph with `labels` at the targets, where a white-box attack reads the classes to leave."""
        if self._labelled.all():
            return self.graph
        return replace(self.graph, y=self.graph.y.index_copy(0, torch.from_numpy(self.aim.targets), self.labels))

    def scores(self, injection: Injection) -> Tensor:
        """The targets' logits under an injection, which must be valid."""
        return _mean_scores(self._drawn(injection, self.aim.targets))

    def _drawn(self, injection: Injection, nodes: Ints) -> list[Tensor]:
        validate(injection, self.graph, self.budget)
        injection = injection.with_values(self.budget.edge_default, self.graph)
        return [judged_scores(model, self.graph, injection, nodes) for model in self._draws]

    def alarms(self, injection: Injection, of_class: int) -> Alarms | None:
        """None if every node that counts is of that class."""
        graph, targets = self.graph, self.aim.targets
        splits = [nodes for name in SPLITS if np.isin(targets, nodes := getattr(graph, name)).any()]
        nodes = graph.labelled(distinct(np.concatenate([targets, *splits])))
        if (is_of_class := graph.y[nodes] == of_class).all():
            return None
        if np.array_equal(nodes, targets):
            classes = (self.outcome(injection) if injection.num_edges else self.clean_outcome).drawn
        else:
            classes = torch.stack([scores.argmax(1) for scores in self._drawn(injection, nodes)])
        is_flagged, is_of_class = (classes == of_class).flatten(), is_of_class.repeat(len(classes))
        precision = share(is_of_class[is_flagged]) if is_flagged.any() else None
        wrong = share(is_flagged[~is_of_class])
        return Alarms(of_class=of_class, nodes=len(nodes), false_positives=wrong, precision=precision)

    @cached_property
    def recalled_class(self) -> int | None:
        """The labelled targets' only class, if they have one. Their accuracy is then its recall."""
        classes = self.labels[self._labelled].unique().tolist()
        return classes[0] if len(classes) == 1 else None

    @property
    def sought_class(self) -> int | None:
        """The class that false positives are about: that one, or else the rare one or the second of two."""
        return self.positive_class if self.recalled_class is None else self.recalled_class

    def setting(self, seed: int, command: tuple[str, ...] | None = None, adaptive: bool = False) -> Setting:
        return Setting(
            graph=GraphRecord.of(self.graph),
            model=ModelRecord.of(self.model, **self.claims.recorded),
            threat=ThreatRecord(**vars(self.budget.threat)),
            goal=GoalRecord(
                targets=tuple(self.aim.targets.tolist()),
                to=self.aim.to,
                node_type=None if self.graph.types is None else self.graph.types.labelled_name,
            ),
            seed=int(seed),
            versions=package_versions(),
            positive_class=self.positive_class,
            command=command,
            adaptive=adaptive,
        )

    def _outcome(self, draws: Sequence[Tensor]) -> Outcome:
        scores, drawn = _mean_scores(draws), torch.stack([each.argmax(1) for each in draws])
        leads = [margins(scores[rows], self.labels[rows]) for rows in row_blocks(*scores.shape)]
        return Outcome(drawn[0] if len(draws) == 1 else scores.argmax(1), torch.cat(leads), drawn)

    def _verdict(self, draws: Sequence[Tensor], outcome: Outcome) -> Verdict:
        scores, before, clean = _mean_scores(draws), self.clean_outcome.classes, self.clean_scores
        flipped = self.aim.met(outcome.classes, self.labels) & ~self.aim.met(before, self.labels)
        reached = torch.cat([_differ(scores[rows], clean[rows]) for rows in row_blocks(*scores.shape)])
        known, truth = self._labelled, self.labels[self._labelled]
        areas = (ranking_areas(each if known.all() else each[known], truth, self.positive_class) for each in draws)
        roc_auc, pr_auc = map(_mean_area, zip(*areas, strict=True))
        predictions, truths = outcome.drawn[:, known].flatten(), truth.repeat(len(draws))
        return Verdict(
            accuracy=share(predictions == truths) if len(truth) else None,
            success=share(self.aim.met(outcome.drawn, self.labels).flatten()),
            flipped=tuple(self.aim.targets[flipped.numpy()].tolist()),
            reached=int((reached | flipped).sum()),
            changed=int((outcome.classes != before).sum()),
            recall=recalls(predictions, truths, self.graph.num_classes),
            roc_auc=roc_auc,
            pr_auc=pr_auc,
        )


def _mean_scores(draws: Sequence[Tensor]) -> Tensor:
    return draws[0] if len(draws) == 1 else torch.stack(list(draws)).mean(0)


def _mean_area(areas: Iterable[float | None]) -> float | None:
    known = [area for area in areas if area is not None]
    return fmean(known) if known else None


def _differ(scores: Tensor, clean: Tensor) -> Tensor:
    return (scores - clean).abs().amax(1) > NOTICEABLE_CHANGE * clean.abs().amax(1)


def judged_scores(model: Classifier, graph: Graph, injection: Injection, nodes: Ints) -> Tensor:
    """The sorted nodes' logits, from the model's own forward pass over the whole graph."""
    with torch.no_grad():
        return without_nan(real_scores(model, graph, injection, rows=nodes))


def without_nan(scores: Tensor) -> Tensor:
    if scores.amax().isnan():
        raise InputError("The model's output holds NaN under a valid injection, so it cannot be scored.")
    return scores
