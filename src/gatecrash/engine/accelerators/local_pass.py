"""One run of a model's own `forward` over chosen rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Ints
from gatecrash.core.runtime.devices import mirrored
from gatecrash.engine.accelerators import Hop
from gatecrash.engine.accelerators.cached_model import CachedModel
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import Changes, RowSet, take
from gatecrash.models.chunks.decomposition import LayerDecomposition


@dataclass(frozen=True, eq=False)
class Trace:
    """What one layer saw: its hop with every input known, its aggregates, and a zero that was added to them.

    The gradient in `tap` is the gradient in the aggregates, whatever the model does to them in place.
    """

    hop: Hop
    aggregate: Tensor
    tap: Tensor | None


class LocalPass:
    """Maps the fake nodes' features to the logits of `levels[-1]`.

    `levels[0]` are the fake nodes, and `levels[n]` the rows to compute after the n-th layer. In a plain chain
    of layers each tensor holds just its level. With `same_rows`, which skip connections need, each holds the
    union of all levels. `feature_rows` says which row of the features each fake node has, if they share rows.
    """

    def __init__(
        self,
        model: CachedModel,
        patched: PatchedGraph,
        levels: Sequence[RowSet],
        same_rows: bool,
        known: Sequence[Changes | None] | None = None,
        feature_rows: Ints | None = None,
    ) -> None:
        self._feature_rows = feature_rows
        self._model = model
        self._shared = RowSet.of(patched.fakes.rows, *(level.rows for level in levels)) if same_rows else None
        known = known or [None] * len(model.aggregations)
        self._hops = [
            Hop(patched, live, outputs if self._shared is None else self._shared, changes)
            for live, outputs, changes in zip(levels[:-1], levels[1:], known, strict=True)
        ]
        self._aggregators = [s.aggregator(hop) for s, hop in zip(model.aggregations, self._hops, strict=True)]
        if self._shared is not None:
            x, fakes = patched.cached(patched.graph.rows, self._shared.rows), self._shared.locate(patched.fakes.rows)
            self._inputs = mirrored(x, torch.from_numpy(fakes))
            self._positions = mirrored(*(torch.from_numpy(self._shared.locate(level.rows)) for level in levels))

    def __call__(self, features: Tensor, traces: list[Trace] | None = None) -> Tensor:
        """If `traces` is given, each layer adds its own to it."""
        run = self._model.split_on(features.device)
        layers = [partial(self._layer, form, depth, traces) for depth, form in enumerate(run.forms)]
        if self._shared is None:
            return run(features, layers)
        features = features if self._feature_rows is None else take(features, self._feature_rows)
        x, fakes = self._inputs(features.device)
        scores = run(x.index_copy(0, fakes, features.to(x.dtype)), layers)
        return scores.index_select(0, self._positions(x.device)[-1])

    def _layer(self, form: LayerDecomposition, depth: int, traces: list[Trace] | None, x: Tensor) -> Tensor:
        hop = self._hops[depth]
        if self._shared is not None:
            projected = form.project(x.index_select(0, self._positions(x.device)[depth]))
        elif depth == 0 and self._feature_rows is not None:
            projected = take(form.project(x), self._feature_rows)
        elif len(x) == len(hop.live):
            projected = form.project(x)
        else:
            raise UnsupportedError("it mixes the rows of different layers")
        aggregate = self._aggregators[depth](projected)
        if traces is not None:
            tap = torch.zeros_like(aggregate, requires_grad=True) if torch.is_grad_enabled() else None
            traces.append(Trace(replace(hop, known=Changes(hop.live, projected.detach())), aggregate.detach(), tap))
            aggregate = aggregate if tap is None else aggregate + tap
        return form.finish(aggregate)
