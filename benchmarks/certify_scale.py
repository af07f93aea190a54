"""The cost of certifying on a generated graph: python benchmarks/certify_scale.py NODES EDGES TARGETS"""

import sys
import time

import gatecrash

if __name__ == "__main__":
    nodes, edges, targets = map(int, sys.argv[1:])
    graph = gatecrash.generate(nodes=nodes, edges=edges, features=128, classes=10)
    started = time.process_time()
    certificate = gatecrash.certify("gcn", graph, goal=gatecrash.Goal(graph.test[:targets]), attacks=[])
    print(f"{certificate} took {time.process_time() - started:.0f} CPU seconds")
