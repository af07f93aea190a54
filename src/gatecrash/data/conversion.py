"""From any source to a store."""

import os
from pathlib import Path
from typing import Any

from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.progress import announce
from gatecrash.data.named import load
from gatecrash.data.spill import spilling
from gatecrash.data.store.placing import drafting
from gatecrash.data.store.writing import write_store


def convert(source: Any, out: str | os.PathLike[str], *, overwrite: bool = False, **options: Any) -> Graph:
    """Write the graph that `load(source, **options)` gives as a store in the folder `out`, and open it.

    Tables and OGB folders are read in pieces, so they may be larger than memory. `overwrite` replaces a store that
    is at `out` already, and never anything else.
    """
    folder = Path(out).expanduser().resolve()
    with drafting(folder, overwrite) as draft, spilling(draft.parent):
        graph = load(source, **options)
        announce(f"Writing {graph.num_nodes:,} nodes and {graph.num_edges:,} edges")
        write_store(graph, draft)
        del graph  # Its scratch files go with it.
    return load(folder)
