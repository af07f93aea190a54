"""The default number of threads against one thread, beside one busy process, and how long the help takes.

python benchmarks/shared_machine.py ["COMMAND GRAPH [OPTIONS]" ...]
"""

import os
import shlex
import statistics
import subprocess
import sys

from common import print_table, run_command

HELP_RUNS = 9


def row(line: str) -> list[str]:
    os.environ["OMP_NUM_THREADS"] = "1"
    single = run_command(*shlex.split(line))[0]
    del os.environ["OMP_NUM_THREADS"]
    default = run_command(*shlex.split(line))[0]
    return [f"`{line}`", f"{default:.1f}", f"{single:.1f}", f"{default / single:.2f}"]


if __name__ == "__main__":
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            lines = sys.argv[1:] or ["audit cora", "certify cora"]
            print_table(["Command", "Default, s", "One thread, s", "Ratio"], map(row, lines))
            for line in ("--help", "audit --help", "--version"):
                seconds = statistics.median(run_command(*line.split())[0] for _ in range(HELP_RUNS))
                print(f"{line}: {seconds:.2f} s")
        finally:
            busy.kill()
