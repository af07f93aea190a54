"""Which of a graph's classes an estimator means by each of its `classes_`."""

from numbers import Real
from typing import Any

import numpy as np

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.data.text.numbers import BOOLEANS, is_plain_number
from gatecrash.data.wording import listing

ABSENT = -1
TRUTHS = {word: value for spelling in BOOLEANS for word, value in spelling.items()}


def class_columns(classes: Any, graph: Graph) -> list[int] | None:
    """The estimator's column for each class, or `ABSENT` for one that it does not know. None keeps its own order."""
    own = np.asarray(classes, dtype=object).tolist()
    if (numbers := _numbers([each.item() if isinstance(each, np.generic) else each for each in own], graph)) is None:
        return None
    used, every = graph.used_classes, range(max(graph.num_classes, max(numbers) + 1))
    return [numbers.index(n) if n in numbers else ABSENT for n in (used if set(numbers) <= set(used) else every)]


def _numbers(own: list[Any], graph: Graph) -> list[int] | None:
    """The estimator was fitted on the classes' names, or on their numbers."""
    if graph.unused_classes and own == list(range(len(graph.used_classes))) and not isinstance(own[0], bool):
        return list(graph.used_classes)
    found = [_named(each, graph.class_names) for each in own]
    named = [number for number in found if number is not None]
    readings = [named] if len(set(named)) == len(own) else []
    if all(type(each) in (int, float) and each in range(graph.num_classes) for each in own):
        readings.append(list(map(int, own)))
    if readings and readings[0] == readings[-1]:
        return readings[0]
    labelled = set(graph.y[graph.y >= 0].unique().tolist()) - set(graph.unused_classes)
    if not (readings or labelled):
        return None
    if not readings and graph.num_classes < len(own) and own == list(range(len(own))) and not named:
        return own
    if not readings and labelled <= set(named) and len(set(named)) == len(named):
        # Its further classes may be those of unlabelled nodes.
        spare = (number for number in range(len(own) + graph.num_classes) if number not in named)
        return [next(spare) if number is None else number for number in found]
    why = "may be the names or the numbers of" if readings else "are not"
    raise InputError(
        f"The estimator's classes_, {listing(map(str, own), 12)}, {why} the graph's classes, "
        f"{listing(graph.class_names, 12)}. Label the graph as the estimator's training data was. For a Data, give "
        "dataclasses.replace(gatecrash.load(data), class_names=...), with a name for each class number."
    )


def _named(label: Any, names: tuple[str, ...]) -> int | None:
    if str(label) in names:
        return names.index(str(label))
    alike = [number for number, name in enumerate(names) if _meaning(name) == _meaning(label)]
    return alike[0] if len(alike) == 1 else None


def _meaning(label: Any) -> object:
    """The same for 1, "1.0", True and "yes"."""
    if isinstance(label, Real):
        return float(label)
    word = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    return float(word) if is_plain_number(word) else TRUTHS.get(word.casefold(), word)
