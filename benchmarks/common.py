"""What the benchmarks share."""

import json
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch


def median_ms(*steps: Callable[[], object], turns: int = 5, seconds: float = 0.6) -> list[float]:
    """Each step's median time. The steps take turns, so that a slow spell of the machine hits them all."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(turns):
        for step, taken in zip(steps, times, strict=True):
            end = time.perf_counter() + seconds
            while (started := time.perf_counter()) < end:
                step()
                taken.append(time.perf_counter() - started)
    return [1000 * statistics.median(taken) for taken in times]


def run_command(*words: object, cap: int | None = None) -> tuple[float, float]:
    """The wall seconds and peak resident GB of `gatecrash WORDS`, which may allocate at most `cap` bytes."""
    limit = [] if cap is None else ["prlimit", f"--data={cap}"]
    command = [*limit, str(Path(sys.executable).with_name("gatecrash")), *map(str, words)]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def kept(path: Path, compute: Callable[[], dict]) -> dict:
    """So that a long benchmark resumes, and several processes can share it."""
    if not path.exists():
        write_whole(path, json.dumps(compute()).encode())
    return json.loads(path.read_text())


def write_whole(path: Path, content: bytes) -> None:
    """Another process never reads half of the file."""
    partial = path.with_suffix(f".{os.getpid()}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, row by row as the figures come in."""
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, {torch.get_num_threads()} threads, torch {torch.__version__}\n"
    )
    print("| " + " | ".join(headers) + " |\n|" + "---|" * len(headers), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
