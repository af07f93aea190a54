"""A graph larger than the memory that the process may allocate."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

PROGRAM = """
import re, resource, sys
from pathlib import Path
import torch, gatecrash
from gatecrash.attacks import Coverage, GradientAttack
from gatecrash.metrics.summary import summarise
import sklearn.ensemble, sklearn.utils.extmath

torch.set_num_threads(1)
# Each BLAS library takes its buffers at its first use, whatever the graph.
sklearn.utils.extmath.randomized_svd(torch.rand(300, 300).numpy(), 10)
used = int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 200 * 2**20,) * 2)
try:
    gatecrash.load(sys.argv[1])
    sys.exit("The graph fits in memory.")
except gatecrash.InputError:
    pass
graph = gatecrash.convert(sys.argv[1], sys.argv[2])
model = gatecrash.train("gcn", graph, hidden=8, epochs=2)
attacks = [Coverage(rounds=1, steps=2), GradientAttack(steps=2, rho=0.2, wiring="gradient")]
goal = gatecrash.Goal(graph.test[:50])
result = gatecrash.audit(model, graph, gatecrash.Threat(2, 4), goal=goal, access="white-box", attacks=attacks)
print(all(run.verdict.reached for run in result.runs[:2]), summarise(graph).edges, graph.x.nbytes // 2**20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux leaves file mappings out of the cap")
def test_it_is_converted_and_audited(tmp_path):
    nodes, source = 2**16, tmp_path / "source"
    source.mkdir()
    scipy.sparse.save_npz(source / "adj.npz", scipy.sparse.eye(nodes, k=1, format="csr"))
    scipy.sparse.save_npz(source / "features.npz", scipy.sparse.eye(nodes, 1024, format="csr"))
    np.savez(source / "labels.npz", data=np.arange(nodes) % 2)
    done = subprocess.run([sys.executable, "-c", PROGRAM, source, tmp_path / "store"], capture_output=True, text=True)
    assert done.stdout.split() == ["True", str(nodes - 1), "256"], done.stderr
