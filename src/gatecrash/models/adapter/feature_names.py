"""Which of a graph's features an estimator means by each of its `feature_names_in_`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gatecrash.core.errors import InputError
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import Graph
from gatecrash.data.tables.features import EMPTY_CATEGORY
from gatecrash.data.wording import listing, quote


def feature_names(graph: Graph) -> dict[str, int]:
    """Those of the nodes that are classified, as pandas and scikit-learn's encoders spell them."""
    columns = _columns(graph)
    single = {each.name: each.start for each in columns if each.stop - each.start == 1 and not each.categories}
    parts = {
        f"{column.name}_{spelling}": column.start + place
        for column in columns
        if column.name not in single
        for place, part in enumerate(column.categories or range(column.stop - column.start))
        for spelling in ((part, "nan", "None") if part == EMPTY_CATEGORY else (part,))
    }
    return parts | single


def features_for(names: Sequence[str], named: dict[str, int]) -> list[int]:
    if missing := [name for name in names if name not in named]:
        raise InputError(
            f"The estimator was fitted on {listing(missing)}, but the graph's features are {listing(named, 30)}. "
            "Text is one-hot, and `gatecrash inspect` says why a column was left out. Give the table the estimator's "
            "columns, or compute them in a Pipeline (--transform)."
        )
    return [named[name] for name in names]


def check_order(names: Sequence[str], given: Tensor, graph: Graph) -> None:
    """`given` is what a transform makes of the clean graph. The raw columns in it show whether the order fits."""
    named, nodes = feature_names(graph), torch.from_numpy(graph.scored_nodes)
    if given.shape[1] != len(names):
        return
    given, raw = given[: len(nodes)], graph.x.index_select(0, nodes)
    places = {place: named[name] for place, name in enumerate(names) if name in named}
    is_in_order = list(places.values()) == sorted(places.values())
    for place, feature in places.items():
        values = given[:, place, None].to(raw.dtype)
        is_held = ((values == raw) | values.isnan()).all(0) & (raw != raw[0]).any(0)
        is_constant = (raw[:, feature] == raw[0, feature]).all()
        if not (is_held[feature] or is_constant) and (is_held.any() or not is_in_order):
            order = (c.name for each in places.values() for c in _columns(graph) if c.start <= each < c.stop)
            raise InputError(
                f"The estimator takes {quote(names[place])} as its input {place}, but the transform does not seem to "
                f"put it there. Read the table in its order: --columns {','.join(dict.fromkeys(order))}."
            )


def _columns(graph: Graph) -> tuple[Column, ...]:
    return graph.columns or (graph.types.nodes[0].columns if graph.types else ())
