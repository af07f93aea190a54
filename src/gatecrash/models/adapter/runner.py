"""One repeatable run of a model, from a graph to its raw output."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gatecrash.core.graph.structure import Structure
from gatecrash.models.adapter.call import Call
from gatecrash.models.adapter.gaps import Gaps
from gatecrash.models.adapter.interception import Interception, globally_seeded
from gatecrash.models.chunks import wants_chunks
from gatecrash.models.chunks.chunked_layers import in_chunks
from gatecrash.models.wrappers import uncompiled

DRAWS = tuple(range(8))


@dataclass(frozen=True)
class Runner:
    """How to run one model.

    Args:
        call: How its `forward` takes the graph.
        dtype: The type of its weights.
        structure: The clean graph's, whose neighbour lists serve passes in chunks.
        skips_dropout: It leaves dropout on in evaluation mode.
        draws: If it is random in another way, the seeds of the fixed draws that are averaged.
        drops: Its draws keep any dropout that it leaves on, as they do when it is served.
        unsquashes: Its last softmax or sigmoid saturates, so what went into that stands for the output.
        rounds: It rounds values that follow from the features, which would hide them from a gradient.
        gaps: The table's empty cells, if it takes them as NaN.
    """

    call: Call
    dtype: torch.dtype
    structure: Structure
    skips_dropout: bool = False
    draws: tuple[int, ...] = ()
    drops: bool = False
    unsquashes: bool = False
    rounds: bool = False
    gaps: Gaps | None = None

    def __deepcopy__(self, _: object) -> Runner:
        return self

    @property
    def is_random(self) -> bool:
        return self.skips_dropout or bool(self.draws)

    def __call__(self, model: nn.Module, x: Tensor, edge_index: Tensor, edges: Tensor | None = None) -> Any:
        x = x if self.gaps is None else self.gaps(x)
        with uncompiled():
            return self._mean(model, x.to(self.dtype), edge_index, edges)

    def _mean(self, model: nn.Module, x: Tensor, edge_index: Tensor, edges: Tensor | None) -> Any:
        # Any other randomness, such as a sample of the edges, may need them all at once.
        may_chunk = wants_chunks(edge_index) and (self.skips_dropout or not self.draws)
        with in_chunks(model, self.structure) if may_chunk else nullcontext():
            if not self.draws:
                return self._once(model, x, edge_index, edges, None)
            outputs = []
            for draw in self.draws:
                with globally_seeded(draw):
                    outputs.append(self._once(model, x.clone(), edge_index, edges, draw))
        return torch.stack(outputs).mean(0)

    def _once(self, model: nn.Module, x: Tensor, edge_index: Tensor, edges: Tensor | None, draw: int | None) -> Any:
        if not (self.skips_dropout or self.draws or self.unsquashes or (self.rounds and torch.is_grad_enabled())):
            return self.call(model, x, edge_index, edges)
        with Interception(draw, self.drops) as seen:
            output = self.call(model, x, edge_index, edges)
        return seen.logits if self.unsquashes else output
