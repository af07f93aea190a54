"""Attacks generated models, and counts those that were proven although fake nodes move their scores.

The models and the attacks are those of `tests/generated_models.py`. The exit status is 1 if any proof is false.

    OMP_NUM_THREADS=1 python benchmarks/false_proofs.py [MODELS]
"""

import sys
from collections import Counter
from pathlib import Path

from common import print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from generated_models import generated, outcomes

HEADERS = ["Certificate", "Models", "Proven", "Proven, and broken", "Refused", "Refused, and broken"]


def main(models: int = 2000) -> int:
    counts: dict[str, Counter[tuple[bool, bool]]] = {}
    for seed in range(models):
        steps, model = generated(seed)
        for name, outcome in outcomes(model, seed).items():
            counts.setdefault(name, Counter())[outcome.refusal is None, outcome.attack is not None] += 1
            if outcome.is_false_proof:
                print(f"Seed {seed}: {outcome.attack} breaks the proof for {name} of {steps}", file=sys.stderr)

    def row(name: str, count: Counter[tuple[bool, bool]]) -> list[str]:
        proven = count[True, False] + count[True, True]
        return [name, *(f"{n:,}" for n in (models, proven, count[True, True], models - proven, count[False, True]))]

    print_table(HEADERS, [row(*each) for each in counts.items()])
    return int(any(count[True, True] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
