"""A graph larger than the memory that the process may allocate."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

PROGRAM = """
import re, resource, sys
from pathlib import Path
import numpy as np, torch, gatecrash
from gatecrash.core.validation import validate
from gatecrash.metrics.detectability import Detector
from gatecrash.metrics.summary import summarise

torch.set_num_threads(1)
used = int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 200 * 2**20,) * 2)
try:
    gatecrash.load(sys.argv[1])
    sys.exit("The graph fits in memory.")
except gatecrash.InputError:
    pass
graph = gatecrash.convert(sys.argv[1], sys.argv[2])
graph = graph.with_labels_of(graph.train)
for features in ("realistic", "box"):
    budget = gatecrash.Threat(1, 1, features=features).on(graph)
    injection = gatecrash.Injection(budget.domain.sample(1, np.random.default_rng(0)), [[graph.num_nodes], [0]])
    validate(injection, graph, budget)
print(Detector(graph)(injection).degree.fake, summarise(graph).edges, graph.x.nbytes // 2**20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux leaves file mappings out of the cap")
def test_it_is_converted_and_measured(tmp_path):
    nodes, source = 2**16, tmp_path / "source"
    source.mkdir()
    scipy.sparse.save_npz(source / "adj.npz", scipy.sparse.eye(nodes, k=1, format="csr"))
    scipy.sparse.save_npz(source / "features.npz", scipy.sparse.eye(nodes, 1024, format="csr"))
    np.savez(source / "labels.npz", data=np.arange(nodes) % 2)
    done = subprocess.run([sys.executable, "-c", PROGRAM, source, tmp_path / "store"], capture_output=True, text=True)
    assert done.stdout.split() == ["1.0", str(nodes - 1), "256"], done.stderr
