"""The wall time and peak memory of `gatecrash audit` with defaults: reading, training, attacks and the report.

python benchmarks/audit_time.py "GRAPH [OPTIONS]" ...
"""

import shlex
import sys
import tempfile
from pathlib import Path

from common import print_table, run_command

import gatecrash


def row(arguments: str, folder: Path) -> list[str]:
    words = shlex.split(arguments)
    seconds, memory = run_command("audit", *words, "--out", folder)
    result = gatecrash.load_result(folder)
    rare, worst = result.rare_class, result.worst_for_rare_class
    recall = "" if worst is None else f"{result.clean.recall[rare]:.1%} → {worst.verdict.recall[rare]:.1%}"
    return [
        Path(words[0]).name,
        f"{result.setting.threat.nodes:,} / {result.setting.threat.edges:,}",
        f"{result.clean_accuracy:.1%} → {result.robust_accuracy:.1%}",
        recall,
        f"{seconds:.0f}",
        f"{memory:.1f}",
    ]


if __name__ == "__main__":
    headers = ["Graph", "Fake nodes / edges", "Accuracy", "Rare class's recall", "Seconds", "GB"]
    root = Path(tempfile.mkdtemp(prefix="audits-"))
    print_table(headers, (row(arguments, root / str(n)) for n, arguments in enumerate(sys.argv[1:] or ["cora"])))
    print(f"The reports are in {root}", file=sys.stderr)
