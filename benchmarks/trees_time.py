"""The time and peak memory of a default audit of the boosted trees in `examples/trees_on_reviews.py`.

OMP_NUM_THREADS=1 PYTHONPATH=examples python benchmarks/trees_time.py yelpchi/metadata.gz
"""

import resource
import sys
import time

from common import print_table
from trees_on_reviews import detector, yelpchi

import gatecrash

if __name__ == "__main__":
    started, data = time.perf_counter(), yelpchi(sys.argv[1])
    result = gatecrash.audit(detector(data), data)
    threat, rare = result.setting.threat, result.rare_class
    row = [
        f"{threat.nodes:,} / {threat.edges:,}",
        f"{result.clean_accuracy:.1%} → {result.robust_accuracy:.1%}",
        f"{result.clean.recall[rare]:.1%} → {result.worst_for_rare_class.verdict.recall[rare]:.1%}",
        f"{time.perf_counter() - started:.0f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}",
    ]
    print_table(["Fake nodes / edges", "Accuracy", "Rare class's recall", "Seconds", "GB"], [row])
