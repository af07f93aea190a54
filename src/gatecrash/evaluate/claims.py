"""What the user says of their model, and the check of the clean pass against their own system's answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit, softmax

from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.selection import ids_of
from gatecrash.core.threat.injection import Injection
from gatecrash.data.expected import FORMS, Expected, read_expected
from gatecrash.data.wording import count, quote
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import Classifier

LOGIT_TOLERANCE, PROBABILITY_TOLERANCE = 0.02, 1e-5
"""Room for another machine's arithmetic."""
HALF_PRECISIONS = (8, 0), (11, 2.0**-24)
"""The bits and the least step of bfloat16 and of float16."""
type Tolerance = float | np.ndarray
MOST_DECIMALS, MOST_SHOWN = 6, 5
BY_PLACE = "The rows were taken in the graph's order, which is sorted by id, so give the ids if yours is another. "
ADVICE = (
    "This may not be the model, or not the graph, that your system uses. Compare `gatecrash inspect` with the model's "
    "training: the columns' order and scale, the edges' direction and values, the weights, and any threshold."
)


@dataclass(frozen=True, eq=False)
class Claims:
    """`graph_free` says that the model uses no graph on purpose. `expected` are the answers that it gave at home."""

    graph_free: bool = False
    expected: Expected | None = None

    @classmethod
    def of(cls, graph: Graph, graph_free: bool = False, expected: Any = None) -> Claims:
        if not isinstance(graph_free, bool | np.bool_):
            raise InputError(f"graph_free must be True or False, not {graph_free!r}.")
        return cls(bool(graph_free), None if expected is None else read_expected(expected, graph))

    @property
    def recorded(self) -> dict[str, Any]:
        """As fields of a `ModelRecord`."""
        return {"graph_free": self.graph_free, "checked_nodes": self.expected and len(self.expected.nodes)}

    def check(self, model: Classifier, graph: Graph) -> None:
        """Stops, and shows where, unless some way of reading the expected answers fits every one of them."""
        if (expected := self.expected) is None:
            return
        if model.runner.is_random:
            raise InputError("The model is random, so its answers cannot be checked against expected ones.")
        with torch.no_grad():
            logits = real_scores(model, graph, Injection.empty(graph), rows=expected.nodes).double().numpy()
        graph = graph.with_classes(logits.shape[1])
        if expected.scores is None:
            readings = [_as_classes(classes, logits, graph) for classes in expected.classes]
        else:
            readings = list(_as_scores(expected.scores, expected.of_class, _own_logits(logits, model), graph))
        closest = min(readings, key=lambda each: (each.is_wrong.sum(), each.gaps.sum()))
        if len(wrong := np.flatnonzero(closest.is_wrong)):
            shown = wrong[np.argsort(-closest.gaps[wrong], kind="stable")[:MOST_SHOWN]]
            places = zip(ids_of(graph, expected.nodes[shown]), map(closest.in_words, shown), strict=True)
            raise InputError(
                f"The model's answers differ from the expected ones for {len(wrong):,} of "
                f"{count(len(expected.nodes), 'node')}. {' '.join(f'Node {quote(n)} {how}.' for n, how in places)} "
                + BY_PLACE * expected.is_by_place
                + ADVICE
            )


NO_CLAIMS = Claims()


class _Reading(NamedTuple):
    is_wrong: Bools
    gaps: np.ndarray
    in_words: Callable[[int], str]


def _as_classes(classes: Ints, logits: np.ndarray, graph: Graph) -> _Reading:
    """A near tie may fall either way, unless nearly all are."""
    gaps = logits.max(1) - np.take_along_axis(logits, classes[:, None], 1)[:, 0]

    def in_words(row: int) -> str:
        ours, theirs = (quote(graph.class_names[each]) for each in (logits[row].argmax(), classes[row]))
        return f"is taken for {ours}, not {theirs}"

    return _Reading(~(gaps <= LOGIT_TOLERANCE * min(np.median(np.ptp(logits, axis=1)), 1)), gaps, in_words)


def _own_logits(logits: np.ndarray, model: Classifier) -> np.ndarray:
    """A classifier has its threshold taken out of them."""
    if model.threshold is not None:
        logits[:, model.second_class] += np.log(model.threshold / (1 - model.threshold))
    return logits


def _as_scores(scores: np.ndarray, of_class: int | None, logits: np.ndarray, graph: Graph) -> Iterator[_Reading]:
    """As probabilities, if they can be, and as logits. A single score may be either class's, unless it is named."""
    width, every = scores.shape[1], tuple(range(logits.shape[1]))
    classes = every if width == len(every) else graph.used_classes
    if not (width == len(classes) or (width == 1 and (len(classes) == 2 or of_class in classes))):
        raise InputError(
            f"The expected answers have {count(width, 'score')} for a node, but the model has {len(classes)} classes. "
            f"Give {FORMS}."
        )
    chances = softmax(logits[:, classes], axis=1)
    rounding, scores = _rounding(scores), scores.astype(float)
    meant = [list(classes)] if width > 1 else [[each] for each in classes[::-1] if of_class in (None, each)]
    for some in meant:
        ours, names = chances[:, np.searchsorted(classes, some)], [graph.class_names[each] for each in some]
        if ((scores >= 0) & (scores <= 1)).all():
            yield _as_probabilities(scores, ours, names, LOGIT_TOLERANCE, rounding)
        if width == 1 and (scores <= 0).all():
            yield _as_probabilities(np.exp(scores), ours, names, LOGIT_TOLERANCE, np.exp(scores) * rounding)
        theirs = softmax(scores, axis=1) if width > 1 else expit(scores)
        yield _as_probabilities(theirs, ours, names, LOGIT_TOLERANCE + 2 * rounding.max(1, keepdims=True), 0)


def _rounding(scores: np.ndarray) -> np.ndarray:
    """How far each may be from its exact value, if all have few decimals, few digits or few bits."""
    values, found = scores.astype(float), [np.zeros(scores.shape)]
    sizes = np.abs(np.where(values == 0, 1e-30, values))
    decimal, binary = 10 ** np.ceil(np.log10(sizes)), 2 ** np.ceil(np.log2(sizes))
    for steps in (
        [np.full(values.shape, 10.0**-digits) for digits in range(1, MOST_DECIMALS)],
        [decimal * 10.0**-digits for digits in range(1, MOST_DECIMALS)],
        [(binary * 2.0**-bits).clip(least) for bits, least in HALF_PRECISIONS],
    ):
        found += [step / 2 for step in steps if np.allclose(values, (values / step).round() * step, 1e-6, 0)][:1]
    return np.max(found, axis=0)


def _as_probabilities(
    theirs: np.ndarray, ours: np.ndarray, names: list[str], in_logits: Tolerance, rounding: Tolerance
) -> _Reading:
    gaps = np.abs(ours - theirs)
    is_near = gaps <= in_logits * ours * (1 - ours) + rounding + PROBABILITY_TOLERANCE

    def in_words(row: int) -> str:
        worst = gaps[row].argmax()
        return f"has a probability of {ours[row, worst]:.4g} for {quote(names[worst])}, not {theirs[row, worst]:.4g}"

    return _Reading(~is_near.all(1), gaps.max(1), in_words)
