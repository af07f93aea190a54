"""Time and memory of `convert` on generated CSV tables whose ids are strings of 20 characters.

There are twice as many edges as nodes. With `:GB`, the command may allocate only that much. It needs Linux.

    python benchmarks/convert_memory.py CACHE [NODES[:GB] ...]      # such as 1000000 or 6600000:3
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from common import print_table


def tables(cache: Path, nodes: int) -> Path:
    """Made once."""
    folder = cache / f"string-ids-{nodes}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        draft, database = Path(tempfile.mkdtemp(dir=cache)), duckdb.connect()
        database.execute("SET enable_progress_bar = false; CREATE MACRO id(i) AS printf('acc-%016x', hash(i::BIGINT))")
        features = ", ".join(f"hash(i, {column}) % 1000 / 8 AS f{column}" for column in range(4))
        ends = f"id(i % {nodes}) AS source, id(hash(i, 5) % {nodes}) AS target"
        database.sql(f"SELECT id(i) AS id, i % 2 AS label, {features} FROM range({nodes}) t(i)").to_csv(
            f"{draft}/nodes.csv"
        )
        database.sql(f"SELECT {ends} FROM range({2 * nodes}) t(i)").to_csv(f"{draft}/edges.csv")
        draft.rename(folder)
    return folder


def row(cache: Path, nodes: str, cap: str = "") -> list[str]:
    source = tables(cache, int(nodes))
    limit = ["prlimit", f"--data={int(float(cap) * 2**30)}"] if cap else []
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        command = [*limit, Path(sys.executable).with_name("gatecrash"), "convert", source, Path(scratch, "store")]
        started, peak, process = time.perf_counter(), 0, subprocess.Popen(command, stdout=sys.stderr)
        while process.poll() is None:
            # The peak resident size would count mapped files, which the system can drop.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.02)
    seconds = "failed" if process.returncode else f"{time.perf_counter() - started:,.0f}"
    return [f"{int(nodes):,}", cap or "None", seconds, f"{peak / 2**20:.2f}"]


if __name__ == "__main__":
    sizes = sys.argv[2:] or ["500000", "1500000", "6600000:3"]
    rows = (row(Path(sys.argv[1]), *size.split(":")) for size in sizes)
    print_table(["Nodes", "Cap, GB", "Seconds", "Own memory, GB"], rows)
