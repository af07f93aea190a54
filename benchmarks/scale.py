"""Wall time and peak memory of `convert`, `train` and the default `audit` on generated graphs, and the harm done.

The audit trains its own victim and surrogates. With `:GB`, each command may allocate only that much (Linux).

    python benchmarks/scale.py CACHE [SIZE[:SCALE[:GB]] ...]      # such as aminer:0.1 or amazon2m:1:2.5
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import graphs
from common import print_table, run_command

import gatecrash

BUDGETS = {"flickr": (500, 12_500), "170k": (500, 12_500), "aminer": (1000, 2500), "amazon2m": (500, 12_500)}
ACCESSES = ("white-box", "transfer")


def row(cache: Path, name: str, scale: str = "1", cap: str = "") -> list[str]:
    # A child's peak memory starts from its parent's, so this process must never hold a graph.
    subprocess.run([sys.executable, graphs.__file__, cache, name, scale], check=True, stdout=sys.stderr)
    (nodes, edges), folder = BUDGETS[name], Path(tempfile.mkdtemp(prefix=f"{name}-x{scale}-run-", dir=cache))
    commands = (
        ["convert", graphs.tables(cache, name, float(scale)), folder / "store"],
        ["train", folder / "store", "--out", folder / "model.safetensors"],
        ["audit", folder / "store", "--nodes", nodes, "--edges", edges, "--out", folder / "audit"],
    )
    costs = [run_command(*words, cap=int(float(cap) * 2**30) if cap else None) for words in commands]
    result = gatecrash.load_result(folder / "audit")
    lowest = [min(run.accuracy for run in result.runs if run.access == access) for access in ACCESSES]
    return [
        f"{name} × {scale}" + (f", {cap} GB cap" if cap else ""),
        f"{sum(file.stat().st_size for file in (folder / 'store').iterdir()) / 2**30:.2f}",
        *(f"{seconds:,.0f} s, {memory:.1f} GB" for seconds, memory in costs),
        *(f"{100 * share:.1f}" for share in (result.clean_accuracy, *lowest, result.strongest_copies.accuracy)),
    ]


if __name__ == "__main__":
    sizes = sys.argv[2:] or ["flickr", "aminer:0.1", "aminer", "amazon2m:0.1", "amazon2m"]
    print_table(
        [
            "Size",
            "Store, GB",
            "`convert`",
            "`train`",
            "`audit`",
            "Clean",
            *(f"`{access}`" for access in ACCESSES),
            "Copies",
        ],
        (row(Path(sys.argv[1]), *size.split(":")) for size in sizes),
    )
