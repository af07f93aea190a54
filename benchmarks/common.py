"""What the benchmarks share."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence

import torch


def median_ms(step: Callable[[], object], seconds: float = 3.0, least: int = 5) -> float:
    step()
    times: list[float] = []
    while len(times) < least or sum(times) < seconds:
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, row by row as the figures come in."""
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, {torch.get_num_threads()} threads, torch {torch.__version__}\n"
    )
    print("| " + " | ".join(headers) + " |\n|" + "---|" * len(headers), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
