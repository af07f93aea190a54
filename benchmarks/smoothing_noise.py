"""Certified accuracy on validation nodes under several levels of noise: python benchmarks/smoothing_noise.py cora"""

import sys

import gatecrash

NOISES = [(0.8, 0.9), (0.9, 0.7), (0.7, 0.4), (0.9, 0.0), (0.7, 0.0)]
BUDGETS = (0, 1, 2, 5, 20, 50)
SEED = 100
SAMPLES = 1000

if __name__ == "__main__":
    graph, goal = gatecrash.load(sys.argv[1]), gatecrash.Goal(split="val")
    print("p_e", "p_n", "smoothed", *BUDGETS, "mlp", sep="\t")
    for p_e, p_n in NOISES:
        found = gatecrash.certify("gcn", graph, goal=goal, p_e=p_e, p_n=p_n, samples=SAMPLES, attacks=[], seed=SEED)
        shares = found.smoothed_accuracy, *map(found.certified_at, BUDGETS), found.mlp_accuracy
        print(p_e, p_n, *(f"{share:.1%}" for share in shares), sep="\t", flush=True)
