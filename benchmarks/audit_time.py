"""The wall time and peak memory of `gatecrash audit` with defaults: reading, training, attacks and the report.

python benchmarks/audit_time.py "GRAPH [OPTIONS]" ...
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import print_table

import gatecrash


def row(arguments: str, folder: Path) -> list[str]:
    words = shlex.split(arguments)
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("gatecrash"), "audit", *words, "--out", folder]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"The audit of {arguments} failed.")
    result = gatecrash.load_result(folder)
    rare, worst = result.rare_class, result.worst_for_rare_class
    recall = "" if worst is None else f"{result.clean.recall[rare]:.1%} → {worst.verdict.recall[rare]:.1%}"
    return [
        Path(words[0]).name,
        f"{result.setting.threat.nodes:,} / {result.setting.threat.edges:,}",
        f"{result.clean_accuracy:.1%} → {result.robust_accuracy:.1%}",
        recall,
        f"{seconds:.0f}",
        f"{usage.ru_maxrss / 2**20:.1f}",
    ]


if __name__ == "__main__":
    headers = ["Graph", "Fake nodes / edges", "Accuracy", "Rare class's recall", "Seconds", "GB"]
    root = Path(tempfile.mkdtemp(prefix="audits-"))
    print_table(headers, (row(arguments, root / str(n)) for n, arguments in enumerate(sys.argv[1:] or ["cora"])))
    print(f"The reports are in {root}", file=sys.stderr)
