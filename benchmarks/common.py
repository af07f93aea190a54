"""What the benchmarks share."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence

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


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, row by row as the figures come in."""
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, {torch.get_num_threads()} threads, torch {torch.__version__}\n"
    )
    print("| " + " | ".join(headers) + " |\n|" + "---|" * len(headers), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
