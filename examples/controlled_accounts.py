"""What harms a detector of banned users more: fake accounts, or new edges from the accounts that it caught?

    python examples/controlled_accounts.py reddit.pt

The file is Reddit's banned users (Kumar et al. 2019; Liu et al. 2022). Without one, a generated graph is used.
"""

import sys

import gatecrash


def main(graph: gatecrash.Graph, effort: str = "standard") -> dict[str, gatecrash.Result]:
    model = gatecrash.train("gcn", graph)
    banned = gatecrash.Goal(of_class=1, to=0)
    edges = len(banned.on(graph).targets)
    threats = {
        f"{max(edges // 10, 1)} fake accounts": gatecrash.Threat(max(edges // 10, 1), edges),
        "one edge from each banned account": gatecrash.Threat(0, edges, max_degree=1, controlled="targets"),
    }
    results = {}
    for name, threat in threats.items():
        results[name] = result = gatecrash.audit(model, graph, threat, goal=banned, access="white-box", effort=effort)
        print(f"{name}, {edges} edges in all: recall {result.clean_accuracy:.1%} → {result.robust_accuracy:.1%}")
    return results


if __name__ == "__main__":
    main(gatecrash.load(sys.argv[1]) if sys.argv[1:] else gatecrash.generate(nodes=600, edges=1500, classes=2))
