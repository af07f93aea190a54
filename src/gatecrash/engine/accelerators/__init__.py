"""Cached aggregations answer one hop of a layer from caches of the clean graph."""

from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.engine.accelerators.attention import CachedAttention
from gatecrash.engine.accelerators.base import CachedAggregation, Hop
from gatecrash.engine.accelerators.linear import CachedSum
from gatecrash.models.chunks.attention import Attention
from gatecrash.models.chunks.decomposition import LayerDecomposition
from gatecrash.models.chunks.sums import Sum

__all__ = ["CachedAggregation", "Hop", "cached_aggregation"]


def cached_aggregation(form: LayerDecomposition, graph: Graph, table: Tensor, rows: Ints) -> CachedAggregation:
    if isinstance(form, Sum):
        return CachedSum(form, graph, table, rows)
    assert isinstance(form, Attention)
    return CachedAttention(form, graph, table, rows)
