"""Finding and preparing a study's graphs."""

import os
from dataclasses import fields, replace
from pathlib import Path

import pooch

from gatecrash.core.graph.graph import Graph
from gatecrash.data import sources
from gatecrash.data.components import principal_components
from gatecrash.data.download import DATA_VARIABLE
from gatecrash.data.grb import scale_features, split_by_degree
from gatecrash.data.named import NAMED, announce_losses, load
from gatecrash.data.reading import Options
from gatecrash.studies.spec import GraphSpec

DOWNLOADS = {
    "cora": sources.CORA,
    "citeseer": sources.CITESEER,
    "pubmed": sources.PUBMED,
    "polblogs": sources.POLBLOGS,
    "flickr": sources.FLICKR,
    "ogbn-products": sources.OGBN_PRODUCTS,
}


def located(spec: GraphSpec) -> GraphSpec | None:
    """With the source that `load` needs. None for an optional graph that is missing or would have to be downloaded."""
    if not spec.optional:
        return spec
    data = [Path(folder).expanduser().absolute() for folder in filter(None, [os.environ.get(DATA_VARIABLE)])]
    for path in (Path(spec.source), *(folder / spec.source for folder in data)):
        if path.is_absolute() and path.exists():
            return spec.model_copy(update={"source": str(path)})
    name = spec.source.lower()
    if name not in DOWNLOADS:
        return spec if name in NAMED else None
    folders = [root / DOWNLOADS[name].subfolder for root in (*data, Path(pooch.os_cache("gatecrash")))]
    at_hand = any(all((folder / file).is_file() for file in DOWNLOADS[name].checksums) for folder in folders)
    return spec if at_hand else None


def load_graph(spec: GraphSpec) -> Graph:
    graph = load(spec.source, **spec.model_dump(include={field.name for field in fields(Options)}))
    announce_losses(graph)
    if spec.normalise:
        sums = graph.x.abs().sum(1, keepdim=True)
        graph = replace(graph, x=graph.x / sums.masked_fill(sums == 0, 1), integer_features=False, origin=None)
    if spec.components:
        graph = principal_components(graph, spec.components)
    if spec.scale_features or spec.grb:
        graph = scale_features(graph)
    return split_by_degree(graph, 0) if spec.split_by_degree or spec.grb else graph
